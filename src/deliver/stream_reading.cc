// The consumer's part of `Stream`: waiting for batches, taking them and settling them.

#include <poll.h>

#include <utility>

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
  const Lock lock(mutex_);
  if (std::exchange(reading_, true)) return SecondReader();
  try {
    absl::StatusOr<size_t> calls = CallForEach(on_batch, timeout);
    reading_ = false;
    return calls;
  } catch (...) {
    reading_ = false;
    throw;
  }
}

absl::StatusOr<size_t> Stream::CallForEach(absl::FunctionRef<absl::Status(const Batch&)> on_batch,
                                           Millis timeout) {
  PGRT_ASSIGN_OR_RETURN(const bool arrived, AwaitBatch(timeout));
  if (!arrived) return 0;

  size_t calls = 0;
  std::optional<Batch> in_hand;
  const uint64_t last = queue_.popped() + queue_.size();
  while (SkipDropped() && queue_.popped() < last && (calls == 0 || !TakeInterrupt())) {
    Batch next = Pop();
    bool handled = false;
    try {
      const Unlock unlock(mutex_);
      // Frees the batch before, outside the lock.
      in_hand = std::move(next);
      handled = on_batch(*in_hand).ok();
    } catch (...) {
      SettleLocked(*in_hand, false);
      throw;
    }
    ++calls;
    SettleLocked(*in_hand, handled);
  }
  return calls;
}

absl::StatusOr<std::optional<Batch>> Stream::Next(Millis timeout) {
  const Lock lock(mutex_);
  if (std::exchange(reading_, true)) return SecondReader();
  const absl::StatusOr<bool> arrived = AwaitBatch(timeout);
  reading_ = false;
  PGRT_RETURN_IF_ERROR(arrived.status());
  return *arrived ? std::optional(Pop()) : std::nullopt;
}

absl::Status Stream::Settle(const Batch& batch, bool acknowledge) {
  if (batch.member_ == nullptr || batch.member_->stream.get() != this) {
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

absl::StatusOr<bool> Stream::AwaitBatch(Millis timeout) {
  const bool unlimited = timeout < Millis(0) || timeout > std::chrono::years(10);
  const Clock::time_point deadline = unlimited ? kNever : Clock::now() + timeout;
  while (!TakeInterrupt()) {
    if (SkipDropped()) return true;
    if (!final_.ok()) return final_;
    if (Clock::now() >= deadline) break;
    const Unlock unlock(mutex_);
    if (WaitFor(readable_->fd(), POLLIN, interrupt_pipe_.get(), deadline) < 0) {
      interrupt_pipe_->Clear();
    }
  }
  return false;
}

Batch Stream::Pop() {
  if (queue_.size() > kPrefetchDistance) {
    Prefetch(queue_[kPrefetchDistance].recipient.get());
    Prefetch(queue_[kPrefetchDistance].payload.get());
  }
  auto entry = queue_.Pop();
  StateOf(*entry.recipient).ledger.NoteTaken(entry.number, entry.payload->changed_at);
  if (entry.recipient->shared()) NoteTaken(*entry.recipient, *entry.payload, entry.number);
  if (entry.payload->kind == BatchKind::kReady) {
    Member::State& state = StateOf(*entry.recipient);
    state.has_taken_ready = state.has_taken_ready || !state.ledger.IsDropped(entry.number);
  }
  if (queue_.empty() && final_.ok()) {
    readable_->Clear();
    raised_ = false;
  }
  if (full_.load(std::memory_order_relaxed) && !queue_.full()) {
    full_ = false;
    hub_->changed.Wake();
    hub_->changed_queries.Wake();
    may_load_.NotifyAll();
  }
  return {std::move(entry.recipient), std::move(entry.payload), entry.number};
}

bool Stream::SkipDropped() {
  while (!queue_.empty()) {
    const auto& entry = queue_[0];
    const Member::State& state = StateOf(*entry.recipient);
    // A live query is sent `ready` anew, after its rows.
    const bool wanted =
        !state.ledger.IsDropped(entry.number) ||
        (entry.payload->kind == BatchKind::kReady && !state.ledger.ended() && !state.live);
    if (wanted && (!state.shared || MayHandOver(*entry.recipient, *entry.payload))) return true;
    Pop();
  }
  return false;
}

void Stream::SettleLocked(const Batch& batch, bool acknowledge) {
  Member& member = *batch.member_;
  Ledger& ledger = StateOf(member).ledger;
  const Payload& payload = *batch.payload_;
  if (acknowledge) {
    const bool was_rejecting = ledger.rejections() > 0;
    ledger.Acknowledge(batch.sequence_, payload.position, payload.changed_at);
    ReviewAnswer(member);
    if (was_rejecting && ledger.rejections() == 0) holdups_.erase(&member);
    return;
  }
  const Ledger::Rejection rejection =
      ledger.Reject(batch.sequence_, payload.kind, payload.position, StateOf(member).live);
  ReviewAnswer(member);
  if (rejection != Ledger::Rejection::kIgnored) ++hub_->monitor.rejections;
  if (rejection == Ledger::Rejection::kRewinding) {
    holdups_.try_emplace(&member, HeldUpBy("the consumer rejects batches, which are sent again"));
    NoteChangedWishes(member);
  } else if (rejection == Ledger::Rejection::kOfInitialRows) {
    EndLocked(member,
              absl::AbortedError(
                  "initial rows were rejected, and cannot be delivered again; subscribe again"),
              true);
  }
}

}  // namespace pgrt::internal
