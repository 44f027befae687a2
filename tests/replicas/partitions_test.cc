#include <set>

#include "recovery/fixtures.h"
#include "replicas/fleet.h"

namespace pgrt::test {
namespace {

int FirstIdOf(const Fleet::Pod& pod) {
  return std::stoi(JsonMembers(pod.feed->changes.at(0).row).at("id"));
}

TEST_CASE("partitions give each row's changes to one replica, and all replicas a part") {
  PingDatabase db;
  Fleet fleet(db);
  const auto pods = fleet.StartEvenly(Work(6), 3);
  db.Insert(1, 300);
  db.Run("UPDATE ping SET id = id; DELETE FROM ping WHERE id > 100");
  CHECK(fleet.Take(800).size() == 800);
  CHECK(fleet.Differences(db, "TABLE ping") == Strings{});
  std::set<int64_t> held;
  for (const Fleet::Pod* pod : pods) {
    CHECK(pod->feed->replica.faults() == Strings{});
    CHECK(pod->feed->changes.size() > 200);
    for (const int64_t partition : pod->partitions()) held.insert(partition);
  }
  CHECK(held.size() == 6);
}

TEST_CASE("a handover waits for the batch that is being worked on") {
  PingDatabase db;
  Fleet fleet(db);
  Fleet::Pod& first = *fleet.StartEvenly(Work(2), 1).front();
  first.consumer.WaitFor(*first.feed, BatchKind::kReady);
  first.hangs = true;
  db.Insert(1, 20);
  const Batch in_hand = NextBatch(first.consumer.stream());
  REQUIRE(in_hand.size() == 20);
  db.Insert(21, 40);

  Fleet::Pod& second = fleet.Start(Work(2));
  fleet.PollUntil("the first to stop",
                  [&] { return first.feed->subscription.statistics().state == "behind"; });
  const std::string since = db.Value("SELECT clock_timestamp()");
  db.WaitFor("SELECT bool_and(renewed_at > '" + since + "') FROM postg_realtime.replicas");
  CHECK(Holdings(db) == "2 0");
  CHECK_FALSE(Must(first.consumer.stream().Next(0ms)).has_value());

  Must(first.consumer.stream().Ack(in_hand));
  first.hangs = false;
  CHECK(fleet.Take(20) == Pings(21, 40));
  CHECK_FALSE(second.feed->changes.empty());
}

TEST_CASE("a batch that stays unacknowledged is given up, and comes again") {
  PingDatabase db;
  Fleet fleet(db);
  fleet.options.lease_timeout_ms = 500;
  Fleet::Pod& first = *fleet.StartEvenly(Work(2), 1).front();
  first.consumer.WaitFor(*first.feed, BatchKind::kReady);
  db.Insert(1, 20);
  const Batch abandoned = NextBatch(first.consumer.stream());
  fleet.Start(Work(2));
  fleet.WaitForChanges(20);
  Must(first.consumer.stream().Ack(abandoned));
  CHECK(fleet.Take(20) == Sorted(Pings(1, 20)));
}

TEST_CASE("a change that crosses partitions keeps its place in each") {
  PingDatabase db;
  Fleet fleet(db);
  const auto pods = fleet.StartEvenly(Work(2), 2);
  db.Insert(1, 10);
  fleet.Take(10);
  const int slow = FirstIdOf(*pods[0]);
  const int quick = FirstIdOf(*pods[1]);
  std::string crossing;
  SUBCASE("a key change") {
    crossing = absl::StrCat("DELETE FROM ping WHERE id = ", quick, "; UPDATE ping SET id = ", quick,
                            " WHERE id = ", slow, "; UPDATE ping SET id = id WHERE id = ", quick);
  }
  SUBCASE("a truncation") {
    crossing = absl::StrCat("TRUNCATE ping; INSERT INTO ping VALUES (", quick, ")");
  }

  // One replica is still at work on the row's last change under its old key.
  pods[0]->hangs = true;
  db.Run(absl::StrCat("UPDATE ping SET id = id WHERE id = ", slow));
  const Batch in_hand = NextBatch(pods[0]->consumer.stream());
  db.Run(crossing);
  fleet.PollUntil("the other to say why it waits", [&] {
    return Contains(pods[1]->feed->subscription.statistics().delay, "key changes and truncations");
  });
  CHECK(fleet.changes.size() == 10);

  for (const Item item : in_hand) fleet.changes.push_back(Change::From(item));
  Must(pods[0]->consumer.stream().Ack(in_hand));
  pods[0]->hangs = false;
  fleet.PollUntil("the last change", [&] { return fleet.changes.size() >= 13; });
  fleet.PollUntil("equal shares", [&] { return Holdings(db) == "1 1"; });
  fleet.Take(0);
  CHECK(fleet.Differences(db, "TABLE ping") == Strings{});
}

TEST_CASE("changing every key at once takes a few handovers, not one for each row") {
  PingDatabase db;
  Fleet fleet(db);
  fleet.options.read_chunk_size = 500;
  fleet.StartEvenly(Work(4), 2);
  db.Insert(1, 3000);
  db.Run("UPDATE ping SET id = -id");
  CHECK(fleet.Take(6000).size() == 6000);
  CHECK(fleet.Differences(db, "TABLE ping") == Strings{});
  // A device numbers all its lease transactions, claims or not.
  CHECK(db.Number("SELECT max(claim) FROM postg_realtime.leases") < 1000);
}

TEST_CASE("replicas that come, go and reject under writers lose, repeat and reorder nothing" *
          doctest::test_suite("concurrent")) {
  Database db;
  CreateStock(db);
  Fleet fleet(db);
  fleet.options.read_chunk_size = 50;
  const auto start = [&] {
    Fleet::Pod& pod = fleet.Start(Work(5, "stock"));
    pod.feed->accept = [keep = pod.feed->accept, calls = 0](const Batch& batch) mutable {
      return (batch.kind() != BatchKind::kEvents || ++calls % 40 != 0) && keep(batch);
    };
    return &pod;
  };
  std::vector<Fleet::Pod*> pods = {start(), start()};
  bool key_changes = false;
  SUBCASE("with fixed keys") { key_changes = false; }
  SUBCASE("with key changes") { key_changes = true; }
  Writers writers(db.dsn(), {.key_changes = key_changes});
  for (size_t round = 0; round < 3; ++round) {
    pods.push_back(start());
    fleet.WaitForChanges(StockChanges(db) + 100);
    Must(pods[round]->device->Close());
    fleet.WaitForChanges(StockChanges(db) + 100);
  }
  writers.Stop();
  CHECK(fleet.Take(StockChanges(db)).size() == StockChanges(db));
  CHECK(fleet.Differences(db, "TABLE stock") == Strings{});
}

TEST_CASE("replicas divide rows alike while the table's key is replaced") {
  Database db;
  db.CreateSubscribable("parts", "id int PRIMARY KEY, code int NOT NULL");
  Fleet fleet(db);
  const auto pods = fleet.StartEvenly(Work(2, "parts"), 2);
  // One reads these rows before the key changes, and the other after.
  Must(pods[0]->feed->subscription.Pause());
  db.Run("INSERT INTO parts SELECT n, n * 7 FROM generate_series(1, 40) n");
  fleet.WaitForChanges(1);
  db.Run("ALTER TABLE parts DROP CONSTRAINT parts_pkey, ADD PRIMARY KEY (code)");
  pods[1]->consumer.WaitFor(*pods[1]->feed, BatchKind::kGap);
  Must(pods[0]->feed->subscription.Resume());
  CHECK(fleet.Take(40) == Sorted(db.Column("SELECT 'insert ' || to_json(parts) FROM parts")));
}

}  // namespace
}  // namespace pgrt::test
