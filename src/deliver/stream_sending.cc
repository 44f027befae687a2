// The part of `Stream` by which the device sends batches and moves members.

#include <utility>

#include "base/prefetch.h"
#include "deliver/stream.h"

namespace pgrt::internal {

absl::Status Stream::SendInitial(Member& member, PayloadRef rows, Clock::time_point deadline) {
  const Lock lock(mutex_);
  Member::State& state = StateOf(member);
  while (!state.ledger.ended() && (queue_.full() || state.paused)) {
    if (queue_.full()) holdups_.try_emplace(&member, HeldUpBy(kQueueIsFull));
    if (may_load_.WaitUntil(mutex_, deadline)) continue;
    return absl::DeadlineExceededError(
        "the initial load stalled because its rows were not taken; poll the stream, or raise "
        "initial_timeout_ms");
  }
  if (state.ledger.ended()) return absl::CancelledError("the subscription has ended");
  holdups_.erase(&member);
  hub_->monitor.items_delivered += std::ssize(rows->items);
  ++hub_->monitor.batches_delivered;
  Push(member, std::move(rows), state.ledger.SendInitialRows());
  Announce();
  return absl::OkStatus();
}

void Stream::SendReady(Member& member, PayloadRef ready) {
  const Lock lock(mutex_);
  Member::State& state = StateOf(member);
  if (state.ledger.ended()) return;
  state.ready = true;
  holdups_.erase(&member);
  const uint64_t number = state.ledger.SendReady(ready->position);
  Push(member, std::move(ready), number);
  Announce();
}

void Stream::Deliver(std::span<Parcel> parcels, const PositionRef& from,
                     std::vector<Member*>& refused) {
  int64_t batches = 0;
  int64_t items = 0;
  int64_t gaps = 0;
  const Lock lock(mutex_);
  const bool was_full = queue_.full();
  for (size_t index = 0; index < parcels.size(); ++index) {
    if (index + 2 * kPrefetchDistance < parcels.size()) {
      Prefetch(parcels[index + 2 * kPrefetchDistance].member);
      const MemberRef* const listed =
          &members_[parcels[index + kPrefetchDistance].member->place_in_stream_];
      Prefetch(listed);
    }
    Parcel& parcel = parcels[index];
    Member::State& state = StateOf(*parcel.member);
    if (was_full || state.paused || state.ledger.rewinding() || state.ledger.ended() ||
        (state.shared && !NarrowToPortion(parcel))) {
      if (was_full && !state.shared) state.ledger.NoteNoRoom(parcel.payload->changed_at);
      if (refused.empty() || refused.back() != parcel.member) refused.push_back(parcel.member);
      continue;
    }
    if (!parcel.payload) continue;
    if (!mark_requests_.empty()) AnswerBefore(parcel, from);
    ++batches;
    items += std::ssize(parcel.payload->items);
    gaps += parcel.payload->kind == BatchKind::kGap ? 1 : 0;
    Push(*parcel.member, std::move(parcel.payload), state.ledger.SendChanges(from));
  }
  if (batches == 0) return;
  Announce();
  hub_->monitor.batches_delivered += batches;
  hub_->monitor.items_delivered += items;
  hub_->monitor.gaps += gaps;
}

void Stream::Follow(Member& member, const Cursor& cursor) {
  const Lock lock(mutex_);
  Member::State& state = StateOf(member);
  if (state.ledger.ended()) return;
  if (state.ledger.owes_gap()) SendGapLocked(member, GapReason::kSchema, nullptr);
  state.cursor = &cursor;
  state.ledger.NoteServedAgain();
  // Whether one that keeps rejecting is over that shows only when it acknowledges.
  if (!holdups_.empty() && state.ledger.rejections() == 0) holdups_.erase(&member);
}

void Stream::Leave(Member& member) {
  const Lock lock(mutex_);
  Member::State& state = StateOf(member);
  if (state.cursor != nullptr) state.ledger.Leave(std::exchange(state.cursor, nullptr)->position());
}

Millis Stream::Rewind(Member& member) {
  const Lock lock(mutex_);
  Ledger& ledger = StateOf(member).ledger;
  const bool rejected = !member.shared() || ledger.rewinding();
  if (rejected) ledger.Rewind();
  if (StateOf(member).live) queries_.at(&member).starts_over = true;
  if (member.shared()) BeginAssignment(member);
  if (!rejected) return Millis(0);
  return Backoff(std::max(ledger.rejections() - 1, 0), Millis(options_.retry_min_ms),
                 Millis(options_.retry_max_ms));
}

void Stream::Restart(Member& member, const PositionRef& position) {
  const Lock lock(mutex_);
  Ledger& ledger = StateOf(member).ledger;
  if (!ledger.ended()) ledger.Restart(position);
  ReviewAnswer(member);
}

void Stream::SendGap(Member& member, GapReason reason, PositionRef position) {
  const Lock lock(mutex_);
  if (!StateOf(member).ledger.ended()) SendGapLocked(member, reason, std::move(position));
}

void Stream::SendGapLocked(Member& member, GapReason reason, PositionRef position) {
  Ledger& ledger = StateOf(member).ledger;
  const uint64_t number = ledger.SendGap(std::move(position));
  if (number == 0) return;
  Push(member, MakeSignal(BatchKind::kGap, ledger.skip_through(), reason), number);
  ++hub_->monitor.gaps;
  Announce();
}

void Stream::Push(Member& member, PayloadRef payload, uint64_t number) {
  StateOf(member).ledger.NoteQueued(payload->changed_at);
  queue_.Push({members_[member.place_in_stream_], std::move(payload), number});
}

void Stream::Announce() {
  if (queue_.full()) full_ = true;
  if (!std::exchange(raised_, true)) readable_->Raise();
}

}  // namespace pgrt::internal
