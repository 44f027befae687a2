#include <algorithm>

#include "support/stage.h"

namespace pgrt::test {
namespace {

struct GearStage : Stage {
  GearStage() {
    db.Run(R"(CREATE TABLE gear (id int PRIMARY KEY, junk int, size int, teeth int);
              ALTER TABLE gear DROP junk;
              SELECT postg_realtime.make_subscribable('gear'))");
  }

  // A position before whatever the test does next.
  std::string PositionNow() {
    Feed& feed = Where("gear", "");
    consumer.WaitFor(feed, BatchKind::kReady);
    Must(feed.subscription.Cancel());
    return feed.batches.front().position();
  }

  void CheckEndsNaming(const Feed& feed, const std::string& name) {
    const absl::Status error = consumer.WaitForError(feed);
    INFO(error.ToString());
    CHECK(Contains(error.ToString(), name));
  }
};

TEST_CASE_FIXTURE(GearStage, "adding and dropping columns ends only subscriptions that name them") {
  Feed& all = Where("gear", "");
  Feed& sized = Where("gear", R"({"size": 2})");
  Feed& watching = consumer.Subscribe(SubscriptionSpec{.table = "gear", .fields = {"size"}});
  Feed& showing = consumer.Subscribe(SubscriptionSpec{.table = "gear", .columns = {"size"}});
  db.Run("ALTER TABLE gear ADD hue text; INSERT INTO gear VALUES (1, 2, 3, 'teal')");
  const Strings first = {R"(insert {"id":1,"size":2,"teeth":3,"hue":"teal"})"};
  CHECK(consumer.Take(all, 1) == first);
  CHECK(consumer.Take(sized, 1) == first);

  db.Run("ALTER TABLE gear DROP size; INSERT INTO gear VALUES (2, 3, 'tan')");
  for (const Feed* feed : {&sized, &watching, &showing}) CheckEndsNaming(*feed, "size");
  CHECK(consumer.Take(all, 1) == Strings{R"(insert {"id":2,"teeth":3,"hue":"tan"})"});
}

TEST_CASE_FIXTURE(GearStage, "a column that was just added can be subscribed to") {
  Where("gear", "");
  db.Run("ALTER TABLE gear ADD hue text");
  Feed& feed = Where("gear", R"({"hue": "teal"})");
  db.Run("INSERT INTO gear (id, hue) VALUES (1, 'teal'), (2, 'tan')");
  consumer.Take(feed, 1);
  CHECK(OpsAndIds(feed) == Strings{"insert 1"});
}

TEST_CASE_FIXTURE(GearStage, "renaming a column is an error, a gap or nothing, as it is used") {
  Feed& all = Where("gear", "");
  Feed& sized = Where("gear", R"({"size": null})");
  Feed& toothed = consumer.Subscribe(SubscriptionSpec{.table = "gear", .columns = {"teeth"}});
  db.Run("ALTER TABLE gear RENAME size TO width; INSERT INTO gear VALUES (1, 2, 3)");
  CheckEndsNaming(sized, "size");
  CHECK(OpsAndIds(sized) == Strings{});
  consumer.WaitFor(all, BatchKind::kGap);
  consumer.Take(all);

  db.Run("INSERT INTO gear VALUES (2, 2, 3)");
  CHECK(consumer.Take(all, 1) == Strings{R"(insert {"id":2,"width":2,"teeth":3})"});
  CHECK(consumer.Take(toothed) ==
        Strings{R"(insert {"id":1,"teeth":3})", R"(insert {"id":2,"teeth":3})"});
}

TEST_CASE_FIXTURE(GearStage,
                  "another column that takes a named column's name does not pass for it") {
  Feed& sized = Where("gear", R"({"size": 2})");
  Feed& toothed = Where("gear", R"({"teeth": 2})");
  db.Run(
      "ALTER TABLE gear DROP size; ALTER TABLE gear RENAME teeth TO size;"
      "ALTER TABLE gear ADD teeth int");
  CheckEndsNaming(sized, "size");
  CheckEndsNaming(toothed, "teeth");
}

TEST_CASE_FIXTURE(GearStage, "after a column is retyped, conditions are read as the new type") {
  Feed& all = Where("gear", "");
  Feed& large = Where("gear", R"({"size": {"_gt": 9}})");
  Feed& two = Where("gear", R"({"size": 2})");
  db.Run("ALTER TABLE gear ALTER size TYPE numeric(4, 1)");
  for (Feed* feed : {&all, &large, &two}) CHECK(consumer.Take(*feed, 1) == Strings{"gap schema"});
  db.Run("INSERT INTO gear VALUES (1, 2), (2, 9.5)");
  consumer.Settle();
  CHECK(OpsAndIds(two) == Strings{"insert 1"});
  CHECK(OpsAndIds(large) == Strings{"insert 2"});

  db.Run("ALTER TABLE gear ALTER size TYPE uuid USING NULL");
  CheckEndsNaming(two, "size");
  consumer.WaitFor(all, BatchKind::kGap, 2);
}

TEST_CASE_FIXTURE(GearStage, "rewriting a column's values under the same type gives a gap") {
  db.Run("INSERT INTO gear VALUES (1, 1)");
  Feed& feed = Where("gear", "");
  db.Run("ALTER TABLE gear ALTER size TYPE int USING size * 10");
  CHECK(consumer.Take(feed, 1) == Strings{"gap schema"});
}

TEST_CASE_FIXTURE(GearStage, "renaming an enum's label ends a condition on it") {
  db.Run("CREATE TYPE wear AS ENUM ('new', 'worn'); ALTER TABLE gear ADD wear wear");
  Feed& feed = Where("gear", R"({"wear": "new"})");
  db.Run("ALTER TYPE wear RENAME VALUE 'new' TO 'fresh'");
  db.Run("INSERT INTO gear (id, wear) VALUES (1, 'fresh')");
  CHECK(consumer.WaitForError(feed) == Error{Code::kInvalidArgument, {"wear", "new"}});
}

TEST_CASE_FIXTURE(Stage, "renaming a label gives a gap through a domain or an array too") {
  db.Run("CREATE TYPE wear AS ENUM ('new'); CREATE DOMAIN state AS wear");
  db.CreateSubscribable("by_domain", "wear state");
  db.CreateSubscribable("by_array", "wear wear[]");
  Feed& by_domain = Where("by_domain", "");
  Feed& by_array = Where("by_array", "");
  db.Run("ALTER TYPE wear RENAME VALUE 'new' TO 'fresh'");
  CHECK(consumer.Take(by_domain, 1) == Strings{"gap schema"});
  CHECK(consumer.Take(by_array, 1) == Strings{"gap schema"});
}

TEST_CASE_FIXTURE(GearStage,
                  "after the primary key changes, a gap comes and items use the new one") {
  Feed& feed = Where("gear", "");
  db.Run("ALTER TABLE gear DROP CONSTRAINT gear_pkey, ADD PRIMARY KEY (size)");
  CHECK(consumer.Take(feed, 1) == Strings{"gap schema"});
  db.Run("INSERT INTO gear VALUES (1, 2)");
  consumer.WaitForChanges(feed, 1);
  CHECK(feed.changes[0].key == R"({"size":2})");
}

TEST_CASE_FIXTURE(GearStage, "changes that leave rows as they are disturb nobody") {
  Feed& feed = Where("gear", R"({"size": 2})");
  db.Run("INSERT INTO gear VALUES (1, 2, 3)");
  for (const char* change :
       {"CREATE INDEX ON gear (size)", "ALTER TABLE gear ALTER size SET DEFAULT 2",
        "ALTER TABLE gear ALTER size SET NOT NULL", "ALTER TABLE gear ADD CHECK (size > 0)",
        "COMMENT ON TABLE gear IS 'Gears'", "ALTER TABLE gear SET (fillfactor = 50)",
        "VACUUM FULL ANALYZE gear", "CLUSTER gear USING gear_pkey", "REINDEX TABLE gear"}) {
    db.Run(change);
    // Subscribing makes the device look at the table.
    Where("gear", "");
  }
  CHECK(consumer.Take(feed, 1) == Strings{R"(insert {"id":1,"size":2,"teeth":3})"});
}

TEST_CASE_FIXTURE(GearStage, "a renamed table gives a gap and goes on under its new name") {
  Feed& feed = Where("gear", R"({"size": 2})");
  db.Run("CREATE SCHEMA shop; ALTER TABLE gear RENAME TO cog; ALTER TABLE cog SET SCHEMA shop");
  db.Run("CREATE VIEW gear AS TABLE shop.cog");
  CHECK(consumer.Take(feed, 1) == Strings{"gap schema"});
  db.Run("INSERT INTO gear VALUES (2, 2)");
  consumer.Take(feed, 1);
  REQUIRE(OpsAndIds(feed) == Strings{"insert 2"});
  CHECK(std::string(feed.batches.back()[0].table()) == "shop.cog");
}

TEST_CASE_FIXTURE(GearStage, "a dropped table ends its subscriptions, even if its name returns") {
  Feed& feed = Where("gear", "");
  Feed& paused = Where("gear", "");
  Must(paused.subscription.Pause());
  db.Run(R"(DROP TABLE gear; CREATE TABLE gear (id int PRIMARY KEY);
            SELECT postg_realtime.make_subscribable('gear'); INSERT INTO gear VALUES (1))");
  CheckEndsNaming(feed, "gear");
  paused.subscription.Resume().IgnoreError();
  CheckEndsNaming(paused, "gear");
  CHECK(OpsAndIds(feed) == Strings{});

  Feed& fresh = Where("gear", "");
  db.Run("INSERT INTO gear VALUES (2)");
  CHECK(consumer.Take(fresh, 1) == Strings{R"(insert {"id":2})"});
}

TEST_CASE_FIXTURE(GearStage, "a pause in capture is never passed over in silence") {
  const std::string before = PositionNow();
  Feed& live = Where("gear", "");
  db.Run(R"(SELECT postg_realtime.remove_subscribable('gear'); INSERT INTO gear VALUES (1);
            SELECT postg_realtime.make_subscribable('gear'))");
  consumer.PollUntil("a gap or an error", [&] { return !live.untaken.empty(); });
  Feed& resumed = consumer.Subscribe(SubscriptionSpec{.table = "gear", .after = before});
  CHECK(consumer.Take(resumed, 1) == Strings{"gap schema"});

  Must(device->RemoveSubscribable("gear"));
  CheckEndsNaming(resumed, "gear");
  CHECK(db.Number("SELECT count(*) FROM pg_trigger WHERE tgrelid = 'gear'::regclass") == 0);
}

TEST_CASE_FIXTURE(GearStage,
                  "resuming from before a retyping gives a gap, and from after it none") {
  const std::string before = PositionNow();
  db.Run("INSERT INTO gear VALUES (1, 2); ALTER TABLE gear ALTER size TYPE text");
  Feed& resumed = consumer.Subscribe(
      SubscriptionSpec{.table = "gear", .condition = R"({"size": "2"})", .after = before});
  consumer.WaitFor(resumed, BatchKind::kGap);
  const std::string after = PositionNow();
  db.Run("INSERT INTO gear VALUES (2, '2')");
  consumer.PollUntil("the later row",
                     [&] { return std::ranges::count(OpsAndIds(resumed), "insert 2") == 1; });

  Feed& later = consumer.Subscribe(SubscriptionSpec{.table = "gear", .after = after});
  CHECK(consumer.Take(later, 1) == Strings{R"(insert {"id":2,"size":"2","teeth":null})"});
}

TEST_CASE_FIXTURE(GearStage, "a change made while no device ran is reported on resuming") {
  const std::string before = PositionNow();
  const SubscriptionSpec kept = {.table = "gear", .name = "kept"};
  Must(device->CreatePermanent(kept));
  Must(device->Close());
  db.Run("INSERT INTO gear VALUES (1, 2); ALTER TABLE gear RENAME size TO width");

  const std::unique_ptr<Device> restarted = db.OpenDevice();
  Consumer later(*restarted);
  Feed& permanent = later.Subscribe(kept);
  Feed& resumed = later.Subscribe(SubscriptionSpec{.table = "gear", .after = before});
  for (const Feed* feed : {&permanent, &resumed}) {
    later.WaitFor(*feed, BatchKind::kGap);
    CHECK(std::ranges::count(feed->untaken, "gap schema") == 1);
  }
}

TEST_CASE_FIXTURE(GearStage, "replayed rows that predate a named column are not judged by guess") {
  const std::string before = PositionNow();
  db.Run("INSERT INTO gear VALUES (1); ALTER TABLE gear ADD hue text DEFAULT 'teal'");
  for (const std::string condition : {R"({"hue": "teal"})", R"({"hue": {"_ilike": "teal"}})"}) {
    INFO(condition);
    Feed& feed = consumer.Subscribe(
        SubscriptionSpec{.table = "gear", .condition = condition, .after = before});
    CHECK(consumer.Take(feed, 1).at(0).starts_with("gap"));
  }
}

TEST_CASE_FIXTURE(GearStage,
                  "the first added column that a writer's settings could change is a gap") {
  Feed& all = Where("gear", "");
  Feed& toothed = consumer.Subscribe(SubscriptionSpec{.table = "gear", .columns = {"teeth"}});
  db.Run("ALTER TABLE gear ADD mass float8, ADD tags uuid[], ADD made timestamptz");
  Where("gear", "");
  CHECK(consumer.Take(all) == Strings{});

  db.Run("ALTER TABLE gear ADD life interval");
  CHECK(consumer.Take(all, 1) == Strings{"gap schema"});
  db.Run(R"(ALTER TABLE gear ADD seal bytea;
            SET intervalstyle = iso_8601; SET bytea_output = escape;
            INSERT INTO gear (id, life, seal) VALUES (1, '2 days', 'a'))");
  Where("gear", "");
  REQUIRE(consumer.Take(all, 1).size() == 1);
  CHECK(Contains(all.changes.back().row, R"("life":"2 days","seal":"\\x61")"));
  CHECK(toothed.Kinds() == Strings{"ready", "events"});
}

TEST_CASE_FIXTURE(Stage, "no writer's setting changes the image of a plain type") {
  db.Run("CREATE TYPE mood AS ENUM ('fine'); CREATE DOMAIN days AS date[]");
  db.CreateSubscribable("plain", R"(
      id int PRIMARY KEY, a float8 DEFAULT 0.1::float8 + 0.2, b float4 DEFAULT 1.2345678,
      c date DEFAULT '2026-01-02', d time DEFAULT '10:00', e timetz DEFAULT '10:00+02',
      f timestamp DEFAULT '2026-01-02', g timestamptz[] DEFAULT '{2026-01-02Z}',
      h days DEFAULT '{2026-01-02}', i mood DEFAULT 'fine', j numrange DEFAULT '[1.5,2)',
      k inet DEFAULT '10.0.0.1', l bit DEFAULT '1', m name DEFAULT 'n', n tsvector DEFAULT 'a')");
  const Feed& feed = Where("plain", "");
  db.Connect().Run(R"(SET datestyle = 'SQL, DMY'; SET timezone = 'Asia/Tokyo';
      SET extra_float_digits = -3; SET intervalstyle = sql_standard; SET bytea_output = escape;
      SET quote_all_identifiers = on; INSERT INTO plain VALUES (1))");
  db.Run("SET timezone = 'UTC'");
  CHECK(Differences(feed, "SELECT * FROM plain") == Strings{});
}

}  // namespace
}  // namespace pgrt::test
