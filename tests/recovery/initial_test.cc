#include <functional>
#include <vector>

#include "recovery/fixtures.h"

namespace pgrt::test {
namespace {

// More rows than a small queue and the pages around it hold, so that a load has to wait.
constexpr int kLoadedRows = 300;

DeviceOptions SmallPages(const Database& db) {
  DeviceOptions options = db.device_options();
  options.read_chunk_size = 10;
  return options;
}

void WaitForFullQueue(const Device& device) {
  WaitUntil("a full queue", [&] { return device.statistics().queued_items >= 10; });
}

TEST_CASE("initial rows, ready and changes follow each other with no row twice or missing") {
  Database db;
  db.CreateSubscribable("seat", "id int PRIMARY KEY, hall int");
  db.Run("INSERT INTO seat VALUES (1, 4), (9, 5)");
  auto device = db.OpenDevice();
  Consumer consumer(*device);
  Connection open = db.Connect();
  open.Run("BEGIN; INSERT INTO seat VALUES (2, 4)");
  Feed& feed = consumer.Subscribe(
      R"({"table": "seat", "condition": {"hall": 4}, "columns": ["id"], "initial": true})");
  const Feed& empty =
      consumer.Subscribe(R"({"table": "seat", "condition": {"hall": 0}, "initial": true})");
  consumer.WaitFor(feed, BatchKind::kReady);
  consumer.WaitFor(empty, BatchKind::kReady);
  db.Run("INSERT INTO seat VALUES (3, 4)");
  consumer.WaitForChanges(feed, 2);
  open.Run("COMMIT");

  CHECK(consumer.Take(feed, 3) ==
        Strings{R"(initial {"id":1})", R"(insert {"id":3})", R"(insert {"id":2})"});
  CHECK(feed.Kinds() == Strings{"events", "ready", "events"});
  CHECK(feed.batches[0].position().empty());
  CHECK(feed.batches[0][0].txid() == 0);
  CHECK(feed.changes[0].key == R"({"id":1})");
  CHECK(empty.Kinds() == Strings{"ready"});
  Feed& resumed =
      consumer.Subscribe({.table = "seat", .columns = {"id"}, .after = feed.batches[1].position()});
  CHECK(consumer.Take(resumed, 2).size() == 2);
}

TEST_CASE("initial loads beside writers each end at the table's contents" *
          doctest::test_suite("concurrent")) {
  Database db;
  CreateStock(db);
  DeviceOptions options = SmallPages(db);
  options.max_initial_loads = 2;
  auto device = Must(Device::Open(options));
  Consumer consumer(*device, {.max_queued_items = 40});
  Writers writers(db.dsn(), {.count = 3});
  writers.WaitForCommits(80);
  std::vector<std::pair<const Feed*, std::string>> feeds;
  for (int round = 0; round < 5; ++round) {
    feeds.emplace_back(&consumer.SubscribeAsync({.table = "stock", .initial = true}), "true");
    feeds.emplace_back(&consumer.SubscribeAsync(
                           {.table = "stock", .condition = R"({"shelf": 1})", .initial = true}),
                       "shelf = 1");
    feeds.emplace_back(
        &consumer.Subscribe({.table = "stock",
                             .conditions_sql = "e.row_data->>'label' LIKE s.conditions_params[1]",
                             .conditions_params = {"a%"},
                             .initial = true}),
        "label LIKE 'a%'");
    PollWhileWriting(consumer, writers, 20);
  }
  writers.Stop();
  for (const auto& feed : feeds)
    CHECK(CompareStock(db, consumer, *feed.first, feed.second) == Strings{});
}

TEST_CASE("a load that waits for its consumer holds up nobody, and then goes on") {
  PingDatabase db;
  db.Insert(1, kLoadedRows);
  auto device = Must(Device::Open(SmallPages(db)));
  Consumer slow(*device, {.max_queued_items = 10});
  const Feed& loading = slow.Subscribe(R"({"table": "ping", "initial": true})");
  WaitForFullQueue(*device);
  CHECK_FALSE(loading.subscription.position().ok());

  Consumer quick(*device);
  const Feed& other = quick.Subscribe(R"({"table": "ping", "initial": true})");
  db.Run("UPDATE ping SET id = -id WHERE id % 7 = 0; DELETE FROM ping WHERE id % 5 = 0");
  const Strings truth = db.JsonRows("SELECT * FROM ping");
  CHECK(quick.Compare(other, truth) == Strings{});
  CHECK(device->statistics().queued_items <= 21);
  CHECK(slow.Compare(loading, truth) == Strings{});
}

TEST_CASE("a load that does not finish ends in error, never in ready") {
  PingDatabase db;
  db.Insert(1, kLoadedRows);
  DeviceOptions options = SmallPages(db);
  const auto load = [&](Device& device, const std::function<void(Feed&)>& disturb) {
    Consumer consumer(device, {.max_queued_items = 10});
    Feed& feed = consumer.Subscribe(R"({"table": "ping", "initial": true})");
    disturb(feed);
    absl::Status error = consumer.WaitForError(feed);
    CHECK(feed.Count(BatchKind::kReady) == 0);
    db.WaitFor("SELECT count(*) = 0 FROM postg_realtime.subscriptions");
    db.WaitFor(R"(SELECT count(*) = 0 FROM pg_locks WHERE relation = 'ping'::regclass
                  AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))");
    return error;
  };

  auto device = Must(Device::Open(options));
  CHECK(load(*device, [&](Feed& /*feed*/) {
          WaitForFullQueue(*device);
          db.Run(R"(SELECT pg_terminate_backend(pid, 60000) FROM pg_locks
                    WHERE relation = 'ping'::regclass AND pid <> pg_backend_pid())");
        }) == Error{Code::kUnavailable});
  CHECK(load(*device, [](Feed& feed) {
          feed.accept = [](const Batch& batch) { return batch.kind() != BatchKind::kEvents; };
        }) == Error{Code::kAborted});

  options.initial_timeout_ms = 200;
  device = Must(Device::Open(options));
  CHECK(load(*device, [&](Feed& /*feed*/) {
          WaitUntil("the load to give up", [&] { return device->statistics().errors == 1; });
        }) == Error{Code::kDeadlineExceeded});
}

TEST_CASE("cancelling a load lets go of the table and of its turn") {
  PingDatabase db;
  db.Insert(1, kLoadedRows);
  DeviceOptions options = SmallPages(db);
  options.max_initial_loads = 1;
  options.initial_timeout_ms = 600000;
  auto device = Must(Device::Open(options));
  Consumer stuck(*device, {.max_queued_items = 10});
  Feed& first = stuck.Subscribe(R"({"table": "ping", "initial": true})");
  WaitForFullQueue(*device);
  Consumer waiting(*device);
  const Feed& second = waiting.SubscribeAsync({.table = "ping", .initial = true});

  Must(first.subscription.Cancel());
  CHECK(waiting.Compare(second, db.JsonRows("SELECT * FROM ping")) == Strings{});
  stuck.WaitFor(first, BatchKind::kClosed);
  CHECK(first.Kinds() == Strings{"closed"});
}

TEST_CASE("a load that waits for a rewrite of the table sees its rows") {
  PingDatabase db;
  db.Insert(1, 3);
  auto device = db.OpenDevice();
  Consumer consumer(*device);
  consumer.Subscribe(R"({"table": "ping"})");
  Connection rewriter = db.Connect();
  SUBCASE("by TRUNCATE") { rewriter.Run("BEGIN; TRUNCATE ping; INSERT INTO ping VALUES (4), (5)"); }
  SUBCASE("by ALTER TABLE") {
    rewriter.Run("BEGIN; ALTER TABLE ping ADD x float DEFAULT random()");
  }
  const Feed& feed = consumer.SubscribeAsync({.table = "ping", .columns = {"id"}, .initial = true});
  db.WaitFor("SELECT count(*) > 0 FROM pg_locks WHERE relation = 'ping'::regclass AND NOT granted");
  rewriter.Run("COMMIT");
  consumer.WaitFor(feed, BatchKind::kReady);
  consumer.PollUntil("all to be live",
                     [&] { return device->statistics().subscriptions_behind == 0; });
  consumer.Settle();
  CHECK(feed.replica.Differences(db.JsonRows("SELECT id FROM ping")) == Strings{});
}

TEST_CASE_FIXTURE(PingStage, "rejecting ready does not acknowledge the initial rows before it") {
  db.Insert(1);
  auto stream = Must(device->OpenStream());
  const Subscription subscription = Must(stream->Subscribe({.table = "ping", .initial = true}));
  REQUIRE(NextBatch(*stream).kind() == BatchKind::kEvents);
  const Batch ready = NextBatch(*stream);
  REQUIRE(ready.kind() == BatchKind::kReady);
  Must(stream->Reject(ready));
  CHECK(NextBatch(*stream).error() == Error{Code::kAborted});
}

TEST_CASE("a large load whose login is refused makes do with a connection that is open") {
  PingDatabase db;
  db.Run("INSERT INTO ping SELECT generate_series(1, 30)");
  db.CreateRole("runner");
  db.Run("SELECT postg_realtime.grant_device('runner'); GRANT SELECT ON ping TO runner");
  DeviceOptions options = db.device_options();
  options.dsn = db.dsn("runner");
  options.read_chunk_size = 10;
  auto device = Must(Device::Open(options));
  Consumer consumer(*device);
  consumer.Subscribe(R"({"table": "ping"})");
  consumer.Settle();
  db.superuser().Run("ALTER ROLE runner NOLOGIN");
  const Feed& feed = consumer.Subscribe(R"({"table": "ping", "initial": true})");
  CHECK(consumer.Compare(feed, db.JsonRows("SELECT * FROM ping")) == Strings{});
  db.superuser().Run("ALTER ROLE runner LOGIN");
}

}  // namespace
}  // namespace pgrt::test
