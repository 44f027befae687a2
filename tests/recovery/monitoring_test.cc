#include <vector>

#include "recovery/fixtures.h"
#include "support/proxy.h"

namespace pgrt::test {
namespace {

std::string ProblemLines(const Database& db) {
  const DatabaseStatus status = Must(ReadStatus(db.device_options()));
  CHECK(JsonMembers(status.ToJson())["healthy"] == (status.problems.empty() ? "true" : "false"));
  return absl::StrJoin(status.problems, "\n");
}

TEST_CASE_FIXTURE(PingStage, "statistics count what is read, queued and delivered") {
  const Feed& all = consumer.Subscribe(R"({"table": "ping"})");
  consumer.Subscribe(R"({"table": "ping", "condition": {"id": 1}})");
  consumer.Poll();
  db.Insert(1, 10);
  WaitUntil("both batches", [&] {
    const Statistics now = device->statistics();
    return now.queued_batches == 2 && now.items_delivered == 11 && now.pages_read > 0 &&
           now.subscriptions_behind == 0;
  });
  const Statistics queued = device->statistics();
  CHECK(queued.connected);
  CHECK(queued.subscriptions == 2);
  CHECK(queued.events_read >= 10);
  CHECK(queued.queued_items == 11);
  CHECK(queued.queued_bytes >= 80);
  CHECK(queued.batches_delivered == 2);
  CHECK(JsonMembers(queued.ToJson())["items_delivered"] == "11");
  CHECK(JsonMembers(queued.ToJson()).size() == 27);

  consumer.WaitForChanges(all, 10);
  const Statistics drained = device->statistics();
  CHECK(drained.queued_batches + drained.queued_items + drained.queued_bytes == 0);
}

TEST_CASE("an outage shows as lag, a reconnect and a log record") {
  PingDatabase db;
  const ReservedPort closed;
  Proxy proxy(db.cluster().port());
  DeviceOptions options = db.device_options();
  options.dsn = db.DsnAt(proxy.port()) + " password=swordfish";
  auto device = Must(Device::Open(options));
  Consumer consumer(*device);
  const Feed& feed = consumer.Subscribe(R"({"table": "ping"})");
  device->TakeLogs();
  proxy.Redirect(closed.number());
  proxy.Cut();
  WaitUntil("lag",
            [&] { return !device->statistics().connected && device->statistics().lag_ms >= 300; });
  db.Insert(1);
  proxy.Redirect(db.cluster().port());
  consumer.WaitForChanges(feed, 1);
  WaitUntil("no lag",
            [&] { return device->statistics().connected && device->statistics().lag_ms < 300; });
  CHECK(device->statistics().reconnects >= 1);

  const std::vector<LogRecord> records = device->TakeLogs();
  REQUIRE_FALSE(records.empty());
  CHECK(records[0].level != LogLevel::kInfo);
  CHECK(JsonKeys(records[0].ToJson()) == Strings{"level", "message", "time"});
  CHECK(JsonUnquote(JsonMembers(records[0].ToJson())["message"]) == records[0].message);
  for (const LogRecord& record : records) CHECK_FALSE(Contains(record.message, "swordfish"));
  for (const LogRecord& record : device->TakeLogs())
    CHECK(record.time_micros >= records.back().time_micros);
}

TEST_CASE("the status shows devices, their lag, tables and the log") {
  PingDatabase db;
  Must(db.OpenDevice("away")->CreatePermanent({.table = "ping", .name = "hook"}));
  auto device = db.OpenDevice("here");
  Consumer consumer(*device);
  const Feed& feed = consumer.Subscribe(R"({"table": "ping"})");
  db.Insert(1);
  consumer.WaitForChanges(feed, 1);

  DatabaseStatus status;
  WaitUntil("one device to lag and the other not", [&] {
    status = Must(ReadStatus(db.device_options()));
    return status.devices.at(0).lag_ms > 50 && status.devices.at(1).lag_ms == 0;
  });
  Strings devices;
  for (const DatabaseStatus::DeviceRow& row : status.devices) {
    devices.push_back(absl::StrCat(row.id, " ", row.state, " ", row.temporary_subscriptions, " ",
                                   row.permanent_subscriptions));
  }
  CHECK(devices == Strings{"away stopped 0 1", "here active 1 0"});
  CHECK(status.problems == Strings{});
  CHECK(status.schema_version >= 1);
  CHECK(status.log_bytes > 0);
  REQUIRE(status.tables.size() == 1);
  CHECK(status.tables[0].table == "public.ping");
  CHECK(JsonKeys(status.ToJson()) == Strings{"devices", "healthy", "log_bytes", "maintained_ms_ago",
                                             "problems", "schema_version", "shared_subscriptions",
                                             "tables", "unserved_subscriptions"});
}

TEST_CASE("the status names each problem until it is mended") {
  PingDatabase db;
  CHECK(ProblemLines(db) == "");
  db.Run("ALTER TABLE ping DISABLE TRIGGER USER");
  CHECK(Contains(ProblemLines(db), "disabled"));
  db.Run("SELECT postg_realtime.make_subscribable('ping')");
  CHECK(ProblemLines(db) == "");

  db.Run("UPDATE postg_realtime.history SET maintained_at = now() - interval '13 hours'");
  CHECK(Contains(ProblemLines(db), "overdue"));
  Must(Maintain(db.device_options()));
  CHECK(ProblemLines(db) == "");

  Must(db.OpenDevice("away")->CreatePermanent({.table = "ping", .name = "hook"}));
  db.Insert(1);
  db.Run("UPDATE postg_realtime.config SET retention = '0'");
  CHECK(Contains(ProblemLines(db), "away"));
  Must(db.OpenDevice("away")->DeletePermanent("hook"));
  CHECK(ProblemLines(db) == "");

  Must(Uninstall(db.device_options()));
  CHECK(ReadStatus(db.device_options()).status() == Error{Code::kFailedPrecondition, {"install"}});
}

TEST_CASE_FIXTURE(PingStage, "a monitor reads the status, and nothing else") {
  db.CreateRole("watcher");
  consumer.Subscribe({.table = "ping", .name = "hook"});
  const DeviceOptions as_watcher{.dsn = db.dsn("watcher"), .install = false};
  CHECK(ReadStatus(as_watcher).status() == Error{Code::kPermissionDenied, {"grant_monitor"}});
  db.Run("SELECT postg_realtime.grant_monitor('watcher')");
  CHECK(Must(Install(db.device_options())) == Strings{});
  const DatabaseStatus status = Must(ReadStatus(as_watcher));
  CHECK(status.problems == Strings{});
  CHECK(status.devices.at(0).permanent_subscriptions == 1);

  CHECK(db.Column(R"(SELECT proname FROM pg_proc WHERE pronamespace = 'postg_realtime'::regnamespace
                       AND has_function_privilege('watcher', oid, 'EXECUTE')
                     UNION ALL
                     SELECT relname FROM pg_class
                     WHERE relnamespace = 'postg_realtime'::regnamespace AND relkind IN ('r', 'v')
                       AND has_any_column_privilege('watcher', oid, 'SELECT, INSERT, UPDATE'))") ==
        Strings{"status", "migrations"});
  CHECK(db.Connect("watcher").Try("TABLE postg_realtime.events").sql_state == "42501");
  CHECK(Device::Open(as_watcher).status() == Error{Code::kPermissionDenied});
  CHECK(Maintain(as_watcher) == Error{Code::kPermissionDenied});

  db.Run("REVOKE EXECUTE ON FUNCTION postg_realtime.status FROM watcher");
  CHECK(Contains(Must(ReadStatus(db.device_options())).problems.at(0), "grant_monitor"));
  db.Run("SELECT postg_realtime.revoke_role('watcher')");
  CHECK(Must(ReadStatus(db.device_options())).problems == Strings{});
  CHECK(ReadStatus(as_watcher).status() == Error{Code::kPermissionDenied});
}

}  // namespace
}  // namespace pgrt::test
