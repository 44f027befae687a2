#include "support/ping.h"
#include "support/pooler.h"

namespace pgrt::test {
namespace {

constexpr char kBellIsArmed[] = "SELECT pg_sequence_last_value('postg_realtime.bell') > 3";
constexpr char kArmBell[] =
    "SELECT armed_by IS NOT NULL FROM postg_realtime.arm_bell("
    "coalesce(pg_sequence_last_value('postg_realtime.event_ids'), 0))";

// Counts the commits that ring the bell.
class BellListener {
 public:
  explicit BellListener(const Database& db) : connection_(db.Connect()) {
    connection_.Run("LISTEN postg_realtime; LISTEN fence");
  }

  // Since the last call. Notifications arrive in the order of their commits.
  int TakeRings() {
    connection_.Run("NOTIFY fence");
    int rings = 0;
    while (PGnotify* const notification = PQnotifies(connection_.get())) {
      rings += std::string_view(notification->relname) == "fence" ? 0 : 1;
      PQfreemem(notification);
    }
    return rings;
  }

 private:
  Connection connection_;
};

TEST_CASE("a write after a quiet spell wakes the device, for feeds and for live queries" *
          doctest::test_suite("concurrent")) {
  PingDatabase db;
  DeviceOptions options = db.device_options();
  options.poll_interval_ms = 60'000;
  const auto device = Must(Device::Open(options));
  Consumer consumer(*device);
  Feed& feed = consumer.Subscribe({.table = "ping"});
  const Feed& query = consumer.Subscribe(R"({"table": "ping", "live": true})");
  size_t written = 0;
  const auto write_until_woken = [&] {
    // A poll can be the first to see a write, but not every time.
    const int64_t before = device->statistics().wakeups;
    while (device->statistics().wakeups == before) {
      REQUIRE(written < 100);
      db.WaitFor(kBellIsArmed);
      db.Insert(static_cast<int>(++written));
      consumer.WaitForChanges(feed, written);
      consumer.WaitForChanges(query, written);
    }
  };
  write_until_woken();
  db.Run(R"(SELECT pg_terminate_backend(pid) FROM pg_stat_activity
            WHERE datname = current_database() AND pid <> pg_backend_pid())");
  write_until_woken();
  CHECK(consumer.Take(feed) == Pings(1, static_cast<int>(written)));
}

TEST_CASE("writers notify only while the bell is armed, and write to the current log table") {
  PingDatabase db;
  BellListener listener(db);
  db.Insert(1);
  CHECK(listener.TakeRings() == 0);

  REQUIRE(db.Value(kArmBell) == "t");
  db.Run(R"(UPDATE postg_realtime.config SET rotation = '0';
            SELECT postg_realtime.maintain_events_table())");
  db.Insert(2, 500);
  REQUIRE(db.Value(kArmBell) == "t");
  db.Run("TRUNCATE ping");
  CHECK(listener.TakeRings() == 2);

  db.Run("SELECT postg_realtime.disarm_bell()");
  db.Insert(1);
  CHECK(listener.TakeRings() == 0);
  CHECK(db.Number("SELECT count(*) FROM postg_realtime.events_1") == 501);
}

TEST_CASE("the bell is not armed while the log is written, or where the operator forbids it") {
  PingDatabase db;
  db.Insert(1);
  CHECK(db.Value("SELECT armed_by FROM postg_realtime.arm_bell(0)") == "NULL");
  db.Run("UPDATE postg_realtime.config SET wake_devices = false");
  CHECK(db.Value(kArmBell) == "f");
  CHECK(db.Value(kBellIsArmed) == "f");
}

TEST_CASE("the first write leaves the bell armed only for a moment, even if no device answers") {
  PingDatabase db;
  REQUIRE(db.Value(kArmBell) == "t");
  db.Insert(1);
  CHECK(db.Number("SELECT pg_sequence_last_value('postg_realtime.bell') - "
                  "postg_realtime.clock_ms()") <= 200);
}

TEST_CASE("a bell that a dead device left armed is disarmed by a writer once its time is up") {
  PingDatabase db;
  BellListener listener(db);
  // The second is what a clock that was set back leaves.
  for (const int offset_ms : {-1, 3'600'000}) {
    db.Run(absl::StrCat("SELECT setval('postg_realtime.bell', postg_realtime.clock_ms() + ",
                        offset_ms, ")"));
    db.Insert(offset_ms);
    CHECK(listener.TakeRings() == 0);
    CHECK(db.Value(kBellIsArmed) == "f");
  }
}

TEST_CASE_FIXTURE(PingStage,
                  "a device disarms the bell for a write that is under way, and on closing") {
  db.CreateSubscribable("unwatched", "id int");
  consumer.Subscribe({.table = "ping"});
  db.WaitFor(kBellIsArmed);
  // It ends only once it finds the bell disarmed.
  db.Run(R"(SET statement_timeout = '60s';
            DO $$ BEGIN
              WHILE pg_sequence_last_value('postg_realtime.bell') > 3 LOOP
                INSERT INTO unwatched VALUES (1);
              END LOOP;
            END $$)");
  db.WaitFor(kBellIsArmed);
  Must(device->Close());
  CHECK(db.Value(kBellIsArmed) == "f");
}

TEST_CASE_FIXTURE(PingStage, "a write from before the bell was armed arrives when it commits") {
  Feed& feed = consumer.Subscribe({.table = "ping"});
  Connection writer = db.Connect();
  writer.Run("SELECT postg_realtime.disarm_bell(); BEGIN; INSERT INTO ping VALUES (1)");
  db.WaitFor(kBellIsArmed);
  writer.Run("COMMIT");
  CHECK(consumer.Take(feed, 1) == Pings(1, 1));
}

TEST_CASE("where transactions can be prepared, no writer notifies") {
  const auto cluster = Cluster::Private("max_prepared_transactions = 1");
  PingDatabase db({.cluster = cluster.get()});
  const auto device = db.OpenDevice();
  Consumer consumer(*device);
  Feed& feed = consumer.Subscribe({.table = "ping"});
  CHECK(db.Value(kArmBell) == "f");
  // As it would be after a restart that allowed them.
  db.Run("SELECT setval('postg_realtime.bell', postg_realtime.clock_ms() + 10000)");
  db.Run("BEGIN; INSERT INTO ping VALUES (1); PREPARE TRANSACTION 'first'");
  db.Run("COMMIT PREPARED 'first'");
  CHECK(consumer.Take(feed, 1) == Pings(1, 1));
}

TEST_CASE("behind a pooler a device polls, and leaves the bell alone") {
  PingDatabase db;
  const Pooler pooler(db);
  BellListener listener(db);
  const auto device = Must(Device::Open(db.DeviceOptionsAt(pooler.port())));
  Consumer consumer(*device);
  Feed& feed = consumer.Subscribe({.table = "ping"});
  // Two heartbeats are far longer than a direct device takes to arm it.
  for (int beat = 0; beat < 2; ++beat) {
    db.WaitFor(absl::StrCat("SELECT last_activity_at > '", db.Value("SELECT clock_timestamp()"),
                            "' FROM postg_realtime.active_devices"));
  }
  db.Insert(1);
  CHECK(consumer.Take(feed, 1) == Pings(1, 1));
  CHECK(listener.TakeRings() == 0);
}

}  // namespace
}  // namespace pgrt::test
