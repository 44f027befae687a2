#include "support/stage.h"

namespace pgrt::test {
namespace {

TEST_CASE_FIXTURE(Stage, "the key is the primary key, or null without a non-deferrable one") {
  db.CreateSubscribable("keyless", "a int UNIQUE, b int");
  db.CreateSubscribable("deferred", "a int PRIMARY KEY DEFERRABLE, b int");
  db.CreateSubscribable("composite", "a int, b int, c int, PRIMARY KEY (b, a) INCLUDE (c)");
  for (const std::string table : {"keyless", "deferred", "composite"}) {
    INFO(table);
    Feed& feed = Where(table, "");
    db.Run("INSERT INTO " + table + " VALUES (1, 5), (2, 6); UPDATE " + table + " SET a = a + 10");
    CHECK(Differences(feed, "TABLE " + table) == Strings{});
    if (table == "composite") {
      CHECK(JsonMembers(feed.changes.at(2).key) == JsonMembers(R"({"a":1,"b":5})"));
    } else {
      CHECK(feed.changes.at(2).key == "null");
    }
  }
}

TEST_CASE_FIXTURE(Stage, "a table may have equal rows, no columns, 1,600 columns or no WAL") {
  db.CreateSubscribable("twins", "a int");
  db.CreateSubscribable("bare", "");
  Strings columns;
  for (int i = 1; i <= 1600; ++i) columns.push_back(absl::StrCat("c", i, " smallint DEFAULT ", i));
  db.CreateSubscribable("wide", absl::StrJoin(columns, ", "));
  db.Run("CREATE UNLOGGED TABLE loose (a int); SELECT postg_realtime.make_subscribable('loose')");
  for (const std::string table : {"twins", "bare", "wide", "loose"}) {
    INFO(table);
    const std::string insert = "INSERT INTO " + table + " DEFAULT VALUES;";
    db.Run(insert);
    Feed& feed = consumer.Subscribe(SubscriptionSpec{.table = table, .initial = true});
    db.Run(insert + insert + "DELETE FROM " + table + " WHERE ctid = '(0,1)'");
    CHECK(Differences(feed, "TABLE " + table) == Strings{});
  }
}

TEST_CASE_FIXTURE(Stage, "names may be quoted, long or not ASCII") {
  db.Run(R"(CREATE SCHEMA "My App"; CREATE SCHEMA "a.b")");
  for (const std::string& table :
       Strings{R"("My App"."Order")", R"("a.b"."c.INSERT")", R"("My App"."注文 ""x""; %s 'y'")",
               R"("My App".)" + std::string(63, 'x')}) {
    INFO(table);
    db.CreateSubscribable(table, "\"Größe \"\"in\\\" int PRIMARY KEY, \"line\nbreak\" text");
    db.Run("INSERT INTO " + table + " VALUES (1, 'a'), (2, 'b')");
    Feed& feed = consumer.Subscribe(SubscriptionSpec{
        .table = table,
        .condition = R"({"Größe \"in\\": {"_in": [1, 3]}, "line\nbreak": {"_ilike": "A"}})",
        .initial = true});
    consumer.WaitFor(feed, BatchKind::kReady);
    db.Run("INSERT INTO " + table + " VALUES (3, 'a'), (4, 'a')");
    consumer.Take(feed, 2);
    REQUIRE(feed.changes.size() == 2);
    CHECK(feed.changes[1].key == R"({"Größe \"in\\":3})");
    CHECK(std::string(feed.batches.back()[0].table()) == table);
  }
}

TEST_CASE_FIXTURE(Stage, "columns named like a trigger's variables are written and delivered") {
  const Strings names = {"n", "o", "new", "old", "tg_op", "tg_argv", "found", "id", "op", "xid"};
  const std::string columns = "\"" + absl::StrJoin(names, "\" int DEFAULT 1, \"") + "\" int";
  db.CreateSubscribable("plain", columns);
  db.Run("CREATE TABLE listed (" + columns + ")");
  Must(device->MakeSubscribable("listed", {.row_filter = "n = tg_op", .columns = names}));
  for (const std::string table : {"plain", "listed"}) {
    Feed& feed = Where(table, "");
    db.Run("INSERT INTO " + table + " (o) VALUES (1), (2); UPDATE " + table + " SET op = 3;" +
           "DELETE FROM " + table + " WHERE o = 1");
    CHECK(Differences(feed, "TABLE " + table) == Strings{});
  }
}

TEST_CASE_FIXTURE(Stage,
                  "generated columns are delivered and matched" * doctest::test_suite("versions")) {
  // Without STORED a column is virtual, which is new in version 18.
  const std::string lazily = db.cluster().major_version() >= 18 ? "" : "STORED";
  db.CreateSubscribable("box",
                        "side int, id int GENERATED ALWAYS AS (side * 2) STORED PRIMARY KEY,"
                        "serial int GENERATED ALWAYS AS IDENTITY,"
                        "area int GENERATED ALWAYS AS (side * side) " +
                            lazily);
  db.Run("INSERT INTO box VALUES (5)");
  Feed& feed = consumer.Subscribe(
      SubscriptionSpec{.table = "box", .condition = R"({"area": {"_gt": 8}})", .initial = true});
  consumer.WaitFor(feed, BatchKind::kReady);
  db.Run("INSERT INTO box VALUES (1), (3); UPDATE box SET side = side + 10 WHERE side < 4");
  CHECK(Differences(feed, "SELECT * FROM box WHERE area > 8") == Strings{});
}

TEST_CASE_FIXTURE(Stage, "a value of many megabytes is whole in an update that leaves it alone") {
  db.CreateSubscribable("scan", "id int PRIMARY KEY, seen int, body text");
  db.Run(
      "INSERT INTO scan SELECT 1, 0, repeat(string_agg(md5(g::text), ''), 8) "
      "FROM generate_series(1, 32768) g");
  Feed& feed = Where("scan", "");
  db.Run("UPDATE scan SET seen = 1");
  consumer.WaitForChanges(feed, 1);
  const Item update = feed.batches.back()[0];
  const bool whole = update.value("body") == db.Value("SELECT to_json(body) FROM scan");
  CHECK(whole);
  CHECK(update.patch() == R"({"seen":1})");
}

TEST_CASE_FIXTURE(Stage, "columns that have no equality operator are updated and delivered") {
  db.CreateSubscribable("pin", "id int PRIMARY KEY, j json, p point");
  db.Run(R"-(INSERT INTO pin VALUES (1, '{"k":1}', '(0,0)'))-");
  Feed& feed = Where("pin", "");
  db.Run(R"-(UPDATE pin SET p = '(2,3)'; UPDATE pin SET j = '{"k":"\u0000"}')-");
  consumer.WaitForChanges(feed, 2);
  CHECK(feed.changes[0].patch == R"-({"p":"(2,3)"})-");
  CHECK(feed.changes[1].patch == R"({"j":{"k":"\u0000"}})");
}

TEST_CASE_FIXTURE(Stage, "any json value is delivered, on one line, and spoils no other") {
  db.CreateSubscribable("doc", "id int PRIMARY KEY, j json, name text");
  Feed& indexed = Where("doc", R"({"name": "a"})");
  Feed& in_postgres = Where("doc", R"({"name": {"_ilike": "A"}})");
  const Strings values = {R"("\u0000")",
                          R"("\ud800")",
                          "1e999999",
                          "{\"name\":\r\n\"b\", \"name\":1}",
                          std::string(2000, '[') + std::string(2000, ']'),
                          R"(" } \\")",
                          " 1 "};
  Strings expected;
  for (const std::string& value : values) {
    const std::string id = absl::StrCat(expected.size());
    db.Run("INSERT INTO doc VALUES ($1, $2, 'a')", {id, value});
    expected.push_back(id);
  }
  consumer.Settle();
  for (const Feed* feed : {&indexed, &in_postgres}) {
    Strings ids;
    for (const Batch& batch : feed->batches) {
      CHECK(batch.ToJson().find_first_of("\r\n") == std::string::npos);
      CHECK(db.Value("SELECT json_typeof($1)", {batch.ToJson()}) == "object");
      for (const Item item : batch) ids.emplace_back(item.value("id").value_or(""));
    }
    CHECK(ids == expected);
  }
}

TEST_CASE_FIXTURE(Stage, "composite and extension types are delivered as to_json gives them") {
  db.Run("CREATE EXTENSION hstore; CREATE TYPE place AS (city text, zip int)");
  db.CreateSubscribable("rich", "id int PRIMARY KEY, tags hstore, home place, words tsvector");
  Feed& all = Where("rich", "");
  Feed& homeless = Where("rich", R"({"home": null})");
  Feed& housed = Where("rich", R"({"home": {"_is_null": false}})");
  db.Run(R"-(INSERT INTO rich VALUES (1, 'a=>1', '(Oslo,1)', 'a b'), (2, '', '(,)', ''),
                                     (3, NULL, '(Oslo,)', NULL), (4, NULL, NULL, NULL))-");
  CHECK(Differences(all, "TABLE rich") == Strings{});
  CHECK(Differences(homeless, "SELECT * FROM rich WHERE home IS NULL") == Strings{});
  CHECK(Differences(housed, "SELECT * FROM rich WHERE home IS NOT NULL") == Strings{});
}

}  // namespace
}  // namespace pgrt::test
