#include "support/stage.h"

namespace pgrt::test {
namespace {

void CopyIn(Connection& connection, const std::string& table, const std::string& lines) {
  connection.Run("COPY " + table + " FROM STDIN");
  REQUIRE(PQputCopyData(connection.get(), lines.data(), static_cast<int>(lines.size())) == 1);
  REQUIRE(PQputCopyEnd(connection.get(), nullptr) == 1);
  while (PGresult* result = PQgetResult(connection.get())) {
    CHECK(PQresultStatus(result) == PGRES_COMMAND_OK);
    PQclear(result);
  }
}

TEST_CASE_FIXTURE(Stage, "COPY, upserts and writes inside WITH are delivered") {
  db.CreateSubscribable("item", "id int PRIMARY KEY, v int");
  Feed& feed = Where("item", "");
  CopyIn(db, "item", "1\t1\n2\t\\N\n");
  db.Run(R"(INSERT INTO item VALUES (2, 2), (3, 3) ON CONFLICT (id) DO UPDATE SET v = excluded.v;
            INSERT INTO item VALUES (3, 0) ON CONFLICT DO NOTHING;
            WITH moved AS (DELETE FROM item WHERE id = 1 RETURNING *)
              INSERT INTO item SELECT id, v + 10 FROM moved)");
  CHECK(Differences(feed, "TABLE item") == Strings{});
  CHECK(OpsAndIds(feed) ==
        Strings{"insert 1", "insert 2", "update 2", "insert 3", "delete 1", "insert 1"});
}

TEST_CASE_FIXTURE(Stage, "cascaded updates, deletes and truncates are delivered") {
  db.CreateSubscribable("node",
                        "id int PRIMARY KEY, "
                        "parent int REFERENCES node ON UPDATE CASCADE ON DELETE SET NULL");
  db.CreateSubscribable("leaf",
                        "id int PRIMARY KEY, "
                        "node int REFERENCES node ON UPDATE CASCADE ON DELETE CASCADE");
  Feed& nodes = Where("node", "");
  Feed& leaves = Where("leaf", "");
  db.Run(R"(INSERT INTO node VALUES (1, 1), (2, 1), (3, 2);
            INSERT INTO leaf VALUES (1, 1), (2, 2), (3, 3);
            UPDATE node SET id = 11 WHERE id = 1;
            DELETE FROM node WHERE id = 2)");
  CHECK(Differences(nodes, "TABLE node") == Strings{});
  CHECK(Differences(leaves, "TABLE leaf") == Strings{});

  leaves.untaken.clear();
  db.Run("TRUNCATE node CASCADE");
  CHECK(consumer.Take(leaves, 1) == Strings{"truncate"});
}

TEST_CASE_FIXTURE(Stage, "what the user's own triggers do to a row arrives in order") {
  db.CreateSubscribable("post", "id int PRIMARY KEY, slug text");
  db.Run(R"(
    CREATE FUNCTION vet() RETURNS trigger LANGUAGE plpgsql AS $$
      BEGIN NEW.slug = lower(NEW.slug); RETURN CASE WHEN NEW.id > 0 THEN NEW END; END $$;
    CREATE FUNCTION fix() RETURNS trigger LANGUAGE plpgsql AS $$
      BEGIN UPDATE post SET slug = slug || '-fixed' WHERE id = NEW.id; RETURN NULL; END $$;
    CREATE TRIGGER vet BEFORE INSERT ON post FOR EACH ROW EXECUTE FUNCTION vet();
    CREATE TRIGGER "0_first" AFTER INSERT ON post FOR EACH ROW EXECUTE FUNCTION fix())");
  Feed& feed = Where("post", "");
  db.Run("INSERT INTO post VALUES (0, 'skipped'), (1, 'A')");
  CHECK(consumer.Take(feed, 2) ==
        Strings{R"(insert {"id":1,"slug":"a"})", R"(update {"id":1,"slug":"a-fixed"})"});
}

TEST_CASE_FIXTURE(Stage, "a writer's settings change nothing in an image, and stay its own") {
  db.CreateRole("writer");
  db.Run("CREATE SCHEMA own; GRANT ALL ON SCHEMA own TO writer");
  const std::string columns =
      "(id int PRIMARY KEY, at timestamptz, stay daterange, span interval, x float8, spot point, "
      "raw bytea, cash money, rel regclass, name text)";
  db.Run("CREATE TABLE plain " + columns + "; CREATE TABLE listed " + columns +
         "; GRANT INSERT ON plain, listed TO writer");
  Must(device->MakeSubscribable("plain"));
  Must(device->MakeSubscribable("listed", {.row_filter = "id > 0",
                                           .columns = {"id", "at", "stay", "span", "x", "spot",
                                                       "raw", "cash", "rel", "name"}}));

  Connection writer = db.Connect("writer");
  writer.Run(R"(
    CREATE FUNCTION own.to_json(anyelement) RETURNS json LANGUAGE sql AS $$SELECT '{}'::json$$;
    CREATE FUNCTION own.never(int, int) RETURNS boolean LANGUAGE sql AS 'SELECT false';
    CREATE OPERATOR own.> (LEFTARG = int, RIGHTARG = int, FUNCTION = own.never);
    CREATE TEMPORARY TABLE events_0 ();
    SET search_path = own, pg_catalog, public;
    SET TimeZone = 'Asia/Kathmandu'; SET DateStyle = 'SQL, DMY'; SET IntervalStyle = sql_standard;
    SET extra_float_digits = -5; SET bytea_output = escape; SET quote_all_identifiers = on;
    SET standard_conforming_strings = off; SET array_nulls = off; SET row_security = off;
    SET client_encoding = LATIN1; SET default_transaction_isolation = serializable)");
  for (const std::string table : {"plain", "listed"}) {
    INFO(table);
    Feed& feed = Where(table, "");
    writer.Run("BEGIN; INSERT INTO " + table + R"-( VALUES (1, '2024-02-01 10:00Z',
        '[2024-02-01,2024-03-01)', '-1 day +2 hours', 0.30000000000000004, '(0.123456789012,1)',
        decode('00ff', 'hex'), 12.5, 'pg_class', chr(233) || chr(26085)))-");
    CHECK(writer.Value("SHOW TimeZone") == "Asia/Kathmandu");
    writer.Run("COMMIT");
    CHECK(Differences(feed, "TABLE " + table) == Strings{});
  }
}

TEST_CASE_FIXTURE(Stage, "a column added after capture began is also immune to those settings") {
  db.CreateSubscribable("late", "id int PRIMARY KEY");
  Feed& feed = Where("late", "");
  db.Connect().Run(R"(SET TimeZone = 'Asia/Kathmandu'; SET extra_float_digits = -5;
                      ALTER TABLE late ADD at timestamptz, ADD x float8;
                      INSERT INTO late VALUES (1, '2024-02-01 10:00Z', 0.30000000000000004))");
  CHECK(Differences(feed, "TABLE late") == Strings{});
}

}  // namespace
}  // namespace pgrt::test
