#include "isolation/isolation_stage.h"

#include "absl/strings/substitute.h"

namespace pgrt::test {

IsolationStage::IsolationStage() : options(db.device_options()) {
  db.CreateRole("tenant");
  db.CreateRole("service", "IN ROLE tenant, " + db.owner());
  db.superuser().Run("ALTER ROLE service SET track_functions = 'pl'");
  db.CreateSubscribable("note", "id int PRIMARY KEY, org int, body text");
  db.Run(R"(
    CREATE FUNCTION pass_gate() RETURNS boolean LANGUAGE plpgsql
    AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN true; END';
    CREATE FUNCTION hang_at_gate() RETURNS boolean LANGUAGE plpgsql SET lock_timeout = 0
    AS 'BEGIN RETURN pass_gate(); END';
    CREATE FUNCTION last_call() RETURNS void LANGUAGE plpgsql AS 'BEGIN END';
    CREATE POLICY anything ON postg_realtime.subscriptions TO tenant USING (true);
    GRANT SELECT ON note TO tenant)");
  options.dsn = db.DsnAt(proxy.port(), "service");
  options.subscribable_roles = {"tenant"};
}

void IsolationStage::Open() {
  device = Must(Device::Open(options));
  bystander = &consumer.emplace(*device).Subscribe(R"({"table": "ping"})");
}

void IsolationStage::AwaitLockWait() {
  db.superuser().WaitFor(
      "SELECT count(*) > 0 FROM pg_stat_activity "
      "WHERE usename = 'service' AND wait_event_type = 'Lock'");
}

void IsolationStage::Guard(const std::string& policy) {
  db.Run(absl::Substitute(R"(
    ALTER TABLE note ENABLE ROW LEVEL SECURITY;
    CREATE POLICY guard ON note TO tenant USING ($0))",
                          policy));
}

SubscriptionSpec IsolationStage::Tenant(int org, int user) {
  return {.table = "note",
          .condition = absl::Substitute(R"({"org": $0})", org),
          .role = "tenant",
          .settings = {{"app.org", absl::StrCat(org)}, {"app.user", absl::StrCat(user)}}};
}

Feeds IsolationStage::SubscribeTenants(int org, int count) {
  Feeds feeds;
  for (int user = 1; user <= count; ++user) {
    feeds.push_back(&consumer->SubscribeAsync(Tenant(org, user)));
  }
  AwaitReady(feeds);
  return feeds;
}

void IsolationStage::AwaitReady(const Feeds& feeds) {
  for (const Feed* feed : feeds) consumer->WaitFor(*feed, BatchKind::kReady);
}

void IsolationStage::InsertNotes(int first, int last, int org) {
  db.Run(absl::Substitute("INSERT INTO note SELECT generate_series($0, $1), $2, 'hello'", first,
                          last, org));
}

void IsolationStage::RequireBystanderIsServed() {
  db.Insert(++pings);
  consumer->WaitForChanges(*bystander, static_cast<size_t>(pings));
  Feed& newcomer = consumer->SubscribeAsync({.table = "ping", .initial = true});
  consumer->WaitFor(newcomer, BatchKind::kReady);
  REQUIRE(std::ssize(newcomer.changes) == pings);
  newcomer.subscription = {};
}

void IsolationStage::RequireNotes(const Feeds& feeds, int first, int last, const std::string& op) {
  Strings expected;
  for (int id = first; id <= last; ++id) expected.push_back(absl::StrCat(op, " ", id));
  for (const Feed* feed : feeds) {
    consumer->WaitForChanges(*feed, expected.size());
    REQUIRE(OpsAndIds(*feed) == expected);
    REQUIRE(feed->Count(BatchKind::kGap) == 0);
    REQUIRE(feed->error() == absl::OkStatus());
  }
}

// A backend reports its counts as it ends, and the server takes reports in order.
void IsolationStage::CloseAndCount() {
  Must(device->Close());
  db.superuser().WaitFor("SELECT count(*) = 0 FROM pg_stat_activity WHERE usename = 'service'");
  db.Connect("service").Run("SELECT last_call()");
  WaitUntil("the server's statistics", [&] { return CallsOf("last_call") > 0; });
}

int64_t IsolationStage::CallsOf(const std::string& function) {
  return db.Number("SELECT coalesce(sum(calls), 0) FROM pg_stat_user_functions WHERE funcname = $1",
                   {function});
}

int64_t IsolationStage::LogRowsFetched() {
  return db.Number(R"(SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_user_tables
                      WHERE schemaname = 'postg_realtime' AND relname ~ '^events_')");
}

size_t TotalChanges(const Feeds& feeds) {
  size_t total = 0;
  for (const Feed* feed : feeds) total += feed->changes.size();
  return total;
}

}  // namespace pgrt::test
