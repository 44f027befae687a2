#include "installation/shop.h"

namespace pgrt::test {
namespace {

// A fixture: a shop with a device that leaves maintenance to others.
struct RunningShop {
  static DeviceOptions WithoutMaintenance(DeviceOptions options) {
    options.maintain = false;
    return options;
  }

  // Postgres may end either side of a deadlock with the device's reads.
  void Wipe(const std::string& sql) {
    WaitUntil("the wipe", [&] {
      const Answer answer = shop.superuser().Try(sql);
      if (!answer.ok() && answer.sql_state != "40P01") Fail(answer.error);
      return answer.ok();
    });
  }

  Shop shop;
  std::unique_ptr<Device> device = Must(Device::Open(WithoutMaintenance(shop.device_options())));
  Consumer consumer{*device};
};

// `format` for each of the database's tables or sequences, joined by `separator`.
std::string ForEveryRelation(Connection& db, const std::string& kind, const std::string& format,
                             const std::string& separator) {
  return db.Value(R"(SELECT string_agg(format($2, oid::regclass), $3 ORDER BY relname) FROM pg_class
                     WHERE relkind::text = $1 AND oid >= 16384)",
                  {kind, format, separator});
}

TEST_CASE_FIXTURE(RunningShop, "a cleaner that empties every table is repaired, and all are told") {
  const Feed& temporary = consumer.Subscribe({.table = "item"});
  const Feed& permanent = consumer.Subscribe({.table = "item", .name = "kept"});
  const std::string truncate = "TRUNCATE " + ForEveryRelation(shop, "r", "%s", ", ");
  const std::string deletes = ForEveryRelation(shop, "r", "DELETE FROM %s", "; ");
  SUBCASE("by TRUNCATE") { Wipe(truncate + " RESTART IDENTITY CASCADE"); }
  SUBCASE("by DELETE") { Wipe(deletes); }
  SUBCASE("with triggers off, and every sequence reset") {
    Wipe("SET LOCAL session_replication_role = replica; " + deletes + "; " +
         ForEveryRelation(shop, "S", "ALTER SEQUENCE %s RESTART", "; "));
  }
  consumer.PollUntil("news of the wipe", [&] {
    return permanent.ended() && (temporary.ended() || AnyMentions(temporary.untaken, {"rewound"}));
  });
  WaitUntil("the repair", [&] { return ProblemsOf(shop.dsn()).empty(); });
  CheckShopWorks(shop.device_options());
  consumer.PollUntil("a later change or an end",
                     [&] { return temporary.ended() || AnyMentions(temporary.untaken, {"102"}); });
  CHECK(!Contains(temporary.error().ToString(), "dropped"));
}

TEST_CASE("a table whose row awaits repair is not taken to be dropped") {
  Shop shop;
  const std::string describe =
      "SELECT postg_realtime.describe_table(" +
      shop.Value("SELECT id FROM postg_realtime.tables WHERE table_name = 'item'") + ", 'shopper')";
  shop.Run("DELETE FROM postg_realtime.tables");
  CHECK(shop.Value(describe) == R"({"busy": true})");
  shop.Run("SELECT postg_realtime.sync_epoch()");
  CHECK(shop.Value(describe + "->>'name'") == "public.item");
  CHECK(Contains(shop.Value("SELECT postg_realtime.describe_table(-1, 'shopper')->>'ended'"),
                 "subscribe again"));
}

TEST_CASE_FIXTURE(RunningShop, "a reset that drops everything ends subscriptions") {
  const Feed& notes = consumer.Subscribe({.table = "note"});
  SUBCASE("the application's schema") { Wipe("DROP SCHEMA public CASCADE"); }
  SUBCASE("every schema") { Wipe("DROP SCHEMA public, postg_realtime CASCADE"); }
  SUBCASE("all that the owner has") {
    Wipe("DROP OWNED BY " + shop.owner() + " CASCADE; GRANT ALL ON DATABASE " + shop.name() +
         " TO " + shop.owner() + "; DROP SCHEMA IF EXISTS public");
  }
  SUBCASE("the database") {
    Connection admin(shop.cluster().dsn());
    admin.Run("DROP DATABASE " + shop.name() + " WITH (FORCE)");
    admin.Run("CREATE DATABASE " + shop.name() + " OWNER " + shop.owner());
    shop.Reconnect();
  }
  CHECK(consumer.WaitForError(notes) != absl::OkStatus());

  shop.Run("CREATE SCHEMA IF NOT EXISTS public");
  Must(Install(shop.device_options()));
  shop.CreateSubscribable("note", "id int PRIMARY KEY");
  const auto next_device = shop.OpenDevice();
  Consumer next(*next_device);
  Feed& new_notes = next.Subscribe({.table = "note"});
  shop.Run("INSERT INTO note VALUES (1)");
  CHECK(next.Take(new_notes, 1) == Strings{R"(insert {"id":1})"});
  CHECK(ProblemsOf(shop.dsn()) == Strings{});
}

TEST_CASE("any one table may lose its rows, and maintenance puts them back") {
  Shop shop;
  for (const std::string table : {"migrations", "config", "history", "ring", "tables"}) {
    INFO(table);
    shop.Run("TRUNCATE postg_realtime." + table);
    CHECK(AnyMentions(ProblemsOf(shop.dsn()), {table + " has lost", "run pgrt install"}));
    Must(Maintain(shop.device_options()));
    CHECK(ProblemsOf(shop.dsn()) == Strings{});
  }
  CheckShopWorks(shop.device_options());

  shop.Run(R"(DELETE FROM postg_realtime.subscriptions;
              UPDATE postg_realtime.config SET rotation = '0', retention = '0')");
  WaitUntil("the log to be freed", [&] {
    Must(Maintain(shop.device_options()));
    return shop.Number("SELECT count(*) FROM postg_realtime.events") == 0;
  });
}

TEST_CASE_FIXTURE(RunningShop, "lost rows that cost no change give no gap") {
  Feed& notes = consumer.Subscribe({.table = "note"});
  Wipe("TRUNCATE postg_realtime.migrations, postg_realtime.config, postg_realtime.ring");
  WaitUntil("the repair", [&] { return ProblemsOf(shop.dsn()).empty(); });
  shop.Run("INSERT INTO note VALUES (1)");
  CHECK(consumer.Take(notes, 1) == Strings{R"(insert {"id":1})"});
}

TEST_CASE_FIXTURE(RunningShop, "a reset of the log's ids is repaired, and gives a gap") {
  Feed& notes = consumer.Subscribe({.table = "note"});
  Wipe("ALTER SEQUENCE postg_realtime.event_ids RESTART");
  consumer.WaitFor(notes, BatchKind::kGap);
  shop.Run("INSERT INTO note VALUES (1)");
  CHECK(consumer.Take(notes, 2) == Strings{"gap rewound", R"(insert {"id":1})"});
}

TEST_CASE_FIXTURE(RunningShop,
                  "emptying the log by hand gives a gap to those who had not read it") {
  Feed& behind = consumer.Subscribe({.table = "note"});
  Feed& current = consumer.Subscribe({.table = "note"});
  Must(behind.subscription.Pause());
  consumer.Settle();
  shop.Run("INSERT INTO note VALUES (1)");
  REQUIRE(consumer.Take(current, 1) == Strings{R"(insert {"id":1})"});
  SUBCASE("by TRUNCATE") { Wipe("TRUNCATE postg_realtime.events_0"); }
  SUBCASE("by DELETE") { Wipe("DELETE FROM postg_realtime.events_0"); }
  shop.Run("INSERT INTO note VALUES (2)");
  Must(behind.subscription.Resume());
  CHECK(consumer.Take(behind, 1) == Strings{"gap expired", R"(insert {"id":2})"});
  CHECK(consumer.Take(current, 1) == Strings{R"(insert {"id":2})"});
}

TEST_CASE_FIXTURE(RunningShop,
                  "a transaction that takes its own changes out of the log gives a gap") {
  Feed& feed = consumer.Subscribe({.table = "note"});
  consumer.Settle();
  Wipe("INSERT INTO note VALUES (1); DELETE FROM postg_realtime.events_0");
  CHECK(consumer.Take(feed, 1) == Strings{"gap expired"});
  shop.Run("INSERT INTO note VALUES (2)");
  CHECK(consumer.Take(feed, 1) == Strings{R"(insert {"id":2})"});
}

TEST_CASE("a wipe does not bring back capture that was removed") {
  Shop shop;
  shop.CreateSubscribable("dropped", "id int PRIMARY KEY");
  shop.Run("DROP TABLE dropped; SELECT postg_realtime.remove_subscribable('note')");
  Must(Maintain(shop.device_options()));
  shop.Run("TRUNCATE postg_realtime.tables RESTART IDENTITY");
  const auto device = shop.OpenDevice();
  CHECK(shop.Column("SELECT relation FROM postg_realtime.tables WHERE active") == Strings{"item"});
  CHECK(ProblemsOf(shop.dsn()) == Strings{});
}

}  // namespace
}  // namespace pgrt::test
