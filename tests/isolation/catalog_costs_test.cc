// Noticing what has changed in the catalogs, with very much to look at.

#include "absl/strings/substitute.h"
#include "isolation/isolation_stage.h"

namespace pgrt::test {
namespace {

// Until the device has sent so many more heartbeats.
void AwaitHeartbeats(Database& db, int count) {
  for (int beat = 0; beat < count; ++beat) {
    db.WaitFor("SELECT last_activity_at > '" + db.Value("SELECT now()") +
               "' FROM postg_realtime.active_devices");
  }
}

TEST_CASE_FIXTURE(IsolationStage, "a retyped column is described once, for any number of lists") {
  constexpr int kBits = 8;
  for (int bit = 0; bit < kBits; ++bit) db.Run(absl::StrCat("ALTER TABLE note ADD c", bit, " int"));
  Open();
  Feeds feeds;
  for (int number = 0; number < 1 << kBits; ++number) {
    SubscriptionSpec spec{.table = "note", .columns = {"org"}};
    for (int bit = 0; bit < kBits; ++bit) {
      if ((number >> bit & 1) != 0) spec.columns.push_back(absl::StrCat("c", bit));
    }
    feeds.push_back(&consumer->SubscribeAsync(spec));
  }
  AwaitReady(feeds);
  db.Run("ALTER TABLE note ALTER org TYPE bigint");
  consumer->WaitFor(*feeds.front(), BatchKind::kGap);
  InsertNotes(1, 1);
  for (const Feed* feed : feeds) {
    consumer->WaitForChanges(*feed, 1);
    REQUIRE(feed->Kinds() == Strings{"ready", "gap schema", "events"});
  }
  CloseAndCount();
  CHECK(CallsOf("describe_table") >= 3);
  CHECK(CallsOf("describe_table") < 12);
}

TEST_CASE_FIXTURE(IsolationStage, "idle tables are checked together, and not described again") {
  constexpr int kTables = 30;
  db.Run(absl::Substitute(R"(DO 'BEGIN
    FOR n IN 1..$0 LOOP
      EXECUTE format(''CREATE TABLE idle_%s (id int PRIMARY KEY)'', n);
      PERFORM postg_realtime.make_subscribable((''idle_'' || n)::regclass);
    END LOOP; END')",
                          kTables));
  Open();
  Feeds feeds;
  for (int n = 1; n <= kTables; ++n) {
    feeds.push_back(&consumer->SubscribeAsync({.table = absl::StrCat("idle_", n)}));
  }
  AwaitReady(feeds);
  AwaitHeartbeats(db, 12);
  CloseAndCount();
  CHECK(CallsOf("describe_table") == kTables + 1);
  // Subscribing makes a few calls too.
  CHECK(CallsOf("access_digests") < CallsOf("heartbeat") + 10);
}

TEST_CASE_FIXTURE(IsolationStage, "a new role makes nobody's access be described again") {
  constexpr int kRoles = 30;
  for (int n = 1; n <= kRoles; ++n) {
    db.CreateRole(absl::StrCat("tenant_", n), "IN ROLE tenant ROLE service");
  }
  Guard("org = 1");
  Open();
  Feeds feeds;
  for (int n = 1; n <= kRoles; ++n) {
    feeds.push_back(
        &consumer->SubscribeAsync({.table = "note", .role = absl::StrCat("tenant_", n)}));
  }
  AwaitReady(feeds);
  db.CreateRole("newcomer");
  // A change that is read a heartbeat later has to wait for a new look at the roles.
  AwaitHeartbeats(db, 3);
  InsertNotes(1, 1);
  RequireNotes(feeds, 1, 1);
  RequireBystanderIsServed();
  CloseAndCount();
  CHECK(CallsOf("describe_table") == kRoles + 1);
}

}  // namespace
}  // namespace pgrt::test
