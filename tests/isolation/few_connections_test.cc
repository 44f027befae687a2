// A device whose role has a CONNECTION LIMIT or a statement_timeout.

#include "absl/strings/substitute.h"
#include "isolation/isolation_stage.h"

namespace pgrt::test {
namespace {

struct ScarcityStage : IsolationStage {
  void OpenWithConnections(int limit) {
    db.superuser().Run(absl::StrCat("ALTER ROLE service CONNECTION LIMIT ", limit));
    Open();
  }

  // Until the device has all the connections that it may, and has been refused another.
  void UseUpConnections(int limit) {
    Feeds loads;
    consumer->PollUntil("the device to use its connections", [&] {
      for (int i = 0; i < 4; ++i) {
        loads.push_back(&consumer->SubscribeAsync({.table = "ping", .initial = true}));
      }
      db.Insert(++pings);
      consumer->WaitForChanges(*bystander, static_cast<size_t>(pings));
      return db.Number("SELECT count(*) FROM pg_stat_activity WHERE usename = 'service'") >= limit;
    });
    AwaitReady(loads);
  }
};

TEST_CASE_FIXTURE(ScarcityStage, "with four connections, only the condition at fault ends" *
                                     doctest::test_suite("concurrent")) {
  std::string sql;
  Error error{Code::kOk};
  SUBCASE("it hangs") {
    sql = "CASE s.conditions_params[1] WHEN '1' THEN hang_at_gate() ELSE e.row_data ? 'id' END";
    error = {Code::kDeadlineExceeded, {"condition_timeout_ms"}};
  }
  SUBCASE("it raises") {
    sql = "1 / ((e.row_data->>'org')::int - s.conditions_params[1]::int) <= 1";
    error = {Code::kInvalidArgument, {"division by zero"}};
  }
  options.condition_timeout_ms = 700;
  OpenWithConnections(4);
  Feeds feeds;
  for (int n = 1; n <= 10; ++n) {
    feeds.push_back(&consumer->Subscribe(
        {.table = "note", .conditions_sql = sql, .conditions_params = {absl::StrCat(n)}}));
  }
  ShutGate();
  InsertNotes(1, 20);
  RequireBystanderIsServed();
  CHECK(consumer->WaitForError(*feeds.front()) == error);
  feeds.erase(feeds.begin());
  InsertNotes(21, 21);
  RequireNotes(feeds, 1, 21);
  CHECK(logins() < 20);
}

TEST_CASE_FIXTURE(ScarcityStage, "three connections suffice for every kind of work" *
                                     doctest::test_suite("concurrent")) {
  constexpr int kRows = 150;
  int limit = 3;
  SUBCASE("three") {}
  SUBCASE("four") { limit = 4; }
  Guard("org = current_setting('app.org')::int");
  InsertNotes(1, kRows);
  options.read_chunk_size = 20;
  OpenWithConnections(limit);

  Feeds small;
  for (int id = 1; id <= kRows; ++id) {
    small.push_back(&consumer->SubscribeAsync(
        {.table = "note", .condition = absl::Substitute(R"({"id": $0})", id), .initial = true}));
  }
  SubscriptionSpec guarded = Tenant(1, 1);
  guarded.initial = true;
  const Feeds large = {&consumer->SubscribeAsync(guarded),
                       &consumer->SubscribeAsync({.table = "note", .initial = true})};
  for (int id = 1; id <= kRows; ++id) {
    RequireNotes({small[static_cast<size_t>(id - 1)]}, id, id, "initial");
  }
  RequireNotes(large, 1, kRows, "initial");

  const Feeds users = SubscribeTenants(1, 3);
  Must(users[0]->subscription.Pause());
  InsertNotes(kRows + 1, 2 * kRows);
  RequireNotes({users[1], users[2]}, kRows + 1, 2 * kRows);
  Must(users[0]->subscription.Resume());
  RequireNotes(users, kRows + 1, 2 * kRows);
  CHECK(logins() < 25);

  UseUpConnections(limit);
  Must(device->CreatePermanent({.table = "note", .name = "hook"}));
  CHECK(Must(device->ListPermanent()).size() == 1);
  CHECK(device->DeletePermanent("hook") == absl::OkStatus());
  CHECK(device->Close() == absl::OkStatus());
  CHECK(db.Number("SELECT count(*) FROM postg_realtime.subscriptions") == 0);
}

TEST_CASE_FIXTURE(ScarcityStage,
                  "with four connections, a load that nobody polls leaves others one" *
                      doctest::test_suite("concurrent")) {
  InsertNotes(1, 100);
  options.read_chunk_size = 10;
  OpenWithConnections(4);
  Consumer first(*device, {.max_queued_items = 10});
  Consumer second(*device, {.max_queued_items = 10});
  const Feeds loads = {&first.Subscribe({.table = "note", .initial = true}),
                       &second.Subscribe({.table = "note", .initial = true})};
  WaitUntil("a load to stall", [&] { return device->statistics().queued_items >= 10; });
  RequireBystanderIsServed();
  WaitUntil("both loads", [&] {
    first.Poll();
    second.Poll();
    return TotalChanges(loads) == 200;
  });
  RequireNotes(loads, 1, 100, "initial");
}

TEST_CASE_FIXTURE(ScarcityStage, "the log's connection gets its place back from the pool" *
                                     doctest::test_suite("concurrent")) {
  OpenWithConnections(4);
  UseUpConnections(4);
  db.superuser().Run(R"(
    ALTER ROLE service CONNECTION LIMIT 3;
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'service')");
  const Feeds users = SubscribeTenants(1, 2);
  InsertNotes(1, 2);
  RequireNotes(users, 1, 2);
  RequireBystanderIsServed();
  const std::string since = db.Value("SELECT now()");
  db.WaitFor("SELECT last_activity_at > '" + since + "' FROM postg_realtime.active_devices");
}

TEST_CASE_FIXTURE(ScarcityStage, "the role's statement_timeout stops neither reading nor judging") {
  db.superuser().Run("ALTER ROLE service SET statement_timeout = 100");
  db.CreateSubscribable("noise", "id int");
  Guard("pg_sleep(0.12) IS NOT NULL");
  InsertNotes(1, 1);
  Open();
  SubscriptionSpec spec = Tenant(1, 1);
  spec.initial = true;
  const Feeds feeds = {&consumer->Subscribe(spec), &consumer->Subscribe(spec)};
  AwaitReady(feeds);
  Must(feeds[1]->subscription.Pause());
  db.Run(R"(INSERT INTO noise SELECT generate_series(1, 5000);
            INSERT INTO note VALUES (2, 1))");
  consumer->WaitForChanges(*feeds[0], 2);

  // The log is held until a read of it has run for longer than the role allows.
  Connection locker = db.Connect();
  locker.Run("BEGIN; LOCK postg_realtime.events; SELECT pg_current_xact_id()");
  db.Run("SELECT pg_current_xact_id()");
  Must(feeds[1]->subscription.Resume());
  db.superuser().WaitFor(R"(
    SELECT count(*) > 0 FROM pg_stat_activity
    WHERE query ~ 'open_recent_window' AND wait_event_type = 'Lock'
      AND query_start < now() - interval '150 ms')");
  locker.Run("COMMIT");
  consumer->WaitForChanges(*feeds[1], 2);
  for (const Feed* feed : feeds) CHECK(OpsAndIds(*feed) == Strings{"initial 1", "insert 2"});
}

}  // namespace
}  // namespace pgrt::test
