#include "recovery/fixtures.h"
#include "replicas/fleet.h"
#include "support/proxy.h"

namespace pgrt::test {
namespace {

TEST_CASE("a replica that is cut off hands out nothing past its lease, and stores nothing after") {
  PingDatabase db;
  Proxy proxy(db.cluster().port());
  Fleet fleet(db);
  fleet.options.dsn = db.DsnAt(proxy.port());
  fleet.options.lease_timeout_ms = 1000;
  Fleet::Pod& cut_off = *fleet.StartEvenly(Work(1), 1).front();
  cut_off.consumer.WaitFor(*cut_off.feed, BatchKind::kReady);
  cut_off.hangs = true;
  db.Insert(1);
  const Batch in_hand = NextBatch(cut_off.consumer.stream());
  db.Insert(2);
  WaitUntil("a queued batch", [&] { return cut_off.device->statistics().queued_batches > 0; });
  proxy.Stall();

  fleet.options.dsn = db.dsn();
  fleet.options.lease_timeout_ms = kEndlessLeaseMs;
  Fleet::Pod& successor = fleet.Start(Work());
  successor.hangs = true;
  WaitUntil("the takeover", [&] { return !successor.partitions().empty(); });
  CHECK_FALSE(Must(cut_off.consumer.stream().Next(0ms)).has_value());

  // If this counted, the first row would never be delivered again.
  Must(cut_off.consumer.stream().Ack(in_hand));
  proxy.Flow();
  WaitUntil("it to stand by",
            [&] { return cut_off.feed->subscription.statistics().state == "standby"; });
  Must(cut_off.device->Close());
  CHECK(db.Value(R"(
      SELECT bool_or(pg_visible_in_snapshot(xid, seen))
      FROM postg_realtime.leases, postg_realtime.events WHERE op = 'I')") == "f");
  successor.hangs = false;
  CHECK(fleet.Take(2) == Pings(1, 2));
}

TEST_CASE("a claim whose answer is lost strands no partition") {
  PingDatabase db;
  Proxy proxy(db.cluster().port());
  Fleet fleet(db);
  fleet.options.dsn = db.DsnAt(proxy.port());
  proxy.LoseAnswerTo("claim_partitions($1");
  fleet.Start(Work(3));
  db.Insert(1, 9);
  CHECK(fleet.Take(9) == Pings(1, 9));
  CHECK(proxy.answers_lost() == 1);
}

TEST_CASE("a restart of the server changes nothing for replicas, and a crash gives each a gap" *
          doctest::test_suite("concurrent")) {
  const std::unique_ptr<Cluster> cluster = Cluster::Private();
  PingDatabase db({.cluster = cluster.get()});
  const auto restart = [&](Shutdown how) {
    cluster->Stop(how);
    cluster->Start();
    db.Reconnect();
  };
  Fleet fleet(db);
  const auto pods = fleet.StartEvenly(Work(4), 2);
  db.Insert(1, 20);
  CHECK(fleet.Take(20) == Sorted(Pings(1, 20)));
  restart(Shutdown::kClean);
  db.Insert(21, 40);
  CHECK(fleet.Take(20) == Pings(21, 40));

  Must(pods[0]->feed->subscription.Pause());
  db.Insert(41, 60);
  restart(Shutdown::kImmediate);
  Must(pods[0]->feed->subscription.Resume());
  db.Insert(61, 80);
  fleet.PollUntil("every row", [&] {
    Replica copy;
    for (const Change& change : fleet.changes) copy.Apply(change);
    return copy.rows() == db.JsonRows("TABLE ping");
  });
  for (const Fleet::Pod* pod : pods) {
    CHECK(pod->feed->Kinds() == Strings{"ready", "events", "gap rewound", "events"});
  }
}

TEST_CASE("a restored shared subscription has no replicas, and goes on after a gap") {
  PingDatabase db;
  Fleet before(db);
  before.StartEvenly(Work(2), 2);
  const std::string dump = NewScratchFolder() / "dump";
  RunCommand({PostgresProgram("pg_dump"), "--format=custom", "--file", dump, db.dsn("postgres")});
  Database copy({.install = false});
  RunCommand(
      {PostgresProgram("pg_restore"), "--exit-on-error", "--dbname", copy.dsn("postgres"), dump});

  Fleet fleet(copy);
  const Fleet::Pod& pod = *fleet.StartEvenly(Work(2), 1).front();
  copy.Run("INSERT INTO ping VALUES (1), (2)");
  CHECK(fleet.Take(2) == Pings(1, 2));
  CHECK(pod.feed->Kinds() == Strings{"ready", "gap rewound", "events"});
}

TEST_CASE("replicas deliver what was written before their table was dropped") {
  PingDatabase db;
  Fleet fleet(db);
  const auto pods = fleet.StartEvenly(Work(2), 2);
  db.Insert(1, 9);
  db.Run("DROP TABLE ping");
  WaitUntil("both to end", [&] {
    return pods[0]->device->statistics().errors + pods[1]->device->statistics().errors == 2;
  });
  CHECK(fleet.Take(9) == Pings(1, 9));
  fleet.PollUntil("both to leave", [&] { return Holdings(db).empty(); });
}

}  // namespace
}  // namespace pgrt::test
