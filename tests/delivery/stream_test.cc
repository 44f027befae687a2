#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <future>
#include <limits>
#include <stdexcept>
#include <thread>
#include <vector>

#include "support/ping.h"

namespace pgrt::test {
namespace {

struct OneStream {
  Subscription SubscribeAndAck(uint64_t tag = 0) const {
    Subscription subscription = Must(stream->Subscribe({.table = "ping"}, tag));
    Must(stream->Ack(NextBatch(*stream)));
    return subscription;
  }
  bool Readable(std::chrono::milliseconds timeout) const {
    pollfd watched = {stream->fd(), POLLIN, 0};
    return poll(&watched, 1, static_cast<int>(timeout.count())) == 1;
  }

  PingDatabase db;
  std::unique_ptr<Device> device = db.OpenDevice();
  std::unique_ptr<EventStream> stream = Must(device->OpenStream({.retry_min_ms = 1}));
};

absl::Status AcceptAny(const Batch& /*batch*/) { return absl::OkStatus(); }

TEST_CASE_FIXTURE(OneStream, "callbacks run on the caller's thread, with the caller's tag") {
  CHECK(Must(stream->Poll(AcceptAny, 0ms)) == 0);
  CHECK_FALSE(Must(stream->Next(5ms)).has_value());
  constexpr uint64_t kTag = std::numeric_limits<uint64_t>::max();
  const Subscription subscription = Must(stream->Subscribe({.table = "ping"}, kTag));
  CHECK(subscription.tag() == kTag);
  const std::thread::id caller = std::this_thread::get_id();
  CHECK(Must(stream->Poll(
            [&](const Batch& batch) {
              CHECK(std::this_thread::get_id() == caller);
              CHECK(batch.tag() == kTag);
              CHECK(batch.kind() == BatchKind::kReady);
              return absl::OkStatus();
            },
            kPatience)) == 1);

  CHECK_FALSE(stream->Subscribe({.table = "pnig"}).ok());
  CHECK(Must(stream->Poll(AcceptAny, 20ms)) == 0);
}

TEST_CASE_FIXTURE(OneStream, "the descriptor is readable exactly while something waits") {
  const Subscription subscription = SubscribeAndAck();
  CHECK_FALSE(Readable(0ms));
  db.Run("INSERT INTO ping VALUES (1)");
  CHECK(Readable(kPatience));
  db.Run("INSERT INTO ping VALUES (2)");
  WaitUntil("two batches", [&] { return device->statistics().queued_batches == 2; });
  CHECK(Must(stream->Next(0ms)).has_value());
  CHECK(Readable(0ms));
  CHECK(Must(stream->Next(0ms)).has_value());
  CHECK_FALSE(Readable(0ms));

  INFO("a watcher that reads from the pipe");
  db.Run("INSERT INTO ping VALUES (3)");
  REQUIRE(Readable(kPatience));
  std::array<char, 64> bytes = {};
  CHECK(read(stream->fd(), bytes.data(), bytes.size()) > 0);
  CHECK(Must(stream->Poll(AcceptAny, 0ms)) == 1);
  CHECK(Must(stream->Poll(AcceptAny, 0ms)) == 0);
  db.Run("INSERT INTO ping VALUES (4)");
  CHECK(Readable(kPatience));

  Must(device->Close());
  while (stream->Poll(AcceptAny, 0ms).ok()) {
  }
  CHECK(Readable(0ms));
}

TEST_CASE_FIXTURE(OneStream, "Interrupt wakes the waiting reader, or else the next one" *
                                 doctest::test_suite("concurrent")) {
  stream->Interrupt();
  CHECK_FALSE(Must(stream->Next()).has_value());

  auto waiting = std::async(std::launch::async, [&] {
    absl::StatusOr<size_t> calls = stream->Poll(AcceptAny);
    while (absl::IsFailedPrecondition(calls.status())) calls = stream->Poll(AcceptAny);
    return calls;
  });
  WaitUntil("a second reader to be refused",
            [&] { return absl::IsFailedPrecondition(stream->Next(0ms).status()); });
  stream->Interrupt();
  CHECK(Must(waiting.get()) == 0);

  const Subscription subscription = Must(stream->Subscribe({.table = "ping"}));
  CHECK(Must(stream->Poll(AcceptAny, kPatience)) == 1);
}

TEST_CASE_FIXTURE(OneStream, "a callback may do anything but read its own stream") {
  Subscription first = Must(stream->Subscribe({.table = "ping"}, 1));
  Subscription second;
  Must(stream->Poll(
      [&](const Batch& batch) {
        CHECK(stream->Poll(AcceptAny).status() == Error{Code::kFailedPrecondition});
        CHECK(stream->Next().status() == Error{Code::kFailedPrecondition});
        CHECK(stream->Ack(batch) == absl::OkStatus());
        second = Must(stream->Subscribe({.table = "ping"}, 2));
        CHECK(first.Cancel() == absl::OkStatus());
        CHECK(device->Close() == absl::OkStatus());
        return absl::OkStatus();
      },
      kPatience));

  Strings rest;
  while (stream
             ->Poll([&](const Batch& batch) {
               if (batch.kind() != BatchKind::kReady)
                 rest.push_back(
                     absl::StrCat(batch.tag(), std::string(BatchKindName(batch.kind()))));
               return absl::OkStatus();
             })
             .ok()) {
  }
  std::sort(rest.begin(), rest.end());
  CHECK(rest == Strings{"1closed", "2closed"});
}

TEST_CASE_FIXTURE(OneStream, "a callback that throws has rejected its batch") {
  const Subscription subscription = SubscribeAndAck();
  db.Run("INSERT INTO ping VALUES (1)");
  std::string id;
  CHECK_THROWS_AS(stream
                      ->Poll(
                          [&](const Batch& batch) -> absl::Status {
                            id = batch[0].id();
                            throw std::logic_error("broken consumer");
                          },
                          kPatience)
                      .IgnoreError(),
                  std::logic_error);
  const Batch again = NextBatch(*stream);
  REQUIRE(again.size() == 1);
  CHECK(again[0].id() == id);
}

TEST_CASE_FIXTURE(OneStream, "cancelling drops queued batches, and closed comes once and last") {
  Subscription subscription = SubscribeAndAck();
  db.Run("INSERT INTO ping VALUES (1)");
  REQUIRE(Readable(kPatience));
  Must(subscription.Cancel());
  CHECK(subscription.Cancel() == absl::OkStatus());
  const Batch last = NextBatch(*stream);
  CHECK(last.kind() == BatchKind::kClosed);
  CHECK(last.position().empty());
  Must(stream->Reject(last));
  subscription = {};
  db.Run("INSERT INTO ping VALUES (2)");
  db.WaitFor("SELECT count(*) = 0 FROM postg_realtime.subscriptions");
  Must(device->Close());
  CHECK(stream->Next().status() == Error{Code::kCancelled});
}

TEST_CASE_FIXTURE(OneStream,
                  "a handle moves, and dropping or overwriting it ends its subscription") {
  Subscription first = SubscribeAndAck(1);
  Subscription second = SubscribeAndAck(2);
  const std::string id = second.id();
  CHECK(first.id() != id);
  first = std::move(second);
  CHECK(first.id() == id);
  const Batch closed = NextBatch(*stream);
  CHECK(closed.kind() == BatchKind::kClosed);
  CHECK(closed.tag() == 1);
  db.WaitFor("SELECT count(*) = 1 FROM postg_realtime.subscriptions");

  Subscription empty;
  CHECK_FALSE(empty.Pause().ok());
  CHECK_FALSE(empty.Resume().ok());
  CHECK_FALSE(empty.Cancel().ok());
  CHECK_FALSE(empty.position().ok());
  CHECK_FALSE(empty.match_mode().ok());
}

TEST_CASE_FIXTURE(OneStream, "a batch is acknowledged only on its own stream") {
  const Subscription subscription = Must(stream->Subscribe({.table = "ping"}));
  const Batch ready = NextBatch(*stream);
  auto other = Must(device->OpenStream());
  CHECK(other->Ack(ready) == Error{Code::kInvalidArgument});
  CHECK(other->Reject(ready) == Error{Code::kInvalidArgument});
}

TEST_CASE_FIXTURE(OneStream,
                  "a closed device refuses new work" * doctest::test_suite("concurrent")) {
  auto waiting = std::async(std::launch::async, [&] { return stream->Next().status(); });
  Must(device->Close());
  CHECK(device->Close() == absl::OkStatus());
  const Error closed = {Code::kCancelled};
  CHECK(waiting.get() == closed);
  CHECK(stream->Subscribe({.table = "ping"}).status() == closed);
  CHECK(stream->SubscribeAsync({.table = "ping"}).status() == closed);
  CHECK(device->OpenStream().status() == closed);
  CHECK(device->MakeSubscribable("ping") == closed);
  CHECK(device->ListPermanent().status() == closed);
}

}  // namespace
}  // namespace pgrt::test
