#include <future>
#include <vector>

#include "recovery/fixtures.h"
#include "support/pooler.h"
#include "support/proxy.h"

namespace pgrt::test {
namespace {

// One subscription for each way of matching and of being stored, on `stock`.
struct StockFeeds {
  explicit StockFeeds(Consumer& consumer)
      : all(consumer.Subscribe({.table = "stock"})),
        permanent(
            consumer.Subscribe({.table = "stock", .condition = R"({"shelf": 1})", .name = "kept"})),
        by_sql(consumer.Subscribe(
            {.table = "stock", .conditions_sql = "e.row_data->>'shelf' = '2'"})) {}

  void Check(Connection& db, Consumer& consumer) const {
    consumer.WaitForChanges(all, StockChanges(db));
    CHECK(CompareStock(db, consumer, all) == Strings{});
    CHECK(CompareStock(db, consumer, permanent, "shelf = 1") == Strings{});
    CHECK(CompareStock(db, consumer, by_sql, "shelf = 2") == Strings{});
  }

  Feed& all;
  Feed& permanent;
  Feed& by_sql;
};

void WaitForNewChanges(Connection& db, Consumer& consumer, const Feed& feed) {
  consumer.WaitForChanges(feed, StockChanges(db) + 10);
}

TEST_CASE("terminated backends lose and repeat nothing" * doctest::test_suite("concurrent")) {
  Database db;
  CreateStock(db);
  DeviceOptions options = db.device_options();
  options.dsn += " application_name=victim";
  options.read_chunk_size = 20;
  auto device = Must(Device::Open(options));
  Consumer consumer(*device);
  const StockFeeds feeds(consumer);
  Writers writers(db.dsn());
  for (int round = 0; round < 6; ++round) {
    WaitForNewChanges(db, consumer, feeds.all);
    Must(round % 2 == 0 ? feeds.permanent.subscription.Pause()
                        : feeds.permanent.subscription.Resume());
    db.Run(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'victim'");
  }
  writers.Stop();
  feeds.Check(db, consumer);
  CHECK(device->statistics().reconnects >= 6);
}

TEST_CASE("connections that are cut, stall or go silent lose and repeat nothing") {
  Database db;
  CreateStock(db);
  Proxy proxy(db.cluster().port());
  DeviceOptions options = db.DeviceOptionsAt(proxy.port());
  options.network_timeout_ms = 1000;
  options.condition_timeout_ms = 1000;
  auto device = Must(Device::Open(options));
  Consumer consumer(*device);
  const StockFeeds feeds(consumer);
  const int fd = consumer.stream().fd();
  Writers writers(db.dsn(), {.count = 1});
  for (int round = 0; round < 3; ++round) {
    WaitForNewChanges(db, consumer, feeds.all);
    proxy.Cut();
  }
  WaitForNewChanges(db, consumer, feeds.all);
  proxy.Stall();
  writers.WaitForCommits(30);
  proxy.Flow();
  WaitForNewChanges(db, consumer, feeds.all);
  proxy.Silence();
  writers.WaitForCommits(30);
  writers.Stop();
  consumer.WaitForChanges(feeds.all, StockChanges(db));
  // Ends the silenced sessions on the server too, as its keepalives would.
  proxy.Cut();
  db.Run("INSERT INTO stock VALUES (5000)");
  feeds.Check(db, consumer);
  CHECK(consumer.stream().fd() == fd);
}

TEST_CASE("every call has a deadline while the server is silent" *
          doctest::test_suite("concurrent")) {
  PingDatabase db;
  Proxy proxy(db.cluster().port());
  DeviceOptions options = db.DeviceOptionsAt(proxy.port());
  options.network_timeout_ms = 1000;
  auto device = Must(Device::Open(options));
  auto stream = Must(device->OpenStream());
  Subscription subscription = Must(stream->Subscribe({.table = "ping", .name = "hook"}));
  proxy.Stall();

  const Error unavailable = {Code::kUnavailable};
  auto listed = std::async(std::launch::async, [&] { return device->ListPermanent().status(); });
  CHECK(stream->Subscribe({.table = "ping"}).status() == unavailable);
  CHECK(listed.get() == unavailable);
  WaitUntil("the device to notice", [&] { return !device->statistics().connected; });
  CHECK(subscription.Pause() == absl::OkStatus());
  CHECK(device->Close() == unavailable);
}

TEST_CASE("a device backs off while the server is away, and serves what was asked meanwhile") {
  PingDatabase db;
  const ReservedPort closed;
  Proxy proxy(db.cluster().port());
  auto device = Must(Device::Open(db.DeviceOptionsAt(proxy.port())));
  Consumer consumer(*device);
  Feed& kept = consumer.Subscribe(R"({"table": "ping"})");
  Feed& cancelled = consumer.Subscribe({.table = "ping", .name = "hook"});
  proxy.Redirect(closed.number());
  proxy.Cut();
  WaitUntil("the device to notice", [&] { return !device->statistics().connected; });
  Must(cancelled.subscription.Cancel());
  db.Insert(1);
  // The heartbeat tries every 50 ms, and the rest less and less often.
  const auto start = std::chrono::steady_clock::now();
  const int before = proxy.connections_accepted();
  WaitUntil("twenty attempts", [&] { return proxy.connections_accepted() >= before + 20; });
  CHECK(std::chrono::steady_clock::now() - start >= 150ms);

  proxy.Redirect(db.cluster().port());
  consumer.WaitForChanges(kept, 1);
  consumer.WaitFor(cancelled, BatchKind::kClosed);
  db.WaitFor("SELECT count(*) = 1 FROM postg_realtime.subscriptions");
  CHECK(consumer.Take(kept) == Pings(1, 1));
  CHECK(device->statistics().connected);
}

TEST_CASE("a subscribe call whose answer is lost leaves no stray subscription") {
  PingDatabase db;
  Proxy proxy(db.cluster().port());
  auto device = Must(Device::Open(db.DeviceOptionsAt(proxy.port())));
  Consumer consumer(*device);
  proxy.LoseAnswerTo("a telltale type");
  Feed& feed = consumer.SubscribeAsync({.table = "ping", .type = "a telltale type"});
  consumer.PollUntil("an answer", [&] { return !feed.batches.empty(); });
  REQUIRE(proxy.answers_lost() == 1);
  db.Insert(1);
  consumer.PollUntil("the outcome", [&] { return feed.ended() || !feed.changes.empty(); });
  CHECK(feed.untaken == (feed.ended() ? Strings{"error unavailable"} : Pings(1, 1)));
  Must(feed.subscription.Cancel());
  db.WaitFor("SELECT count(*) = 0 FROM postg_realtime.subscriptions");
}

TEST_CASE("everything works through PgBouncer and leaves nothing on its backends" *
          doctest::test_suite("concurrent")) {
  Database db({.install = false});
  constexpr int kPoolSize = 4;
  const Pooler pooler(db, kPoolSize);
  DeviceOptions options = db.DeviceOptionsAt(pooler.port());
  options.read_chunk_size = 20;
  auto device = Must(Device::Open(options));
  CreateStock(db);
  db.Run("CREATE TABLE tab (id int PRIMARY KEY)");
  Must(device->MakeSubscribable("tab"));
  const SubscriptionSpec tab = {.table = "tab", .name = "tab", .settings = {{"app.team", "red"}}};
  Must(device->CreatePermanent(tab));
  Connection pooled(options.dsn);
  pooled.Run("BEGIN; SELECT set_config('app.org', '5', true); INSERT INTO tab VALUES (1); COMMIT");
  pooled.Run("INSERT INTO tab VALUES (2)");
  {
    Consumer consumer(*device);
    const StockFeeds feeds(consumer);
    Writers writers(options.dsn);
    Must(feeds.by_sql.subscription.Pause());
    PollWhileWriting(consumer, writers, 80);
    const Feed& loaded = consumer.Subscribe({.table = "stock", .initial = true});
    Must(feeds.by_sql.subscription.Resume());
    Must(Maintain(options));
    PollWhileWriting(consumer, writers, 80);
    writers.Stop();
    feeds.Check(db, consumer);
    CHECK(CompareStock(db, consumer, loaded) == Strings{});
  }
  Must(device->Close());
  pooled.Run("INSERT INTO tab VALUES (3)");
  device = Must(Device::Open(options));
  Consumer consumer(*device);
  CHECK(consumer.Take(consumer.Subscribe(tab), 3) == Pings(1, 3));
  CHECK(Must(ReadStatus(options)).problems == Strings{});
  Must(device->Close());

  // An open transaction on each makes sure that every backend is looked at.
  std::vector<Connection> backends;
  for (int i = 0; i < kPoolSize; ++i) {
    Connection& backend = backends.emplace_back(options.dsn);
    backend.Run("BEGIN");
    CHECK(backend.Column(R"(
        SELECT name::text FROM pg_settings
        WHERE source = 'session' AND name NOT IN ('application_name', 'client_encoding')
        UNION ALL SELECT name FROM pg_prepared_statements
        UNION ALL SELECT name FROM pg_cursors
        UNION ALL SELECT 'a role' WHERE current_setting('role') <> 'none'
        UNION ALL SELECT 'a setting' WHERE current_setting('app.team', true) <> ''
        UNION ALL SELECT 'a lock' FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()
        UNION ALL SELECT relname FROM pg_class WHERE relpersistence = 't')") == Strings{});
  }
}

TEST_CASE("unusual defaults of the database change nothing") {
  Database db;
  CreateStock(db);
  db.Run("ALTER DATABASE " + db.name() + " SET default_transaction_isolation = serializable");
  db.Run("ALTER DATABASE " + db.name() + " SET client_encoding = 'LATIN1'");
  db.Run("ALTER DATABASE " + db.name() + " SET standard_conforming_strings = off");
  db.Run("ALTER DATABASE " + db.name() + " SET datestyle = 'German'");
  db.Run("ALTER DATABASE " + db.name() + " SET timezone = 'Asia/Kathmandu'");
  auto device = db.OpenDevice();
  Consumer consumer(*device);
  const StockFeeds feeds(consumer);
  Writers writers(db.dsn() + R"( options='-c default_transaction_isolation=read\\ committed')");
  db.Run(R"(INSERT INTO stock VALUES (5000, 1, '中\'))");
  const Feed& loaded = consumer.Subscribe(
      {.table = "stock", .condition = R"({"label": {"_ilike": "中%"}})", .initial = true});
  PollWhileWriting(consumer, writers, 60);
  Must(Maintain(db.device_options()));
  writers.Stop();
  feeds.Check(db, consumer);
  CHECK(CompareStock(db, consumer, loaded, "id = 5000") == Strings{});
  CHECK(Must(ReadStatus(db.device_options())).problems == Strings{});
  CHECK(device->statistics().reconnects == 0);
}

}  // namespace
}  // namespace pgrt::test
