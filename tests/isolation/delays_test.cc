// Whatever holds a subscriber back is reported everywhere, delays nobody else, and comes to an end.

#include <algorithm>

#include "isolation/isolation_stage.h"
#include "support/process.h"

namespace pgrt::test {
namespace {

struct DelayStage : IsolationStage {
  // The subscription, the device and its log must all come to give a cause with these words.
  void RequireDeviceReports(const Feed& feed, const std::string& words) {
    const auto names_it = [&](const Delay& delay) { return Contains(delay.cause, words); };
    std::string records;
    consumer->PollUntil("reports of \"" + words + "\"", [&] {
      for (const LogRecord& record : device->TakeLogs()) {
        if (record.level == LogLevel::kWarning) records += record.message + "\n";
      }
      const SubscriptionStatistics own = feed.subscription.statistics();
      return Contains(own.delay, words) && own.delayed_ms >= 1000 && Contains(records, words) &&
             std::ranges::any_of(device->statistics().delays, names_it);
    });
    CHECK(feed.subscription.statistics().state != "live");
  }

  // What `pgrt status` prints if it finds a problem, and otherwise nothing.
  std::string Complaints() const {
    Process status({CliPath(), "status", "--dsn=" + db.dsn()});
    return status.Wait() == 0 ? "" : status.output() + status.errors();
  }

  void RequireReported(const Feed& feed, const std::string& words) {
    RequireDeviceReports(feed, words);
    consumer->PollUntil("the status", [&] { return Contains(Complaints(), words); });
    RequireBystanderIsServed();
  }

  void RequireAllClear(const Feed& feed) {
    consumer->PollUntil("the reports to end", [&] {
      return feed.subscription.statistics().delay.empty() && device->statistics().delays.empty() &&
             Complaints().empty();
    });
  }
};

TEST_CASE_FIXTURE(DelayStage, "a lock under a policy is waited for, beyond every timeout" *
                                  doctest::test_suite("concurrent")) {
  db.Run("CREATE TABLE allowed AS SELECT 1 AS org; GRANT SELECT ON allowed TO tenant");
  Guard("org IN (TABLE allowed)");
  db.superuser().Run("ALTER ROLE service SET lock_timeout = 10");
  options.condition_timeout_ms = 800;
  Open();
  const Feeds users = SubscribeTenants(1, 2);
  Connection migration = db.Connect();
  migration.Run("BEGIN; ALTER TABLE allowed ALTER org SET NOT NULL");
  InsertNotes(1, 3);
  RequireReported(*users[0], "waits for a lock");
  CHECK(TotalChanges(users) == 0);
  // Asking again without a pause would have made twenty questions a second for each.
  CHECK(device->statistics().policy_queries <
        24 + users[0]->subscription.statistics().delayed_ms / 100);
  migration.Run("COMMIT");
  RequireNotes(users, 1, 3);
  RequireAllClear(*users[0]);
}

TEST_CASE_FIXTURE(DelayStage, "a policy that hangs is reported until it answers") {
  Guard("hang_at_gate()");
  options.condition_timeout_ms = 600'000;
  Open();
  const Feed& user = *SubscribeTenants(1, 1).front();
  ShutGate();
  InsertNotes(1, 1);
  RequireReported(user, "Postgres is judging changes of public.note");
  OpenGate();
  consumer->WaitForChanges(user, 1);
  RequireAllClear(user);
}

TEST_CASE_FIXTURE(DelayStage, "a changed policy that a lock hides is waited for, not guessed" *
                                  doctest::test_suite("concurrent")) {
  Guard("true");
  Open();
  Feed& user = *SubscribeTenants(1, 1).front();
  Must(user.subscription.Pause());
  consumer->PollUntil("the pause", [&] { return device->statistics().subscriptions_behind == 1; });
  RequireBystanderIsServed();
  db.Run("ALTER POLICY guard ON note USING (id > 1)");
  InsertNotes(1, 2);
  Connection migration = db.Connect();
  migration.Run("BEGIN; LOCK note");
  Must(user.subscription.Resume());
  RequireReported(user, "cannot check access to public.note: the table is locked");
  CHECK(user.Kinds() == Strings{"ready"});
  migration.Run("COMMIT");
  consumer->WaitForChanges(user, 1);
  CHECK(user.Kinds() == Strings{"ready", "gap schema", "events"});
  CHECK(OpsAndIds(user) == Strings{"insert 2"});
  RequireAllClear(user);
}

TEST_CASE_FIXTURE(DelayStage, "loads that wait for a lock are reported, and delay no other" *
                                  doctest::test_suite("concurrent")) {
  InsertNotes(1, 3);
  Open();
  // The device then knows the table, so it is the loads that meet the lock.
  consumer->Subscribe(R"({"table": "note"})");
  Connection migration = db.Connect();
  migration.Run("BEGIN; LOCK note");
  Feeds loads;
  for (int i = 0; i < 6; ++i)
    loads.push_back(&consumer->SubscribeAsync({.table = "note", .initial = true}));
  RequireReported(*loads.back(), "the initial load of public.note waits for a lock");
  CHECK(loads.back()->subscription.statistics().state == "starting");
  migration.Run("COMMIT");
  RequireNotes(loads, 1, 3, "initial");
  RequireAllClear(*loads.back());
}

TEST_CASE_FIXTURE(DelayStage, "a load whose lock outlasts initial_timeout_ms ends in an error") {
  options.initial_timeout_ms = 500;
  Open();
  consumer->Subscribe(R"({"table": "note"})");
  Connection migration = db.Connect();
  migration.Run("BEGIN; LOCK note");
  const Feed& load = consumer->SubscribeAsync({.table = "note", .initial = true});
  CHECK(consumer->WaitForError(load) ==
        Error{Code::kDeadlineExceeded, {"public.note", "initial_timeout_ms"}});
}

TEST_CASE_FIXTURE(DelayStage, "a subscription that waits to be accepted is reported") {
  Guard("true");
  Open();
  Connection migration = db.Connect();
  migration.Run("BEGIN; LOCK note");
  const Feed& user = consumer->SubscribeAsync(Tenant(1, 1));
  RequireReported(user, "locked");
  migration.Run("COMMIT");
  consumer->WaitFor(user, BatchKind::kReady);
  RequireAllClear(user);
}

TEST_CASE_FIXTURE(DelayStage, "a full queue is reported until it is polled" *
                                  doctest::test_suite("concurrent")) {
  options.read_chunk_size = 5;
  Open();
  Consumer idle(*device, {.max_queued_items = 5});
  Feed& feed = idle.Subscribe(R"({"table": "note"})");
  InsertNotes(1, 40);
  RequireReported(feed, "queue is full");
  idle.WaitForChanges(feed, 40);
  RequireNotes({&feed}, 1, 40);
  RequireAllClear(feed);
}

TEST_CASE_FIXTURE(DelayStage, "rejections are reported until a batch is acknowledged") {
  Open();
  Feed& feed = *SubscribeTenants(1, 1).front();
  feed.accept = [](const Batch&) { return false; };
  InsertNotes(1, 2);
  RequireReported(feed, "rejects batches");
  feed.accept = nullptr;
  RequireNotes({&feed}, 1, 2);
  RequireAllClear(feed);
}

TEST_CASE_FIXTURE(DelayStage, "an outage is reported, and the status finds the device silent" *
                                  doctest::test_suite("concurrent")) {
  options.maintain = false;
  Open();
  const Feeds users = SubscribeTenants(1, 1);
  const ReservedPort closed;
  proxy.Redirect(closed.number());
  proxy.Cut();
  InsertNotes(1, 2);
  RequireDeviceReports(*users[0], "cannot read the log");
  db.Run("UPDATE postg_realtime.active_devices SET last_activity_at = now() - interval '1 day'");
  CHECK(Contains(Complaints(), "'test' is silent"));
  proxy.Redirect(db.cluster().port());
  RequireNotes(users, 1, 2);
  RequireAllClear(*users[0]);
}

}  // namespace
}  // namespace pgrt::test
