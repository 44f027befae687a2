#include <vector>

#include "recovery/fixtures.h"

namespace pgrt::test {
namespace {

TEST_CASE("a position replays what happened while no device ran, on any device") {
  PingDatabase db;
  std::string position;
  {
    auto device = db.OpenDevice("first");
    Consumer consumer(*device);
    const Feed& feed = consumer.Subscribe(R"({"table": "ping"})");
    db.Insert(1);
    consumer.WaitForChanges(feed, 1);
    position = feed.batches.back().position();
  }
  CHECK(position.size() < 100);
  CHECK(position.find_first_not_of(
            "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~") ==
        std::string::npos);
  db.Run("UPDATE ping SET id = 2");
  db.Run("DELETE FROM ping");

  auto device = db.OpenDevice("second");
  Consumer consumer(*device);
  Feed& feed = consumer.Subscribe({.table = "ping", .after = position});
  db.Insert(3);
  CHECK(consumer.Take(feed, 3) ==
        Strings{R"(update {"id":2})", R"(delete {"id":2})", R"(insert {"id":3})"});
  CHECK(feed.Kinds() == Strings{"ready", "events"});
}

TEST_CASE("a position from a device that is further ahead repeats nothing") {
  PingDatabase db;
  auto ahead = db.OpenDevice("ahead");
  auto behind = db.OpenDeviceWithPagesOf(1, "behind");
  Consumer quick(*ahead);
  Consumer slow(*behind);
  const Feed& first = quick.Subscribe(R"({"table": "ping"})");
  const Feed& crawling = slow.Subscribe(R"({"table": "ping"})");
  db.Insert(1, 300);
  quick.WaitForChanges(first, 300);
  Feed& moved = slow.Subscribe({.table = "ping", .after = first.batches.back().position()});
  db.Insert(301);
  slow.WaitForChanges(crawling, 301);
  CHECK(slow.Take(moved, 1) == Pings(301, 301));
}

TEST_CASE_FIXTURE(PingStage,
                  "a garbled or foreign position is refused, and so is one with initial") {
  const std::string position =
      SettledPosition(consumer, consumer.Subscribe(R"({"table": "ping"})"));
  CHECK(consumer.Refusal({.table = "ping", .initial = true, .after = position}) ==
        Error{Code::kInvalidArgument, {"initial", "after"}});

  Strings garbled = {position + "A", position + position};
  for (size_t i = 1; i < position.size(); ++i) {
    garbled.push_back(position.substr(0, i));
    garbled.push_back(position);
    garbled.back()[i - 1] = position[i - 1] == '1' ? '2' : '1';
  }
  for (const std::string& text : garbled) {
    CAPTURE(text);
    CHECK(consumer.Refusal({.table = "ping", .after = text}) ==
          Error{Code::kInvalidArgument, {"position"}});
  }

  PingDatabase other_db;
  auto other_device = other_db.OpenDevice();
  Consumer other(*other_device);
  CHECK(other.Refusal({.table = "ping", .after = position}) ==
        Error{Code::kFailedPrecondition, {"database"}});
}

TEST_CASE_FIXTURE(PingStage, "a subscription's position covers what is acknowledged, and no more") {
  auto stream = Must(device->OpenStream());
  const Subscription subscription = Must(stream->Subscribe({.table = "ping"}));
  std::vector<Batch> batches;
  for (int id = 0; id <= 3; ++id) {
    if (id > 0) db.Insert(id);
    batches.push_back(NextBatch(*stream));
  }
  consumer.Settle();
  const auto replay = [&](size_t count) {
    return consumer.Take(
        consumer.Subscribe({.table = "ping", .after = Must(subscription.position())}), count);
  };
  CHECK(replay(3) == Pings(1, 3));
  Must(stream->Ack(batches[2]));
  Must(stream->Ack(batches[1]));
  CHECK(replay(1) == Pings(3, 3));
  Must(stream->Ack(batches[3]));
  CHECK(replay(0) == Strings{});
}

TEST_CASE("a position taken right after an acknowledgement includes it" *
          doctest::test_suite("concurrent")) {
  constexpr size_t kRounds = 100;
  PingDatabase db;
  auto device = db.OpenDevice();
  Consumer consumer(*device);
  const Feed& feed = consumer.Subscribe(R"({"table": "ping"})");
  Strings positions;
  for (size_t round = 1; round <= kRounds; ++round) {
    db.Insert(static_cast<int>(round));
    for (size_t items = 0; items == 0;) {
      const Batch batch = NextBatch(consumer.stream());
      Must(consumer.stream().Ack(batch));
      items = batch.size();
    }
    positions.push_back(Must(feed.subscription.position()));
  }
  db.Insert(0);
  std::vector<const Feed*> resumed;
  for (const std::string& position : positions)
    resumed.push_back(&consumer.SubscribeAsync({.table = "ping", .after = position}));
  size_t repeats = 0;
  for (size_t i = 0; i < kRounds; ++i) {
    const Feed& replay = *resumed[i];
    consumer.PollUntil("the last change", [&] {
      return !replay.untaken.empty() && replay.untaken.back() == Pings(0, 0)[0];
    });
    repeats += replay.changes.size() == kRounds - i ? 0 : 1;
  }
  CHECK(repeats == 0);
}

TEST_CASE("a client that hops between devices by position misses and repeats nothing" *
          doctest::test_suite("concurrent")) {
  Database db;
  CreateStock(db);
  auto small_pages = db.OpenDeviceWithPagesOf(3, "small");
  auto larger_pages = db.OpenDeviceWithPagesOf(11, "larger");
  Consumer first(*small_pages);
  Consumer second(*larger_pages);
  const Feed& on_first = first.Subscribe(R"({"table": "stock"})");
  const Feed& on_second = second.Subscribe(R"({"table": "stock", "condition": {"shelf": 2}})");
  std::string position = SettledPosition(first, on_first);

  Writers writers(db.dsn(), {.count = 4});
  Replica replica;
  size_t received = 0;
  const auto visit = [&](Consumer& consumer, size_t changes, bool by_handle) {
    Feed& feed = consumer.Subscribe({.table = "stock", .after = position});
    consumer.WaitForChanges(feed, changes);
    position = by_handle ? Must(feed.subscription.position()) : feed.batches.back().position();
    for (const Change& change : feed.changes) replica.Apply(change);
    received += feed.changes.size();
    Must(feed.subscription.Cancel());
  };
  for (size_t hop = 0; hop < 36; ++hop)
    visit(hop % 2 == 0 ? first : second, 1 + hop % 9, hop % 3 == 0);
  writers.Stop();
  db.Run("INSERT INTO stock VALUES (5000)");
  visit(first, StockChanges(db) - received, false);

  CHECK(replica.Differences(db.JsonRows("SELECT * FROM stock")) == Strings{});
  CHECK(received == StockChanges(db));
  CHECK(CompareStock(db, first, on_first) == Strings{});
  CHECK(CompareStock(db, second, on_second, "shelf = 2") == Strings{});
}

TEST_CASE("a thousand clients resuming at once share reads of the log" *
          doctest::test_suite("concurrent")) {
  constexpr size_t kClients = 1000;
  constexpr size_t kRounds = 20;
  Database db;
  db.CreateSubscribable("inbox", "round int, client int, PRIMARY KEY (round, client)");
  auto device = db.OpenDeviceWithPagesOf(200);
  Consumer consumer(*device);
  const Feed& observer = consumer.Subscribe(R"({"table": "inbox", "condition": {"client": 0}})");
  Strings positions;
  for (size_t round = 0; round < kRounds; ++round) {
    positions.push_back(SettledPosition(consumer, observer));
    db.Run(absl::StrCat("INSERT INTO inbox SELECT ", round, ", generate_series(0, 99)"));
  }
  consumer.Settle();

  const int64_t before = device->statistics().catch_up_pages_read;
  std::vector<const Feed*> feeds(kClients);
  for (size_t i = 0; i < kClients; ++i) {
    feeds[i] = &consumer.SubscribeAsync({.table = "inbox",
                                         .condition = absl::StrCat(R"({"client": )", i / 10, "}"),
                                         .after = positions[i % kRounds]});
  }
  for (size_t i = 0; i < kClients; ++i) consumer.WaitForChanges(*feeds[i], kRounds - i % kRounds);
  consumer.PollUntil("all to be live",
                     [&] { return device->statistics().subscriptions_behind == 0; });
  consumer.Settle();

  size_t exact = 0;
  for (size_t i = 0; i < kClients; ++i) {
    Strings expected;
    for (size_t round = i % kRounds; round < kRounds; ++round) {
      expected.push_back(absl::StrCat(R"(insert {"round":)", round, R"(,"client":)", i / 10, "}"));
    }
    exact += feeds[i]->untaken == expected ? 1 : 0;
  }
  CHECK(exact == kClients);
  // One pass over the log is 10 pages, and a read for each client would be over 5,000. How
  // many passes there are depends on how the requests happen to bunch up.
  const int64_t pages = device->statistics().catch_up_pages_read - before;
  CHECK(pages >= 10);
  CHECK(pages <= 1000);
}

}  // namespace
}  // namespace pgrt::test
