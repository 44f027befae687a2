// The consumer's side of `Stream`: waiting for batches, taking them and settling them.

#include <poll.h>

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "base/prefetch.h"
#include "base/status.h"
#include "deliver/stream.h"

namespace pgrt::internal {
namespace {

absl::Status SecondReader() {
  return absl::FailedPreconditionError(
      "the stream already has a reader; do not poll it from its own callback or from two threads");
}

}  // namespace

absl::StatusOr<size_t> Stream::Poll(absl::FunctionRef<absl::Status(const Batch&)> on_batch,
                                    Millis timeout) {
  Lock lock(mutex_);
  if (std::exchange(reading_, true)) return SecondReader();
  std::optional<Batch> in_hand;
  const absl::Cleanup stop_reading = [&] {
    // The callback has thrown.
    if (!lock.owns_lock()) {
      lock.lock();
      if (in_hand) SettleLocked(*in_hand, false);
    }
    reading_ = false;
  };
  PGRT_ASSIGN_OR_RETURN(const bool arrived, AwaitBatch(lock, timeout));
  if (!arrived) return 0;

  size_t calls = 0;
  const uint64_t last = popped_ + queue_.size();
  while (SkipDropped() && popped_ < last && (calls == 0 || !TakeInterrupt())) {
    Batch next = Pop();
    lock.unlock();
    // Frees the batch before, outside the lock.
    in_hand = std::move(next);
    const bool handled = on_batch(*in_hand).ok();
    ++calls;
    lock.lock();
    SettleLocked(*in_hand, handled);
  }
  return calls;
}

absl::StatusOr<std::optional<Batch>> Stream::Next(Millis timeout) {
  Lock lock(mutex_);
  if (std::exchange(reading_, true)) return SecondReader();
  const absl::Cleanup stop_reading = [&] { reading_ = false; };
  PGRT_ASSIGN_OR_RETURN(const bool arrived, AwaitBatch(lock, timeout));
  return arrived ? std::optional(Pop()) : std::nullopt;
}

absl::Status Stream::Settle(const Batch& batch, bool acknowledge) {
  if (batch.subscriber_ == nullptr || batch.subscriber_->stream.get() != this) {
    return Invalid("the batch is not from this stream");
  }
  const Lock lock(mutex_);
  SettleLocked(batch, acknowledge);
  return absl::OkStatus();
}

void Stream::Interrupt() {
  interrupted_ = true;
  interrupt_pipe_->Raise();
}

bool Stream::TakeInterrupt() {
  return interrupted_.load(std::memory_order_relaxed) && interrupted_.exchange(false);
}

absl::StatusOr<bool> Stream::AwaitBatch(Lock& lock, Millis timeout) {
  const bool unlimited = timeout < Millis(0) || timeout > std::chrono::years(10);
  const Clock::time_point deadline = unlimited ? kNever : Clock::now() + timeout;
  while (!TakeInterrupt()) {
    if (SkipDropped()) return true;
    if (!final_.ok()) return final_;
    if (Clock::now() >= deadline) break;
    lock.unlock();
    if (WaitFor(readable_->fd(), POLLIN, interrupt_pipe_.get(), deadline) < 0) {
      interrupt_pipe_->Clear();
    }
    lock.lock();
  }
  return false;
}

Batch Stream::Pop() {
  if (queue_.size() > kPrefetchDistance) {
    const Batch& coming = queue_[kPrefetchDistance].batch;
    Prefetch(coming.subscriber_.get());
    Prefetch(coming.payload_.get());
  }
  Batch batch = std::move(queue_.front().batch);
  queued_items_ -= static_cast<int64_t>(std::max<size_t>(batch.size(), 1));
  queued_bytes_ -= static_cast<int64_t>(queue_.front().bytes);
  queue_.pop_front();
  ++popped_;
  if (queue_.empty() && final_.ok()) {
    readable_->Clear();
    raised_ = false;
  }
  if (full_ && queued_items_ <= options_.max_queued_items / 2 &&
      queued_bytes_ <= options_.max_queued_bytes / 2) {
    full_ = false;
    hub_->worker.Wake();
    may_load_.notify_all();
  }
  return batch;
}

bool Stream::SkipDropped() {
  while (!queue_.empty()) {
    const Batch& batch = queue_.front().batch;
    const Subscriber& subscriber = *batch.subscriber_;
    if (batch.sequence_ > subscriber.dropped_through ||
        (batch.kind() == BatchKind::kReady && !subscriber.ended)) {
      return true;
    }
    Pop();
  }
  return false;
}

void Stream::SettleLocked(const Batch& batch, bool acknowledge) {
  Subscriber& subscriber = *batch.subscriber_;
  if (batch.sequence_ <= subscriber.settled) return;
  const Payload& payload = *batch.payload_;
  // Acknowledging a rejected `ready` must not take initial rows with it.
  const bool rejectable =
      payload.kind == BatchKind::kReady
          ? subscriber.settled + 1 < batch.sequence_
          : payload.kind == BatchKind::kEvents || payload.kind == BatchKind::kGap;
  if (acknowledge || !rejectable) {
    subscriber.settled = batch.sequence_;
    subscriber.rejections = 0;
    if (subscriber.loose_gap <= batch.sequence_) subscriber.loose_gap = 0;
    if (payload.position) subscriber.acked = payload.position;
    return;
  }

  ++hub_->monitor.rejections;
  if (subscriber.ended) {
    // All but its last batch.
    subscriber.settled = subscriber.dropped_through = subscriber.sent - 1;
  } else if (!subscriber.acked) {
    EndLocked(subscriber,
              absl::AbortedError("initial rows were rejected, and cannot be delivered again; "
                                 "subscribe again"),
              true);
  } else {
    subscriber.settled = subscriber.dropped_through = subscriber.sent;
    subscriber.rewinding = true;
    Notify(subscriber);
  }
}

}  // namespace pgrt::internal
