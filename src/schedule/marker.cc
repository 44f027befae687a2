#include "schedule/marker.h"

#include <algorithm>
#include <vector>

#include "deliver/stream.h"

namespace pgrt::internal {
namespace {

// Marks the end of the last window that `cursor` has finished, unless the member has been sent part
// of the next one.
bool MarkFinishedWindow(Member& member, const Position& cursor, const OwedMark& owed) {
  Position end{.epoch = cursor.epoch, .base = cursor.base};
  return end.Covers(*owed.sent) &&
         member.stream->SendMark(member, MakeSignal(BatchKind::kMark, Share(std::move(end))));
}

}  // namespace

void Marker::BeginRound() {
  if (goal_) return;
  goal_ = lanes_.live();
  began_at_ = Clock::now();
}

bool Marker::Holds(const Lane& lane) const {
  return lane.kind.marks && goal_ && !lane.queue.empty() &&
         lane.queue.front()->from->Covers(*goal_);
}

Clock::time_point Marker::EndRound(std::span<Lane* const> lanes) {
  std::vector<Lane*> marked;
  for (Lane* lane : lanes) {
    if (lane->kind.marks) marked.push_back(lane);
  }
  if (marked.empty()) {
    goal_ = nullptr;
    return kNever;
  }
  const Clock::time_point now = Clock::now();
  for (const Lane* lane : lanes) {
    const Clock::time_point until = std::min(WaitFor(*lane), began_at_ + patience_);
    const auto shares_a_stream = [&](const Lane* other) {
      return other->audience.SharesStreamWith(lane->audience);
    };
    if (now < until && std::any_of(marked.begin(), marked.end(), shares_a_stream)) return until;
  }

  const PayloadRef at_goal = MakeSignal(BatchKind::kMark, goal_);
  for (Lane* lane : marked) SendMarks(*lane, at_goal);
  // Only a later goal lets the held lanes go on, or covers a member that was ahead of this one.
  return std::exchange(goal_, nullptr) == lanes_.live() ? kNever : now;
}

Clock::time_point Marker::WaitFor(const Lane& lane) const {
  Clock::time_point until;
  if (!lane.queue.position()->Covers(*goal_)) {
    // One that a large window has just detached was last complete a poll before that window, and a
    // poll's wait is no longer than `patience_`.
    if (lane.queue.attached() && !lane.queue.empty()) {
      until = lane.queue.front()->read_at + patience_;
    } else if (lane.reading.was_attached) {
      until = lane.reading.complete_at + 2 * patience_;
    }
  }
  const Clock::time_point now = Clock::now();
  for (const Cohort* cohort : lane.audience.with_backlog) {
    if (until > now) break;
    const Slice& oldest = *cohort->checked->backlog.front().slice;
    if (!oldest.from->Covers(*goal_)) until = oldest.stretch->read_at + patience_;
  }
  return until;
}

void Marker::SendMarks(Lane& lane, const PayloadRef& at_goal) {
  absl::erase_if(lane.owed_marks, [&](auto& entry) {
    Member& member = *entry.first;
    OwedMark& owed = entry.second;
    const PositionRef cursor =
        lane.audience.group(roster_[member].ticket.group).cohort->cursor.position();
    if (!cursor->Covers(*goal_)) {
      owed.overdue = true;
      return MarkFinishedWindow(member, *cursor, owed);
    }
    if (goal_->Covers(*owed.sent)) return member.stream->SendMark(member, at_goal);
    // The next round will do, but a lane that reads for itself could be ahead of every goal.
    owed.overdue = !lane.queue.attached();
    return false;
  });
}

void Marker::NoteSending(Lane& lane, Member& member, const Position& from, PositionRef to) {
  OwedMark& owed = lane.owed_marks[&member];
  if (owed.overdue && MarkFinishedWindow(member, from, owed)) owed.overdue = false;
  owed.sent = std::move(to);
}

}  // namespace pgrt::internal
