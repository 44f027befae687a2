#include <set>

#include "support/ping.h"
#include "support/writers.h"

namespace pgrt::test {
namespace {

// Returns the transaction's id.
uint64_t WriteIn(Connection& db, const std::string& statement) {
  return static_cast<uint64_t>(db.Number(statement + "; SELECT pg_current_xact_id()"));
}

bool IsAnswered(const Feed& feed, uint64_t request) {
  return std::any_of(feed.batches.rbegin(), feed.batches.rend(),
                     [&](const Batch& batch) { return batch.request() >= request; });
}

// Reads batch by batch, so that the feed has nothing beyond the answer. Returns its position.
std::string AwaitAnswer(Consumer& consumer, Feed& feed, uint64_t request) {
  while (true) {
    const Batch batch = NextBatch(consumer.stream());
    REQUIRE(batch.tag() == feed.subscription.tag());
    feed.Receive(batch);
    REQUIRE_FALSE(feed.ended());
    Must(consumer.stream().Ack(batch));
    if (batch.request() >= request) return batch.position();
  }
}

std::string AwaitMark(Consumer& consumer, Feed& feed) {
  return AwaitAnswer(consumer, feed, Must(feed.subscription.Mark()));
}

SubscriptionSpec FeedOrLiveQuery(const std::string& table, const std::string& condition = {}) {
  SubscriptionSpec spec{.table = table, .condition = condition, .initial = true};
  SUBCASE("a feed") {}
  SUBCASE("a live query") { spec.live = true; }
  return spec;
}

TEST_CASE_FIXTURE(PingStage, "a requested mark follows what has committed, matched or not") {
  db.Insert(1);
  Feed& feed = consumer.SubscribeAsync(FeedOrLiveQuery("ping", R"({"id": {"_lt": 10}})"));
  const std::string first = AwaitMark(consumer, feed);
  CHECK(feed.Kinds() == Strings{"events", "ready", "mark"});
  CHECK(JsonMembers(feed.batches.back().ToJson())["request"] == "1");

  Connection slow = db.Connect();
  const uint64_t open = WriteIn(slow, "BEGIN; INSERT INTO ping VALUES (3)");
  const uint64_t matched = WriteIn(db, "INSERT INTO ping VALUES (2)");
  const std::string second = AwaitMark(consumer, feed);
  CHECK(feed.changes.size() == 2);
  CHECK_FALSE(Must(PositionIncludes(first, matched)));
  CHECK(Must(PositionIncludes(second, matched)));
  CHECK_FALSE(Must(PositionIncludes(second, open)));

  const uint64_t unmatched = WriteIn(db, "INSERT INTO ping VALUES (10)");
  CHECK(Must(PositionIncludes(AwaitMark(consumer, feed), unmatched)));
  CHECK(feed.changes.size() == 2);
  slow.Run("COMMIT");
  CHECK(Must(PositionIncludes(AwaitMark(consumer, feed), open)));
  CHECK(feed.changes.size() == 3);
  consumer.Settle();
  CHECK(feed.Count(BatchKind::kMark) == 4);
}

TEST_CASE_FIXTURE(PingStage,
                  "a requested mark waits out a pause, and comes again after a rejection") {
  Feed& feed = consumer.Subscribe(FeedOrLiveQuery("ping"));
  AwaitMark(consumer, feed);
  Must(feed.subscription.Pause());
  db.Insert(1);
  uint64_t request = 0;
  for (int call = 0; call < 100; ++call) request = Must(feed.subscription.Mark());
  consumer.Settle();
  CHECK(feed.Count(BatchKind::kMark) == 1);

  Must(feed.subscription.Resume());
  const Batch rejected = NextBatch(consumer.stream());
  REQUIRE(rejected.kind() == BatchKind::kEvents);
  while (NextBatch(consumer.stream()).request() < request) {
  }
  Must(consumer.stream().Reject(rejected));
  AwaitAnswer(consumer, feed, request);
  CHECK(feed.changes.size() == 1);
}

TEST_CASE("a requested mark waits for a policy, and for room in the queue") {
  PingDatabase db;
  db.CreateRole("viewer");
  db.superuser().Run("GRANT viewer TO " + db.owner());
  db.Run(R"(CREATE TABLE gate AS SELECT 0 AS least; GRANT SELECT ON ping, gate TO viewer;
            ALTER TABLE ping ENABLE ROW LEVEL SECURITY;
            CREATE POLICY gated ON ping USING (id >= (SELECT g.least FROM gate g));
            SELECT postg_realtime.grant_subscriber('viewer');
            CREATE POLICY anything ON postg_realtime.subscriptions TO viewer USING (true))");
  const auto device = db.OpenDeviceWithPagesOf(10);
  Consumer consumer(*device, {.max_queued_items = 10});
  Feed& feed = consumer.Subscribe({.table = "ping", .role = "viewer"});
  AwaitMark(consumer, feed);

  Connection migration = db.Connect();
  migration.Run("BEGIN; LOCK TABLE gate");
  const uint64_t txid = WriteIn(db, "INSERT INTO ping SELECT generate_series(1, 100)");
  const uint64_t request = Must(feed.subscription.Mark());
  consumer.PollUntil("the lock to hold it back",
                     [&] { return feed.subscription.statistics().delayed_ms > 50; });
  CHECK_FALSE(IsAnswered(feed, request));
  migration.Run("COMMIT");
  CHECK(Must(PositionIncludes(AwaitAnswer(consumer, feed, request), txid)));
  CHECK(feed.changes.size() == 100);
  const auto is_events = [](const Batch& batch) { return batch.kind() == BatchKind::kEvents; };
  CHECK_FALSE(Must(PositionIncludes(
      std::find_if(feed.batches.begin(), feed.batches.end(), is_events)->position(), txid)));
}

TEST_CASE("beside running writers, each write has arrived by the mark that was asked for after it" *
          doctest::test_suite("concurrent")) {
  Database db;
  CreateStock(db);
  const auto device = db.OpenDeviceWithPagesOf(3);
  Consumer consumer(*device);
  Feed& feed = consumer.Subscribe(FeedOrLiveQuery("stock"));
  Writers writers(db.dsn());
  for (int id = 1000; id < 1020; ++id) {
    writers.WaitForCommits(2);
    const uint64_t txid =
        WriteIn(db, absl::StrCat("INSERT INTO stock (id, label) VALUES (", id, ", 'a0')"));
    CHECK(Must(PositionIncludes(AwaitMark(consumer, feed), txid)));
    CHECK(std::any_of(feed.changes.rbegin(), feed.changes.rend(), [&](const Change& change) {
      return Contains(change.row, absl::StrCat("\"id\":", id, ","));
    }));
  }
  writers.Stop();
  AwaitMark(consumer, feed);

  // At each mark, the transactions that have had items are exactly those that it includes.
  for (auto mark = feed.batches.begin(); mark != feed.batches.end(); ++mark) {
    if (mark->kind() != BatchKind::kMark) continue;
    std::set<uint64_t> wrong;
    for (auto batch = feed.batches.begin(); batch != feed.batches.end(); ++batch) {
      for (const Item item : *batch) {
        if (item.txid() == 0) continue;
        if (Must(PositionIncludes(mark->position(), item.txid())) != (batch < mark)) {
          wrong.insert(item.txid());
        }
      }
    }
    CHECK(absl::StrJoin(wrong, " ") == "");
  }
}

TEST_CASE("a mark that is asked for during a crash comes in the new epoch") {
  const auto cluster = Cluster::Private();
  PingDatabase db({.cluster = cluster.get()});
  const auto device = db.OpenDevice();
  Consumer consumer(*device);
  Feed& feed = consumer.Subscribe({.table = "ping"});
  AwaitMark(consumer, feed);
  cluster->Stop(Shutdown::kImmediate);
  const uint64_t request = Must(feed.subscription.Mark());
  cluster->Start();
  AwaitAnswer(consumer, feed, request);
  CHECK(feed.Kinds() == Strings{"ready", "mark", "gap rewound", "mark"});
}

TEST_CASE_FIXTURE(PingStage, "bad requests for marks, and bad positions, name the cause") {
  Feed& replica = consumer.Subscribe({.table = "ping", .name = "all", .shared = true});
  CHECK(replica.subscription.Mark().status() == Error{Code::kFailedPrecondition, {"shared"}});
  CHECK(Subscription().Mark().status() == Error{Code::kFailedPrecondition, {"empty"}});
  Feed& feed = consumer.Subscribe({.table = "ping"});
  const std::string position = Must(feed.subscription.position());
  Must(feed.subscription.Cancel());
  CHECK(feed.subscription.Mark().status() == Error{Code::kFailedPrecondition, {"ended"}});
  CHECK(PositionIncludes(position, 0).status() == Error{Code::kInvalidArgument, {"txid"}});
  CHECK(PositionIncludes(position + "A", 7).status() == Error{Code::kInvalidArgument, {"garbled"}});
  CHECK(PositionIncludes("", 7).status() == Error{Code::kInvalidArgument, {"garbled"}});
}

}  // namespace
}  // namespace pgrt::test
