#include <algorithm>
#include <future>
#include <vector>

#include "recovery/fixtures.h"

namespace pgrt::test {
namespace {

int64_t LoggedEvents(Connection& db) {
  return db.Number("SELECT count(*) FROM postg_realtime.events");
}

// Heartbeats are rare too. One that overlapped the log's last event would make a position from just
// after that event too old for a retention of zero.
std::unique_ptr<Device> OpenWithoutMaintenance(const Database& db) {
  DeviceOptions options = db.device_options();
  options.maintain = false;
  options.heartbeat_interval_ms = 60000;
  return Must(Device::Open(options));
}

TEST_CASE("an expired position gives a gap, and delivery goes on") {
  PingDatabase db;
  auto device = OpenWithoutMaintenance(db);
  Consumer consumer(*device);
  Feed& live = consumer.Subscribe(R"({"table": "ping"})");
  Feed& paused = consumer.Subscribe(R"({"table": "ping"})");
  const std::string position = SettledPosition(consumer, live);
  Must(paused.subscription.Pause());
  db.Insert(1);
  consumer.Settle();
  ExpireLog(db);
  db.Insert(2);

  Feed& resumed = consumer.Subscribe({.table = "ping", .after = position});
  Must(paused.subscription.Resume());
  const Strings expected = {"gap expired", R"(insert {"id":2})"};
  CHECK(consumer.Take(resumed, 2) == expected);
  CHECK(consumer.Take(paused, 2) == expected);
  CHECK(live.untaken == Pings(1, 2));
  REQUIRE(resumed.Kinds() == Strings{"ready", "gap expired", "events"});
  CHECK(JsonMembers(resumed.batches[1].ToJson())["reason"] == R"("expired")");
  CHECK(device->statistics().gaps == 2);
  CHECK(consumer.Take(consumer.Subscribe({.table = "ping", .after = resumed.batches[1].position()}),
                      1) == Pings(2, 2));
}

TEST_CASE("a position inside a transaction that has expired gives a gap") {
  PingDatabase db;
  auto device = db.OpenDeviceWithPagesOf(2);
  Consumer consumer(*device);
  const Feed& feed = consumer.Subscribe(R"({"table": "ping"})");
  db.Insert(1, 5);
  consumer.WaitForChanges(feed, 5);
  ExpireLog(db);
  CHECK(consumer.Take(consumer.Subscribe({.table = "ping", .after = feed.batches[1].position()}),
                      1) == Strings{"gap expired"});
}

TEST_CASE("a quiet subscription never gets a false gap") {
  PingDatabase db;
  auto device = OpenWithoutMaintenance(db);
  Consumer consumer(*device);
  const SubscriptionSpec spec = {.table = "ping", .condition = R"({"id": 0})"};
  Feed& quiet = consumer.Subscribe(spec);
  SubscriptionSpec resumed = spec;
  for (int id = 1; id <= 5; ++id) {
    db.Insert(id);
    resumed.after = SettledPosition(consumer, quiet);
    ExpireLog(db);
  }
  Feed& returning = consumer.Subscribe(resumed);
  db.Insert(0);
  CHECK(consumer.Take(returning, 1) == Pings(0, 0));
  CHECK(quiet.untaken == Pings(0, 0));
}

TEST_CASE("a transaction that outlasts retention causes no gap and loses nothing") {
  PingDatabase db;
  auto device = OpenWithoutMaintenance(db);
  Consumer consumer(*device);
  Feed& feed = consumer.Subscribe(R"({"table": "ping"})");
  Connection idle = db.Connect();
  idle.Run("BEGIN; SELECT pg_current_xact_id()");
  Connection writer = db.Connect();
  writer.Run("BEGIN; INSERT INTO ping VALUES (0)");
  std::string position;
  for (int id = 1; id <= 3; ++id) {
    db.Insert(id);
    position = SettledPosition(consumer, feed);
    TryToExpireLog(db);
  }
  REQUIRE(db.Number(R"(SELECT count(*) FROM postg_realtime.events WHERE new = '{"id":2}')") == 0);
  CHECK(consumer.Take(feed) == Pings(1, 3));

  writer.Run("INSERT INTO ping VALUES (4); COMMIT");
  idle.Run("INSERT INTO ping VALUES (5); COMMIT");
  const Strings late = Concat(Pings(0, 0), Pings(4, 5));
  CHECK(consumer.Take(feed) == late);
  CHECK(consumer.Take(consumer.Subscribe({.table = "ping", .after = position}), 3) == late);
}

TEST_CASE("an unacknowledged permanent subscription keeps the log, up to max_retention") {
  PingDatabase db;
  auto device = OpenWithoutMaintenance(db);
  Must(device->CreatePermanent({.table = "ping", .name = "in time"}));
  Must(device->CreatePermanent({.table = "ping", .name = "too late"}));
  db.Insert(1);
  TryToExpireLog(db);
  Consumer consumer(*device);
  Feed& in_time = consumer.Subscribe({.table = "ping", .name = "in time"});
  CHECK(consumer.Take(in_time, 1) == Pings(1, 1));

  db.Run("UPDATE postg_realtime.config SET max_retention = '0'");
  ExpireLog(db);
  db.Insert(2);
  CHECK(consumer.Take(consumer.Subscribe({.table = "ping", .name = "too late"}), 2) ==
        Strings{"gap expired", R"(insert {"id":2})"});
  CHECK(in_time.untaken == Pings(2, 2));
}

TEST_CASE_FIXTURE(
    PingStage,
    "devices free the log by themselves once permanent subscriptions have acknowledged") {
  Feed& feed = consumer.Subscribe({.table = "ping", .name = "hook"});
  consumer.Subscribe({.table = "ping", .condition = R"({"id": 0})", .name = "quiet"});
  db.Insert(1, 100);
  consumer.Settle();
  db.Run("UPDATE postg_realtime.config SET rotation = '20 ms', retention = '20 ms'");
  consumer.PollUntil("an empty log", [&] { return LoggedEvents(db) == 0; });
  db.Run("UPDATE postg_realtime.config SET retention = DEFAULT");
  CHECK(consumer.Take(feed) == Pings(1, 100));
  CHECK(device->statistics().gaps == 0);
}

TEST_CASE("writes go on without maintenance, and with the ring full") {
  PingDatabase db;
  db.Run("UPDATE postg_realtime.config SET rotation = '0'");
  Must(OpenWithoutMaintenance(db)->CreatePermanent({.table = "ping", .name = "hook"}));
  db.Insert(1, 20);
  db.Run("SET timezone = 'Pacific/Kiritimati'");
  for (int id = 21; id <= 30; ++id) {
    db.Run("SELECT postg_realtime.maintain_events_table()");
    db.Insert(id);
  }
  CHECK(db.Number("SELECT count(*) FROM postg_realtime.ring WHERE state = 'free'") == 0);
  auto device = db.OpenDevice();
  Consumer consumer(*device);
  CHECK(consumer.Take(consumer.Subscribe({.table = "ping", .name = "hook"}), 30) == Pings(1, 30));
}

TEST_CASE("maintenance that is left open or rolled back holds up no write and leaks no lock") {
  PingDatabase db;
  db.Run("UPDATE postg_realtime.config SET rotation = '0', retention = '0'; SET lock_timeout = 1");
  Connection maintainer = db.Connect();
  for (int round = 0; round < 12; ++round) {
    maintainer.Run("BEGIN; SELECT postg_realtime.maintain_events_table()");
    db.Insert(round);
    Must(Maintain(db.device_options()));
    maintainer.Run(round % 3 == 0 ? "ROLLBACK" : "COMMIT");
  }
  ExpireLog(db);
  CHECK(db.Number("SELECT count(*) FROM ping") == 12);
}

TEST_CASE("rotation skips what pg_dump holds, and frees it later") {
  PingDatabase db;
  // The dump of this table fills the pipe that nobody reads, so pg_dump keeps its locks.
  db.Run("CREATE TABLE ballast AS SELECT repeat('z', 100) FROM generate_series(1, 5000)");
  auto device = OpenWithoutMaintenance(db);
  Consumer consumer(*device);
  Feed& feed = consumer.Subscribe(R"({"table": "ping"})");
  db.Insert(1);
  consumer.Settle();
  Process dump({PostgresProgram("pg_dump"), db.dsn()});
  REQUIRE(dump.ReadLine(kPatience).has_value());

  Connection writer = db.Connect();
  writer.Run("SET lock_timeout = 1");
  for (int id = 2; id <= 3; ++id) {
    auto maintenance = std::async(std::launch::async, [&] { TryToExpireLog(db); });
    writer.Run(absl::StrCat("INSERT INTO ping VALUES (", id, ")"));
    maintenance.get();
    consumer.WaitForChanges(feed, static_cast<size_t>(id));
  }
  CHECK(db.Number(R"(SELECT count(*) FROM postg_realtime.events WHERE new = '{"id":1}')") == 1);
  CHECK(dump.Wait() == 0);
  ExpireLog(db);
  CHECK(consumer.Take(feed) == Pings(1, 3));
}

TEST_CASE("constant rotation beside writers and busy readers loses nothing" *
          doctest::test_suite("concurrent")) {
  Database db;
  CreateStock(db);
  auto first = db.OpenDevice("first");
  auto second = db.OpenDevice("second");
  Consumer one(*first);
  Consumer other(*second, {.max_queued_items = 20});
  // Being permanent, these are all that keeps the log.
  const Feed& all = one.Subscribe({.table = "stock", .name = "all"});
  const Feed& some =
      other.Subscribe({.table = "stock", .condition = R"({"shelf": 1})", .name = "some"});
  db.Run("UPDATE postg_realtime.config SET rotation = '0', retention = '0'");

  Writers writers(db.dsn(), {.count = 3});
  Strings truncations;
  one.PollUntil("ten truncations", [&] {
    other.Poll();
    db.Run("SELECT postg_realtime.maintain_events_table()");
    const std::string lost = db.Value("SELECT lost_id FROM postg_realtime.history");
    if (truncations.empty() || truncations.back() != lost) truncations.push_back(lost);
    return truncations.size() > 10;
  });
  writers.Stop();
  db.Run("UPDATE postg_realtime.config SET retention = DEFAULT");
  CHECK(CompareStock(db, one, all) == Strings{});
  CHECK(all.changes.size() == StockChanges(db));
  CHECK(CompareStock(db, other, some, "shelf = 1") == Strings{});
}

TEST_CASE("when truncation races with reading, no change is lost without a gap before it" *
          doctest::test_suite("concurrent")) {
  PingDatabase db;
  SUBCASE("pages are walked") {}
  SUBCASE("pages are listed") { db.Run("ALTER SEQUENCE postg_realtime.event_ids INCREMENT 20"); }
  auto device = db.OpenDeviceWithPagesOf(3);
  Consumer live(*device);
  Consumer lagging(*device, {.max_queued_items = 3});
  const std::vector<Feed*> feeds = {&live.Subscribe(R"({"table": "ping"})"),
                                    &lagging.Subscribe(R"({"table": "ping"})")};
  db.Run("UPDATE postg_realtime.config SET rotation = '0', retention = '0'");
  constexpr int kLast = 600;
  for (int id = 0; id < kLast; id += 20) {
    db.Insert(id, id + 19);
    db.Run("SELECT postg_realtime.maintain_events_table()");
    lagging.Poll();
  }
  db.Run("UPDATE postg_realtime.config SET retention = DEFAULT");
  Must(Maintain(db.device_options()));
  db.Insert(kLast);

  const Strings lines = Pings(0, kLast);
  for (const Feed* feed : feeds) {
    live.PollUntil("the last change", [&] {
      lagging.Poll();
      return !feed->untaken.empty() && feed->untaken.back() == lines.back();
    });
    auto next = lines.begin();
    bool warned = false;
    for (const std::string& line : feed->untaken) {
      if (line != "gap expired") {
        if (warned) next = std::find(next, lines.end(), line);
        REQUIRE(next != lines.end());
        REQUIRE(*next++ == line);
      }
      warned = line == "gap expired";
    }
  }
}

}  // namespace
}  // namespace pgrt::test
