#include "deliver/ledger.h"

#include <algorithm>
#include <utility>

namespace pgrt::internal {

PositionRef Ledger::Acknowledged(const PositionRef& cursor) const {
  if (settled_ < sent_ || rewinding_ || ended_) return acknowledged_;
  const PositionRef sent = Union(cursor, skip_through_);
  // A batch can be acknowledged before the cursor has moved over its changes.
  const bool comparable = sent && acknowledged_ && acknowledged_->epoch == sent->epoch;
  return comparable ? Union(sent, acknowledged_) : sent;
}

uint64_t Ledger::SendReady(const PositionRef& start) {
  skip_through_ = start;
  // With no initial rows before it, there is nothing to acknowledge.
  if (++sent_ == 1) Acknowledge(1, start);
  return sent_;
}

uint64_t Ledger::SendChanges(const PositionRef& cursor) {
  if (skip_through_ && cursor->Covers(*skip_through_)) skip_through_ = nullptr;
  if (settled_ == sent_) acknowledged_ = Union(cursor, skip_through_);
  return ++sent_;
}

uint64_t Ledger::SendGap(PositionRef position) {
  if (rewinding_) {
    // One with a position is sent again when its cause is met again.
    if (!position) loose_gap_ = dropped_through_;
    return 0;
  }
  if (settled_ == sent_) acknowledged_ = skip_through_;
  if (position) {
    skip_through_ = std::move(position);
  } else {
    loose_gap_ = sent_ + 1;
  }
  return ++sent_;
}

uint64_t Ledger::SendResult(const PositionRef& cursor, const PositionRef& position) {
  const uint64_t number = SendMark(cursor);
  if (position) skip_through_ = position;
  return number;
}

uint64_t Ledger::SendMark(const PositionRef& cursor) {
  acknowledged_ = Acknowledged(cursor);
  return ++sent_;
}

uint64_t Ledger::SendLast(const PositionRef& cursor, bool drop_outstanding) {
  acknowledged_ = Acknowledged(cursor);
  ended_ = true;
  if (drop_outstanding) DropOutstanding();
  return ++sent_;
}

void Ledger::NoteQueued(int64_t changed_at) {
  if (changed_at <= 0) {
    if (trailing_signals_ < UINT8_MAX) ++trailing_signals_;
    return;
  }
  trailing_signals_ = 0;
  if (oldest_ms_ == 0) oldest_ms_ = changed_at / 1000;
}

void Ledger::NoteTaken(uint64_t batch, int64_t changed_at) {
  // What a live query is sent after a rejection is newer than the change that it makes up for.
  if (changed_at > 0 && batch == settled_ + 1 && rejections_ == 0) oldest_ms_ = changed_at / 1000;
}

void Ledger::NoteNoRoom(int64_t changed_at) {
  if (changed_at <= 0) return;
  lacks_room_ = true;
  if (oldest_ms_ == 0) oldest_ms_ = changed_at / 1000;
}

void Ledger::NoteServedAgain() {
  lacks_room_ = false;
  ForgetSettledChanges();
}

void Ledger::ForgetSettledChanges() {
  if (unacknowledged() <= trailing_signals_ && rejections_ == 0 && !lacks_room_) oldest_ms_ = 0;
}

void Ledger::Acknowledge(uint64_t batch, const PositionRef& position, int64_t changed_at) {
  if (batch <= settled_) return;
  settled_ = batch;
  rejections_ = 0;
  if (loose_gap_ <= batch) loose_gap_ = 0;
  if (position) acknowledged_ = position;
  if (changed_at > 0) oldest_ms_ = changed_at / 1000;
  ForgetSettledChanges();
}

Ledger::Rejection Ledger::Reject(uint64_t batch, BatchKind kind, const PositionRef& position,
                                 bool can_start_over) {
  // Acknowledging a rejected `ready` or `mark` must not take earlier batches with it.
  const bool repeatable = kind == BatchKind::kReady || kind == BatchKind::kMark
                              ? settled_ + 1 < batch
                              : kind != BatchKind::kClosed && kind != BatchKind::kError;
  if (batch <= settled_ || !repeatable) {
    Acknowledge(batch, position);
    return Rejection::kIgnored;
  }
  if (ended_) {
    settled_ = dropped_through_ = sent_ - 1;
    return Rejection::kAfterEnd;
  }
  if (!acknowledged_ && !can_start_over) return Rejection::kOfInitialRows;
  DropOutstanding();
  rewinding_ = true;
  rejections_ = std::min<uint8_t>(rejections_, 60) + 1;
  return Rejection::kRewinding;
}

void Ledger::Rewind() {
  rewinding_ = false;
  skip_through_ = acknowledged_;
}

void Ledger::Restart(const PositionRef& position) {
  DropOutstanding();
  skip_through_ = acknowledged_ = position;
  lacks_room_ = false;
  oldest_ms_ = 0;
}

}  // namespace pgrt::internal
