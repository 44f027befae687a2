#include <map>
#include <random>
#include <vector>

#include "recovery/fixtures.h"

namespace pgrt::test {
namespace {

constexpr StreamOptions kQuickRetries = {.retry_min_ms = 1, .retry_max_ms = 5};

TEST_CASE_FIXTURE(PingStage, "a paused subscription gets nothing, then everything") {
  Feed& paused = consumer.Subscribe(R"({"table": "ping"})");
  Feed& twin = consumer.Subscribe(R"({"table": "ping"})");
  Must(paused.subscription.Pause());
  Must(paused.subscription.Pause());
  db.Insert(1, 3);
  CHECK(consumer.Take(twin) == Pings(1, 3));
  CHECK(paused.untaken == Strings{});
  WaitUntil("one to be behind", [&] { return device->statistics().subscriptions_behind == 1; });
  Feed& copy = consumer.Subscribe({.table = "ping", .after = Must(paused.subscription.position())});
  CHECK(consumer.Take(copy, 3) == Pings(1, 3));

  Must(paused.subscription.Resume());
  Must(paused.subscription.Resume());
  db.Insert(4);
  CHECK(consumer.Take(paused, 4) == Pings(1, 4));
  CHECK(twin.untaken == Pings(4, 4));
  WaitUntil("none to be behind", [&] { return device->statistics().subscriptions_behind == 0; });
}

TEST_CASE("a rejection redelivers from the last acknowledged batch, under the same ids") {
  PingDatabase db;
  auto device = db.OpenDevice();
  auto stream = Must(device->OpenStream(kQuickRetries));
  const Subscription subscription = Must(stream->Subscribe({.table = "ping"}));
  Feed first;
  for (int id = 0; id <= 4; ++id) {
    if (id > 0) db.Insert(id);
    first.Receive(NextBatch(*stream));
  }
  db.Insert(5);
  WaitUntil("a queued batch", [&] { return device->statistics().queued_batches == 1; });

  Must(stream->Ack(first.batches[1]));
  Must(stream->Reject(first.batches[3]));
  CHECK(stream->Ack(first.batches[4]) == absl::OkStatus());
  CHECK(stream->Reject(first.batches[4]) == absl::OkStatus());
  Feed second;
  WaitUntil("redelivery", [&] {
    const std::optional<Batch> batch = Must(stream->Next(10ms));
    if (batch) second.Receive(*batch);
    return second.changes.size() >= 4;
  });
  CHECK(second.untaken == Pings(2, 5));
  CHECK(second.Kinds() == Strings{"events"});
  CHECK(second.changes[0].id == first.changes[1].id);
  CHECK(device->statistics().rejections == 1);
}

TEST_CASE("the wait before redelivery doubles, and other subscriptions do not share it") {
  PingDatabase db;
  auto device = db.OpenDevice();
  Consumer consumer(*device, {.retry_min_ms = 20, .retry_max_ms = 80});
  Feed& failing = consumer.Subscribe(R"({"table": "ping"})");
  std::vector<std::chrono::steady_clock::time_point> attempts;
  failing.accept = [&](const Batch& batch) {
    if (batch.kind() != BatchKind::kEvents) return true;
    attempts.push_back(std::chrono::steady_clock::now());
    return attempts.size() > 4;
  };
  Feed& healthy = consumer.Subscribe(R"({"table": "ping"})");
  db.Insert(1);
  CHECK(consumer.Take(failing, 1) == Pings(1, 1));
  CHECK(healthy.untaken == Pings(1, 1));
  REQUIRE(attempts.size() == 5);
  CHECK(attempts[1] - attempts[0] >= 20ms);
  CHECK(attempts[2] - attempts[1] >= 40ms);
  CHECK(attempts[3] - attempts[2] >= 80ms);
}

TEST_CASE("a rejected gap comes again, but a rejected ready does not") {
  PingDatabase db;
  auto device = db.OpenDevice();
  Consumer consumer(*device, kQuickRetries);
  Feed& old = consumer.Subscribe(R"({"table": "ping"})");
  const std::string position = SettledPosition(consumer, old);
  db.Insert(1);
  consumer.Settle();
  ExpireLog(db);

  Feed& feed = consumer.Subscribe({.table = "ping", .after = position});
  std::map<BatchKind, int> offers;
  feed.accept = [&](const Batch& batch) { return ++offers[batch.kind()] > 1; };
  db.Insert(2);
  CHECK(consumer.Take(feed, 2) == Strings{"gap expired", R"(insert {"id":2})"});
  CHECK(offers[BatchKind::kReady] == 1);
}

TEST_CASE("a full queue holds back its own stream alone, which then catches up from the log") {
  PingDatabase db;
  auto device = db.OpenDeviceWithPagesOf(100);
  StreamOptions limit;
  SUBCASE("full of items") { limit.max_queued_items = 50; }
  SUBCASE("full of bytes") { limit.max_queued_bytes = 100; }
  Consumer slow(*device, limit);
  Consumer fast(*device);
  Feed& waiting = slow.Subscribe(R"({"table": "ping"})");
  Feed& flowing = fast.Subscribe(R"({"table": "ping"})");
  db.Insert(1, 5000);
  CHECK(fast.Take(flowing, 5000) == Pings(1, 5000));
  CHECK(device->statistics().queued_items <= 50 + 100);
  const std::string seen = db.Value("SELECT last_activity_at FROM postg_realtime.active_devices");
  db.WaitFor("SELECT last_activity_at > '" + seen + "' FROM postg_realtime.active_devices");
  CHECK(slow.Take(waiting, 5000) == Pings(1, 5000));
}

TEST_CASE("a subscriber that never acknowledges and a stream that is never polled delay nobody" *
          doctest::test_suite("concurrent")) {
  Database db;
  CreateStock(db);
  auto device = db.OpenDeviceWithPagesOf(20);
  Consumer unpolled(*device, {.max_queued_items = 10});
  const Feed& forgotten = unpolled.Subscribe(R"({"table": "stock"})");
  auto unacknowledged = Must(device->OpenStream());
  Subscription hoarder = Must(unacknowledged->Subscribe({.table = "stock", .name = "hoarder"}));
  Consumer consumer(*device, kQuickRetries);
  const Feed& healthy = consumer.Subscribe(R"({"table": "stock"})");
  Feed& refusing = consumer.Subscribe(R"({"table": "stock"})");
  refusing.accept = [](const Batch& batch) { return batch.kind() != BatchKind::kEvents; };

  Writers writers(db.dsn(), {.count = 3});
  consumer.PollUntil("changes", [&] {
    while (Must(unacknowledged->Next(0ms))) {
    }
    return healthy.changes.size() > 400;
  });
  writers.Stop();
  CHECK(CompareStock(db, consumer, healthy) == Strings{});

  refusing.accept = nullptr;
  CHECK(CompareStock(db, consumer, refusing) == Strings{});
  CHECK(CompareStock(db, unpolled, forgotten) == Strings{});
  hoarder = {};
  const Feed& heir = consumer.Subscribe({.table = "stock", .name = "hoarder"});
  CHECK(CompareStock(db, consumer, heir) == Strings{});
  CHECK(heir.changes.size() == StockChanges(db));
}

TEST_CASE("random pauses, rejections and full queues beside writers lose and repeat nothing" *
          doctest::test_suite("concurrent")) {
  Database db;
  CreateStock(db);
  DeviceOptions options = db.device_options();
  StreamOptions stream_options = kQuickRetries;
  uint32_t seed = 1;
  SUBCASE("in large pages") {}
  SUBCASE("in small pages through a small queue") {
    options.read_chunk_size = 5;
    stream_options.max_queued_items = 30;
    seed = 2;
  }
  auto device = Must(Device::Open(options));
  Consumer consumer(*device, stream_options);
  std::mt19937 random(seed);
  std::vector<std::pair<Feed*, std::string>> feeds;
  for (int shelf = 0; shelf < 4; ++shelf) {
    const std::string where = absl::StrCat("shelf = ", shelf);
    feeds.emplace_back(&consumer.Subscribe({.table = "stock", .name = shelf == 0 ? "kept" : ""}),
                       "true");
    feeds.emplace_back(
        &consumer.Subscribe(
            {.table = "stock", .condition = absl::StrCat(R"({"shelf": )", shelf, "}")}),
        where);
    feeds.emplace_back(
        &consumer.Subscribe({.table = "stock",
                             .conditions_sql = "e.row_data->>'shelf' = s.conditions_params[1]",
                             .conditions_params = {absl::StrCat(shelf)}}),
        where);
  }
  for (const auto& feed : feeds) {
    feed.first->accept = [&](const Batch& batch) {
      return batch.kind() != BatchKind::kEvents || random() % 10 != 0;
    };
  }

  Connection slow = db.Connect();
  Writers writers(db.dsn(), {.count = 4, .seed = seed});
  for (int step = 0; step < 60; ++step) {
    if (step % 20 == 0)
      slow.Run(absl::StrCat("BEGIN; INSERT INTO stock VALUES (", 5000 + step, ", 1)"));
    if (step % 20 == 15) slow.Run("UPDATE stock SET shelf = 2 WHERE id >= 5000; COMMIT");
    Must(feeds[random() % feeds.size()].first->subscription.Pause());
    Must(feeds[random() % feeds.size()].first->subscription.Resume());
    Must(feeds[random() % feeds.size()].first->subscription.Resume());
    PollWhileWriting(consumer, writers, 5);
  }
  writers.Stop();
  for (const auto& feed : feeds) {
    Must(feed.first->subscription.Resume());
    feed.first->accept = nullptr;
  }
  for (const auto& feed : feeds) {
    CHECK(CompareStock(db, consumer, *feed.first, feed.second) == Strings{});
    if (feed.second == "true") consumer.WaitForChanges(*feed.first, StockChanges(db));
  }
  CHECK(device->statistics().catch_up_pages_read > 0);
}

}  // namespace
}  // namespace pgrt::test
