#include <fstream>

#include "absl/strings/str_replace.h"
#include "support/stage.h"
#include "tables/capture_stage.h"

namespace pgrt::test {
namespace {

// A tenant's schema with a table for each way of capturing.
void CreateAcme(Database& db) {
  db.Run(R"(
    CREATE EXTENSION hstore;
    CREATE SCHEMA acme;
    CREATE TABLE acme.note (id int PRIMARY KEY);
    CREATE TABLE acme.listed (id int PRIMARY KEY, hidden text);
    CREATE TABLE acme.staged (id int PRIMARY KEY, tags hstore);
    CREATE TABLE acme.split (id int PRIMARY KEY) PARTITION BY RANGE (id);
    CREATE TABLE acme.split_all PARTITION OF acme.split DEFAULT;
    SELECT postg_realtime.make_subscribable(t) FROM unnest('{acme.note,acme.staged,acme.split}'::regclass[]) t;
    SELECT postg_realtime.make_subscribable('acme.listed', 'id > 0', '{id}'))");
}

Strings AcmeTables() { return {"note", "listed", "staged", "split"}; }

// As a new tenant is often made: the schema's DDL, triggers included, under another name.
void CloneAcmeAsGlobex(const Database& db) {
  const std::string ddl =
      RunCommand({PostgresProgram("pg_dump"), "--schema-only", "--schema=acme", db.dsn()});
  const std::string file = NewScratchFolder() / "globex.sql";
  std::ofstream(file) << absl::StrReplaceAll(ddl, {{"acme", "globex"}});
  ReplayDump(db.dsn(), file);
}

std::string EveryWrite(const std::string& table) {
  return absl::StrCat("INSERT INTO ", table, " VALUES (1), (2); UPDATE ", table,
                      " SET id = -id; DELETE FROM ", table, " WHERE id = -1; TRUNCATE ", table);
}

TEST_CASE_FIXTURE(Stage, "triggers that were copied to another table deliver nothing") {
  CreateAcme(db);
  CloneAcmeAsGlobex(db);
  db.Run("ALTER TABLE globex.listed DROP hidden; ALTER TABLE globex.staged RENAME tags TO labels");
  for (const std::string& table : AcmeTables()) {
    INFO(table);
    Feed& feed = Where("acme." + table, "");
    db.Run(EveryWrite("globex." + table) + "; TRUNCATE globex.split_all; INSERT INTO acme." +
           table + " VALUES (7)");
    consumer.Take(feed, 1);
    CHECK(feed.Kinds() == Strings{"ready", "events"});
    CHECK(OpsAndIds(feed) == Strings{"insert 7"});
  }

  db.Run("BEGIN; INSERT INTO globex.staged VALUES (3)");
  CHECK(db.Value("SELECT current_setting('postg_realtime.new')").empty());
  db.Run("COMMIT");

  Must(device->MakeSubscribable("globex.staged"));
  Feed& original = Where("acme.staged", "");
  Feed& copy = Where("globex.staged", "");
  db.Run("INSERT INTO globex.staged VALUES (4)");
  CHECK(consumer.Take(copy, 1) == Strings{R"(insert {"id":4,"labels":null})"});
  CHECK(consumer.Take(original) == Strings{});
}

TEST_CASE_FIXTURE(CaptureStage, "status names stray triggers, with statements that remove them") {
  CreateAcme(db);
  db.Run(R"(CREATE TABLE acme.split_old PARTITION OF acme.split FOR VALUES FROM (0) TO (9))");
  Notice();
  db.Run("ALTER TABLE acme.split DETACH PARTITION acme.split_old");
  CHECK(Problems().empty());

  CloneAcmeAsGlobex(db);
  const Strings problems = Must(ReadStatus(db.device_options())).problems;
  CHECK(problems.size() == AcmeTables().size());
  for (const std::string& problem : problems) {
    INFO(problem);
    CHECK(problem.starts_with("table globex."));
    CHECK(Contains(problem, "triggers of acme."));
    db.Run(problem.substr(problem.find("DROP TRIGGER")));
  }
  CHECK(Problems().empty());
}

TEST_CASE_FIXTURE(CaptureStage, "a restore, which changes all OIDs, keeps each table's capture") {
  CreateAcme(db);
  CloneAcmeAsGlobex(db);
  // The names no longer say which is the original, and this has not been noticed.
  db.Run("ALTER SCHEMA acme RENAME TO initech");
  Database restored({.install = false});
  CopyDatabase(db, restored);

  const std::string log = "SELECT string_agg(op::text, '' ORDER BY id) FROM postg_realtime.events";
  for (const bool noticed : {false, true}) {
    INFO(noticed);
    if (noticed) Notice(restored);
    for (const std::string& table : AcmeTables()) {
      INFO(table);
      restored.Run("DELETE FROM postg_realtime.events_0");
      restored.Run(EveryWrite("globex." + table));
      CHECK(restored.Value(log) == "NULL");
      restored.Run(EveryWrite("initech." + table));
      CHECK(restored.Value(log) == (table == "listed" ? "IIDDT" : "IIUUDT"));
    }
  }
}

TEST_CASE_FIXTURE(CaptureStage,
                  "a stray trigger is silent where a restore gave its table the OID") {
  CreateAcme(db);
  CloneAcmeAsGlobex(db);
  // Which OIDs a restore hands out cannot be chosen, so the functions are given the unlucky ones.
  db.Run(db.Value(R"(
    SELECT string_agg(replace(replace(pg_get_functiondef(tgfoid),
        quote_literal('acme.note'::regclass::oid), quote_literal('globex.note'::regclass::oid)),
      quote_literal('postg_realtime.tables'::regclass::oid), '''1'''), ';')
    FROM pg_trigger WHERE tgrelid = 'acme.note'::regclass)"));
  db.Run(EveryWrite("globex.note") + "; INSERT INTO acme.note VALUES (7)");
  CHECK(TakeLog() == Strings{R"(I {"id":7})"});
}

TEST_CASE_FIXTURE(CaptureStage, "a partition that has moved to another table is no longer heard") {
  CreateAcme(db);
  db.Run(R"(ALTER TABLE acme.split DETACH PARTITION acme.split_all;
            CREATE TABLE archive (id int) PARTITION BY RANGE (id);
            ALTER TABLE archive ATTACH PARTITION acme.split_all DEFAULT)");
  db.Run(EveryWrite("archive"));
  CHECK(TakeLog() == Strings{});
}

TEST_CASE_FIXTURE(CaptureStage, "a writer whose snapshot is older than capture is captured") {
  db.Run(R"(CREATE TABLE trip (id int) PARTITION BY LIST (id);
            CREATE TABLE trip_low PARTITION OF trip FOR VALUES IN (1, 2) PARTITION BY LIST (id))");
  Connection writer = db.Connect();
  writer.Run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
  db.Run(R"(SELECT postg_realtime.make_subscribable('trip_low');
            CREATE TABLE trip_1 PARTITION OF trip_low FOR VALUES IN (1))");
  writer.Run("INSERT INTO trip VALUES (1); COMMIT");
  CHECK(TakeLog() == Strings{R"(I {"id":1})"});
}

TEST_CASE_FIXTURE(CaptureStage, "a busy table with stray triggers does not hide a dropped one") {
  CreateAcme(db);
  CloneAcmeAsGlobex(db);
  Connection holder = db.Connect();
  holder.Run("BEGIN; INSERT INTO globex.note VALUES (1)");
  db.Run("DROP TABLE acme.note");
  Notice();
  holder.Run("INSERT INTO globex.note VALUES (2); COMMIT");
  CHECK(TakeLog() == Strings{"G"});
  CHECK(Contains(Problems(), "table globex.note has stray"));
}

struct SwapStage : Stage {
  SwapStage() {
    db.CreateSubscribable("price", "id int PRIMARY KEY");
    db.Run("CREATE TABLE price_new (id int PRIMARY KEY)");
  }
};

TEST_CASE_FIXTURE(SwapStage, "when another table takes a table's name, its subscriptions end") {
  Feed& feed = Where("price", "");
  SUBCASE("at once") {
    db.Run("ALTER TABLE price RENAME TO price_old; ALTER TABLE price_new RENAME TO price");
  }
  SUBCASE("after the renaming was noticed") {
    db.Run("ALTER TABLE price RENAME TO price_old");
    consumer.WaitFor(feed, BatchKind::kGap);
    db.Run("ALTER TABLE price_new RENAME TO price");
  }
  CHECK(consumer.WaitForError(feed) ==
        Error{Code::kFailedPrecondition, {"taken the name public.price", "make_subscribable"}});
  CHECK(Contains(Must(ReadStatus(db.device_options())).problems.at(0), "price_old"));

  Must(device->MakeSubscribable("price"));
  Feed& resumed = consumer.Subscribe({.table = "price", .after = feed.batches[0].position()});
  db.Run("INSERT INTO price_old VALUES (1); INSERT INTO price VALUES (2)");
  CHECK(consumer.Take(resumed, 2) == Strings{"gap schema", R"(insert {"id":2})"});
  Must(device->RemoveSubscribable("price_old"));
  CHECK(Must(ReadStatus(db.device_options())).problems == Strings{});
}

TEST_CASE_FIXTURE(SwapStage, "capturing swapped tables again revives no subscription") {
  Must(device->MakeSubscribable("price_new"));
  Feed& live = Where("price", "");
  Feed& other = Where("price_new", "");
  db.Run(R"(ALTER TABLE price RENAME TO aside; ALTER TABLE price_new RENAME TO price;
            ALTER TABLE aside RENAME TO price_new;
            SELECT postg_realtime.make_subscribable('price');
            SELECT postg_realtime.remove_subscribable('price_new');
            SELECT postg_realtime.make_subscribable('price_new');
            INSERT INTO price VALUES (1); INSERT INTO price_new VALUES (2))");
  for (const Feed* feed : {&live, &other}) {
    CHECK(Contains(consumer.WaitForError(*feed).ToString(), "price"));
    CHECK(OpsAndIds(*feed) == Strings{});
  }
  Feed& fresh = Where("price", "");
  db.Run("INSERT INTO price VALUES (3); INSERT INTO price_new VALUES (4)");
  CHECK(consumer.Take(fresh, 1) == Strings{R"(insert {"id":3})"});
}

TEST_CASE_FIXTURE(SwapStage, "an old name that nobody subscribed to may be used again") {
  db.Run("ALTER TABLE price RENAME TO tariff");
  Feed& feed = Where("tariff", "");
  db.Run("ALTER TABLE price_new RENAME TO price");
  Where("tariff", "");
  db.Run("INSERT INTO tariff VALUES (1)");
  CHECK(consumer.Take(feed, 1) == Strings{R"(insert {"id":1})"});
  CHECK(db.Column("SELECT postg_realtime.stale_tables()") == Strings{});
}

TEST_CASE_FIXTURE(Stage, "subscribing is refused while triggers are disabled") {
  db.Run(R"(CREATE TABLE trip (id int) PARTITION BY LIST (id);
            CREATE TABLE trip_all PARTITION OF trip DEFAULT;
            SELECT postg_realtime.make_subscribable('trip'))");
  for (const std::string table : {"trip", "trip_all"}) {
    INFO(table);
    db.Run("ALTER TABLE " + table + " DISABLE TRIGGER USER");
    CHECK(RefusalOf("trip", "") ==
          Error{Code::kFailedPrecondition, {"trip", "disabled", "make_subscribable"}});
    db.Run("ALTER TABLE " + table + " ENABLE TRIGGER USER");
    Feed& feed = Where("trip", "");
    db.Run("INSERT INTO trip VALUES (1)");
    CHECK(consumer.Take(feed, 1) == Strings{R"(insert {"id":1})"});
  }
}

TEST_CASE_FIXTURE(CaptureStage,
                  "a removed table stays removed in a restore, until commented anew") {
  const std::string comment = " IS '@behaviour +subscribable'";
  db.Run("CREATE TABLE gone (); CREATE TABLE reworded (); COMMENT ON TABLE gone" + comment +
         "; COMMENT ON TABLE reworded" + comment);
  Notice();
  db.Run(R"(SELECT postg_realtime.remove_subscribable('gone');
            SELECT postg_realtime.remove_subscribable('reworded'))");
  Database restored({.install = false});
  CopyDatabase(db, restored);

  const std::string captured =
      "SELECT table_name FROM postg_realtime.tables WHERE active ORDER BY 1";
  restored.Run("COMMENT ON TABLE reworded IS '@behavior subscribable'");
  Notice(restored);
  CHECK(restored.Column(captured) == Strings{"reworded"});
  restored.Run("COMMENT ON TABLE gone" + comment);
  Notice(restored);
  CHECK(restored.Column(captured) == Strings{"gone", "reworded"});
}

}  // namespace
}  // namespace pgrt::test
