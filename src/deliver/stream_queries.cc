// The part of `Stream` that only live queries and marks need.

#include "base/status.h"
#include "deliver/stream.h"

namespace pgrt::internal {

absl::Status Stream::SetLimit(Member& member, int64_t limit) {
  if (limit < 1) return Invalid("limit must be a whole number, 1 or more");
  const Lock lock(mutex_);
  if (StateOf(member).ledger.ended()) {
    return absl::FailedPreconditionError("the subscription has ended");
  }
  const auto query = queries_.find(&member);
  if (query == queries_.end() || !query->second.ordered) {
    return absl::FailedPreconditionError("only a live query with order_by can have a limit");
  }
  if (std::exchange(query->second.limit, limit) != limit) NoteChangedWishes(member);
  return absl::OkStatus();
}

int64_t Stream::LimitOf(const Member& member) const {
  const Lock lock(mutex_);
  return queries_.at(&member).limit;
}

void Stream::SetReport(const Member& member, std::shared_ptr<const QueryReport> report) {
  const Lock lock(mutex_);
  const auto query = queries_.find(&member);
  if (query != queries_.end()) query->second.report = std::move(report);
}

std::vector<Dependency> Stream::DependenciesOf(const Member& member) const {
  const Lock lock(mutex_);
  const auto query = queries_.find(&member);
  if (query == queries_.end() || !query->second.report) return {};
  return query->second.report->dependencies;
}

bool Stream::HasTakenReady(const Member& member) const {
  const Lock lock(mutex_);
  return StateOf(member).has_taken_ready;
}

bool Stream::SendResult(Member& member, std::span<const PayloadRef> batches,
                        const PositionRef& position, const Cursor* cursor) {
  const Lock lock(mutex_);
  Member::State& state = StateOf(member);
  if (state.paused || state.ledger.rewinding() || state.ledger.ended()) return false;
  if (queue_.full() && !batches.empty()) {
    state.ledger.NoteNoRoom(batches.back()->changed_at);
    return false;
  }
  if (state.cursor == nullptr) queries_.at(&member).starts_over = false;
  for (const PayloadRef& batch : batches) {
    if (batch->kind == BatchKind::kReady) state.ready = true;
    if (batch->kind == BatchKind::kEvents) ++hub_->monitor.batches_delivered;
    hub_->monitor.items_delivered += std::ssize(batch->items);
    Push(member, batch, state.ledger.SendResult(CursorOf(state), batch->position));
  }
  state.ledger.MoveTo(position);
  state.ledger.NoteServedAgain();
  state.cursor = cursor;
  if (!holdups_.empty() && state.ledger.rejections() == 0) holdups_.erase(&member);
  if (queue_.full()) Announce();
  return true;
}

void Stream::AnnounceResults() {
  const Lock lock(mutex_);
  if (!queue_.empty()) Announce();
}

bool Stream::SendMark(Member& member, PayloadRef mark) {
  const Lock lock(mutex_);
  Member::State& state = StateOf(member);
  if (state.paused || state.ledger.rewinding() || state.ledger.ended()) return false;
  const uint64_t number = state.ledger.SendMark(CursorOf(state));
  Push(member, std::move(mark), number);
  Announce();
  return true;
}

}  // namespace pgrt::internal
