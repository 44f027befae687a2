#ifndef PGRT_EVENT_STREAM_H_
#define PGRT_EVENT_STREAM_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "pgrt/batch.h"
#include "pgrt/export.h"
#include "pgrt/spec.h"
#include "pgrt/subscription.h"

namespace pgrt {
namespace internal {
class Engine;
}

// A timeout that never passes. Any negative one means the same.
inline constexpr std::chrono::milliseconds kNoTimeout{-1};

// A bounded queue of batches for any number of subscriptions. `Poll` and `Next` allow one reader
// at a time, on any thread, and fail rather than wait for another. Everything else is thread-safe,
// and may be called from a callback. Destroying the stream ends or detaches its subscriptions.
class PGRT_EXPORT EventStream {
 public:
  EventStream(const EventStream&) = delete;
  EventStream& operator=(const EventStream&) = delete;
  ~EventStream();

  // Waits until the spec is accepted or refused. Every matching change that commits after this
  // returns is delivered. A refused spec puts nothing on the stream.
  absl::StatusOr<Subscription> Subscribe(const SubscriptionSpec& spec, uint64_t tag = 0);

  // Returns at once and answers through the stream, with `ready` or `error`. Requests that wait
  // together share round trips. Fails only if the device is closed or fenced.
  absl::StatusOr<Subscription> SubscribeAsync(const SubscriptionSpec& spec, uint64_t tag = 0);

  // Waits up to `timeout` for a batch, then calls `on_batch` on this thread for each batch that is
  // queued by then. An OK result acknowledges the batch; any other, or an exception, rejects it.
  // Returns how many calls it made: zero after a timeout or `Interrupt`. Once the device is closed
  // or fenced and the queue is empty, returns kCancelled or kAborted.
  absl::StatusOr<size_t> Poll(absl::FunctionRef<absl::Status(const Batch&)> on_batch,
                              std::chrono::milliseconds timeout = kNoTimeout);

  // Like `Poll`, but returns one batch, to acknowledge or reject later.
  absl::StatusOr<std::optional<Batch>> Next(std::chrono::milliseconds timeout = kNoTimeout);

  // Marks `batch`, and its subscription's earlier batches, as handled.
  absl::Status Ack(const Batch& batch);

  // Drops the subscription's later batches and, after a backoff, redelivers from its last
  // acknowledged position. Later calls about the dropped batches do nothing. `ready`, `closed` and
  // `error` are never delivered twice, and rejecting initial rows ends in `error`.
  absl::Status Reject(const Batch& batch);

  // Makes the waiting `Poll` or `Next`, or else the next one, return without a batch.
  // Async-signal-safe.
  void Interrupt();

  // A pipe that is readable while a batch or an error is waiting, and unchanged by reconnects.
  // Watch it, but do not close it. A watcher that has to read from it may: a `Poll` or `Next`
  // that finds the queue empty arms it again.
  int fd() const;

 private:
  friend class Device;
  EventStream(std::shared_ptr<internal::Stream> stream, std::weak_ptr<internal::Engine> engine);

  std::shared_ptr<internal::Stream> stream_;
  std::weak_ptr<internal::Engine> engine_;
};

}  // namespace pgrt

#endif  // PGRT_EVENT_STREAM_H_
