#include <algorithm>
#include <array>
#include <atomic>
#include <functional>
#include <map>
#include <random>
#include <thread>
#include <vector>

#include "support/ping.h"
#include "support/writers.h"

namespace pgrt::test {
namespace {

TEST_CASE("a device, its stream and a subscription may go in any order" *
          doctest::test_suite("concurrent")) {
  Database db;
  db.CreateSubscribable("ping", "id serial PRIMARY KEY");
  std::array<size_t, 3> order = {0, 1, 2};
  do {
    auto device = db.OpenDevice();
    auto stream = Must(device->OpenStream());
    Subscription subscription = Must(stream->Subscribe({.table = "ping"}));
    const std::string row = db.Value("INSERT INTO ping DEFAULT VALUES RETURNING to_json(ping)");
    NextBatch(*stream);
    const Batch batch = NextBatch(*stream);
    const Subscription loading = Must(stream->SubscribeAsync({.table = "ping", .initial = true}));
    db.Run("INSERT INTO ping DEFAULT VALUES");

    const std::array<std::function<void()>, 3> destroy = {
        [&] { device.reset(); }, [&] { stream.reset(); }, [&] { subscription = {}; }};
    for (const size_t step : order) {
      destroy[step]();
      subscription.Pause().IgnoreError();
      subscription.Resume().IgnoreError();
      subscription.position().IgnoreError();
      if (stream) stream->Reject(batch).IgnoreError();
    }
    CHECK(batch[0].row() == row);
    CHECK(Contains(batch.ToJson(), row));
    CHECK(db.Number("SELECT count(*) FROM postg_realtime.subscriptions") == 0);
  } while (std::next_permutation(order.begin(), order.end()));
}

TEST_CASE("destroying a stream ends its temporary subscriptions and detaches the others") {
  PingDatabase db;
  auto device = db.OpenDevice();
  auto stream = Must(device->OpenStream());
  const Subscription temporary = Must(stream->Subscribe({.table = "ping"}));
  const Subscription permanent = Must(stream->Subscribe({.table = "ping", .name = "kept"}));
  db.Run("INSERT INTO ping VALUES (1)");
  WaitUntil("the change to be queued", [&] { return device->statistics().queued_items >= 2; });
  stream.reset();

  Consumer consumer(*device);
  Feed& again = consumer.Subscribe({.table = "ping", .name = "kept"});
  CHECK(consumer.Take(again, 1) == Strings{R"(insert {"id":1})"});
  db.WaitFor("SELECT count(*) = 0 FROM postg_realtime.subscriptions WHERE is_temporary");
  CHECK(device->statistics().queued_items == 0);
}

// Subscribes, pauses, resumes, cancels and drops at random until the device closes.
void Churn(Device& device, EventStream& stream, std::atomic<uint64_t>& next_tag,
           std::atomic<size_t>& accepted, uint32_t seed) {
  std::mt19937 random(seed);
  std::array<Subscription, 5> handles;
  for (;;) {
    Subscription& handle = handles[random() % handles.size()];
    const SubscriptionSpec spec = {.table = "stock",
                                   .condition = absl::StrCat(R"({"shelf": )", random() % 4, "}"),
                                   .initial = random() % 8 == 0};
    absl::StatusOr<Subscription> made = random() % 2 == 0 ? stream.Subscribe(spec, ++next_tag)
                                                          : stream.SubscribeAsync(spec, ++next_tag);
    if (!made.ok()) return;
    ++accepted;
    handle = *std::move(made);
    handles[random() % handles.size()].Pause().IgnoreError();
    handles[random() % handles.size()].Resume().IgnoreError();
    handles[random() % handles.size()].position().IgnoreError();
    if (random() % 4 == 0) handle.Cancel().IgnoreError();
    device.statistics();
    device.TakeLogs();
  }
}

TEST_CASE("whatever threads do to them, subscriptions end exactly once and disturb no other" *
          doctest::test_suite("concurrent")) {
  Database db;
  CreateStock(db);
  auto device = db.OpenDevice();
  Consumer consumer(*device);
  const Feed& steady = consumer.Subscribe(R"({"table": "stock", "condition": {"shelf": 1}})");
  auto stream = Must(device->OpenStream({.max_queued_items = 50}));
  std::map<uint64_t, Strings> kinds;
  std::atomic<uint64_t> next_tag = 0;
  std::atomic<size_t> accepted = 0;
  {
    Writers writers(db.dsn());
    std::vector<std::jthread> threads;
    // Destroyed first, so that the threads end however the test does.
    const std::unique_ptr<Device, void (*)(Device*)> closer(
        device.get(), [](Device* open) { open->Close().IgnoreError(); });
    threads.emplace_back([&] {
      while (stream
                 ->Poll([&](const Batch& batch) {
                   kinds[batch.tag()].emplace_back(BatchKindName(batch.kind()));
                   return absl::OkStatus();
                 })
                 .ok()) {
      }
    });
    for (uint32_t seed = 0; seed < 3; ++seed) {
      threads.emplace_back([&, seed] { Churn(*device, *stream, next_tag, accepted, seed); });
    }
    consumer.PollUntil("churn", [&] { return accepted > 300 && writers.commits() > 100; });
    writers.Stop();
    CHECK(consumer.Compare(steady, db.JsonRows("SELECT * FROM stock WHERE shelf = 1")) ==
          Strings{});
  }

  CHECK(kinds.size() == accepted);
  Strings wrong;
  for (const auto& entry : kinds) {
    const Strings& seen = entry.second;
    const auto count = [&](const char* kind) { return std::count(seen.begin(), seen.end(), kind); };
    if (seen.back() != "closed" || count("closed") > 1 || count("ready") > 1 ||
        count("gap") + count("error") > 0) {
      wrong.push_back(absl::StrJoin(seen, " "));
    }
  }
  CHECK(wrong == Strings{});
  CHECK(db.Number("SELECT count(*) FROM postg_realtime.subscriptions") == 0);
}

}  // namespace
}  // namespace pgrt::test
