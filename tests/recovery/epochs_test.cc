#include <algorithm>
#include <map>
#include <vector>

#include "recovery/fixtures.h"
#include "support/proxy.h"

namespace pgrt::test {
namespace {

// A fixture: `stock` on a server of its own.
struct PrivateStock {
  PrivateStock() { CreateStock(db); }

  void Restart(Shutdown how) {
    cluster->Stop(how);
    cluster->Start();
    db.Reconnect();
  }

  std::unique_ptr<Cluster> cluster = Cluster::Private();
  Database db{{.cluster = cluster.get()}};
};

constexpr const char* kInsertLastRow = "INSERT INTO stock VALUES (5000)";

void WaitForLastRow(Consumer& consumer, const Feed& feed) {
  consumer.PollUntil("the last change", [&] {
    return !feed.changes.empty() && feed.changes.back().key == R"({"id":5000})";
  });
}

// Returns the file.
std::string DumpDatabase(const Database& db) {
  std::string dump = NewScratchFolder() / "dump";
  RunCommand({PostgresProgram("pg_dump"), "--format=custom", "--file", dump, db.dsn("postgres")});
  return dump;
}

void RestoreDatabase(const std::string& dump, const Cluster& cluster) {
  RunCommand({PostgresProgram("pg_restore"), "--create", "--exit-on-error", "--dbname",
              cluster.dsn(), dump});
}

TEST_CASE_FIXTURE(PrivateStock, "a clean server restart gives no gap and loses nothing" *
                                    doctest::test_suite("concurrent")) {
  auto device = db.OpenDevice();
  Consumer consumer(*device);
  const Feed& feed = consumer.Subscribe(R"({"table": "stock"})");
  const std::string position = SettledPosition(consumer, feed);
  Writers writers(db.dsn(), {.survive_outages = true});
  for (int round = 0; round < 2; ++round) {
    consumer.WaitForChanges(feed, StockChanges(db) + 30);
    Restart(Shutdown::kClean);
  }
  consumer.WaitForChanges(feed, StockChanges(db) + 30);
  writers.Stop();
  CHECK(CompareStock(db, consumer, feed) == Strings{});
  CHECK(feed.changes.size() == StockChanges(db));
  CHECK(CompareStock(db, consumer, consumer.Subscribe({.table = "stock", .after = position})) ==
        Strings{});
}

TEST_CASE_FIXTURE(PrivateStock,
                  "a crash gives everyone a gap, and permanent subscriptions all that survived" *
                      doctest::test_suite("concurrent")) {
  auto device = db.OpenDevice();
  Consumer consumer(*device);
  const Feed& temporary = consumer.Subscribe({.table = "stock"});
  const Feed& permanent = consumer.Subscribe({.table = "stock", .name = "live"});
  Feed& paused = consumer.Subscribe({.table = "stock", .name = "paused"});
  Must(device->CreatePermanent({.table = "stock", .name = "unattached"}));
  const std::string position = SettledPosition(consumer, temporary);
  Must(paused.subscription.Pause());

  // Their last commits before the crash are delivered, but are not yet on disk.
  Writers writers(db.dsn() + " options='-c synchronous_commit=off'", {.survive_outages = true});
  consumer.WaitForChanges(temporary, 150);
  Restart(Shutdown::kImmediate);
  consumer.WaitFor(temporary, BatchKind::kGap);
  const Feed& refetched = consumer.Subscribe({.table = "stock", .initial = true});
  PollWhileWriting(consumer, writers, 50);
  writers.Stop();
  db.Run(kInsertLastRow);

  CHECK(CompareStock(db, consumer, refetched) == Strings{});
  CHECK(temporary.Kinds() == Strings{"ready", "events", "gap rewound", "events"});
  CHECK(temporary.changes.back().key == R"({"id":5000})");
  Must(paused.subscription.Resume());
  const Feed& unattached = consumer.Subscribe({.table = "stock", .name = "unattached"});
  for (const Feed* feed : std::vector<const Feed*>{&permanent, &paused, &unattached}) {
    CAPTURE(feed->subscription.id());
    WaitForLastRow(consumer, *feed);
    CHECK(feed->Count(BatchKind::kGap) == 1);
    CHECK(MissedStockChanges(db, *feed) == Strings{});
  }
  const Feed& resumed = consumer.Subscribe({.table = "stock", .after = position});
  consumer.WaitFor(resumed, BatchKind::kGap);
  CHECK(resumed.batches[0].kind() == BatchKind::kReady);
  CHECK(resumed.untaken.front() == "gap rewound");
}

TEST_CASE_FIXTURE(PrivateStock,
                  "a standby is refused; once promoted, its reused ids hide nothing") {
  Proxy proxy(cluster->port());
  DeviceOptions options = db.DeviceOptionsAt(proxy.port());
  auto device = Must(Device::Open(options));
  Connection writer(options.dsn);
  Consumer consumer(*device);
  const Feed& temporary = consumer.Subscribe({.table = "stock"});
  const Feed& permanent = consumer.Subscribe({.table = "stock", .name = "copy"});
  Writers writers(options.dsn, {.survive_outages = true});
  PollWhileWriting(consumer, writers, 30);
  const std::unique_ptr<Cluster> standby = Cluster::StandbyOf(*cluster);
  CHECK(Device::Open({.dsn = db.DsnAt(standby->port())}).status() ==
        Error{Code::kFailedPrecondition, {"standby", "primary"}});
  PollWhileWriting(consumer, writers, 40);
  const Feed& younger = consumer.Subscribe({.table = "stock"});
  const std::string position = SettledPosition(consumer, temporary);

  // The device meets the standby before its promotion, and new commits then take the lost xids.
  proxy.Redirect(standby->port());
  writers.Stop();
  const int connections = proxy.connections_accepted();
  cluster->Stop(Shutdown::kImmediate);
  WaitUntil("attempts to reconnect",
            [&] { return proxy.connections_accepted() > connections + 1; });
  proxy.Stall();
  standby->Promote();
  Writers successors(db.DsnAt(standby->port()), {.seed = 2});
  successors.WaitForCommits(200);
  proxy.Flow();
  writer.Reconnect();
  consumer.WaitFor(temporary, BatchKind::kGap);
  const Feed& refetched = consumer.Subscribe({.table = "stock", .initial = true});
  PollWhileWriting(consumer, successors, 30);
  successors.Stop();
  writer.Run(kInsertLastRow);

  CHECK(CompareStock(writer, consumer, refetched) == Strings{});
  for (const Feed* feed : {&temporary, &permanent, &younger}) {
    WaitForLastRow(consumer, *feed);
    CHECK(std::count(feed->untaken.begin(), feed->untaken.end(), "gap rewound") == 1);
  }
  CHECK(MissedStockChanges(writer, permanent) == Strings{});
  std::map<std::string, std::string> row_by_id;
  for (const Change& change : permanent.changes) {
    REQUIRE(row_by_id.emplace(change.id, change.row).first->second == change.row);
  }
  const Feed& resumed = consumer.Subscribe({.table = "stock", .after = position});
  consumer.WaitFor(resumed, BatchKind::kGap);
  CHECK(resumed.untaken.front() == "gap rewound");
}

TEST_CASE("after a restore into a younger cluster, the old log and its positions are void") {
  const std::unique_ptr<Cluster> old_cluster = Cluster::Private();
  PingDatabase db({.cluster = old_cluster.get()});
  // More transactions than restoring the schema takes.
  db.Run("DO $$BEGIN FOR i IN 1..3000 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END$$");
  const SubscriptionSpec hook = {.table = "ping", .name = "hook"};
  auto device = db.OpenDevice();
  Must(device->CreatePermanent(hook));
  std::string position;
  {
    Consumer consumer(*device);
    const Feed& feed = consumer.Subscribe({.table = "ping"});
    db.Run(
        "DO $$BEGIN FOR id IN 1..300 LOOP INSERT INTO ping VALUES (id); COMMIT; END LOOP; END$$");
    position = SettledPosition(consumer, feed);
  }
  Must(device->Close());
  const std::string last_xid = db.Value("SELECT pg_current_xact_id()");
  const std::string dump = DumpDatabase(db);

  const std::unique_ptr<Cluster> young = Cluster::Unrelated();
  Connection(young->dsn()).Run("CREATE ROLE " + db.owner() + " LOGIN");
  RestoreDatabase(dump, *young);
  DeviceOptions options = db.DeviceOptionsAt(young->port());
  Connection restored(options.dsn);
  REQUIRE(restored.Value("SELECT pg_current_xact_id() < $1", {last_xid}) == "t");
  restored.Run("INSERT INTO ping VALUES (-1)");

  device = Must(Device::Open(options));
  Consumer consumer(*device);
  CHECK(consumer.Refusal({.table = "ping", .after = position}) == Error{Code::kFailedPrecondition});
  Feed& fresh = consumer.Subscribe({.table = "ping"});
  Feed& permanent = consumer.Subscribe(hook);
  restored.Run("DO $$BEGIN WHILE pg_current_xact_id() <= '" + last_xid +
               "' LOOP COMMIT; END LOOP; END$$");
  restored.Run("INSERT INTO ping VALUES (301)");
  CHECK(consumer.Take(fresh, 1) == Pings(301, 301));
  CHECK(consumer.Take(permanent, 2) == Strings{"gap rewound", R"(insert {"id":301})"});
}

TEST_CASE("a running device that finds a copy of its database gives a gap and goes on") {
  const std::unique_ptr<Cluster> cluster = Cluster::Private();
  PingDatabase db({.cluster = cluster.get()});
  Proxy proxy(cluster->port());
  auto device = Must(Device::Open(db.DeviceOptionsAt(proxy.port())));
  Consumer consumer(*device);
  Feed& temporary = consumer.Subscribe({.table = "ping"});
  Feed& permanent = consumer.Subscribe({.table = "ping", .name = "hook"});
  const std::string dump = DumpDatabase(db);
  db.Insert(1);
  consumer.WaitForChanges(temporary, 1);
  consumer.WaitForChanges(permanent, 1);

  proxy.Stall();
  Connection(cluster->dsn()).Run("DROP DATABASE " + db.name() + " WITH (FORCE)");
  RestoreDatabase(dump, *cluster);
  proxy.Cut();
  proxy.Flow();
  db.Reconnect();
  for (const Feed* feed : {&temporary, &permanent}) consumer.WaitFor(*feed, BatchKind::kGap);
  db.Insert(2);
  const Strings expected = {R"(insert {"id":1})", "gap rewound", R"(insert {"id":2})"};
  CHECK(consumer.Take(temporary, 3) == expected);
  CHECK(consumer.Take(permanent, 3) == expected);
}

}  // namespace
}  // namespace pgrt::test
