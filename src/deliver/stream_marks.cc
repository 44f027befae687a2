// The part of `Stream` that answers `Subscription::Mark`.

#include <utility>

#include "deliver/stream.h"

namespace pgrt::internal {

absl::StatusOr<uint64_t> Stream::RequestMark(Member& member) {
  if (member.shared()) {
    return absl::FailedPreconditionError(
        "a shared subscription takes no requests for marks, as a change may go to another replica; "
        "subscribe without shared");
  }
  const Lock lock(mutex_);
  if (StateOf(member).ledger.ended()) {
    return absl::FailedPreconditionError("the subscription has ended");
  }
  AddMarkRequest(member, ++last_mark_request_, Clock::now());
  return last_mark_request_;
}

void Stream::AddMarkRequest(Member& member, uint64_t request, Clock::time_point made_at) {
  const bool live = StateOf(member).live;
  mark_requests_[&member].Add(request, made_at);
  hub_->asking_for_marks[live ? 1 : 0].Post(weak_from_this());
  (live ? hub_->changed_queries : hub_->changed).Wake();
}

bool Stream::AnswerMarkRequests(bool live, const PositionRef& read, Clock::time_point read_at) {
  const Lock lock(mutex_);
  bool any_left = false;
  for (auto next = mark_requests_.begin(); next != mark_requests_.end();) {
    const auto entry = next++;
    Member& member = *entry->first;
    MarkRequests& requests = entry->second;
    const Member::State& state = StateOf(member);
    if (state.live != live) continue;
    if (IsServed(member)) {
      const PositionRef sent = Union(CursorOf(state), state.ledger.skip_through());
      do {
        requests.Aim(read, read_at, sent);
      } while (!queue_.full() && SendAnswer(member, requests, *sent));
    }
    if (requests.empty()) {
      mark_requests_.erase(entry);
    } else {
      any_left = true;
    }
  }
  return any_left;
}

bool Stream::IsServed(const Member& member) const {
  const Member::State& state = StateOf(member);
  if (!state.ready || state.paused || state.ledger.rewinding()) return false;
  // A slow live query moves from result to result, without a cursor.
  return state.live ? !queries_.at(&member).starts_over : state.cursor != nullptr;
}

bool Stream::SendAnswer(Member& member, MarkRequests& requests, const Position& sent) {
  PayloadRef mark = requests.TakeAnswer(sent);
  if (!mark) return false;
  Member::State& state = StateOf(member);
  const uint64_t number = state.ledger.SendMark(CursorOf(state));
  unsettled_answers_[&member] = {mark->request, number};
  Push(member, std::move(mark), number);
  Announce();
  return true;
}

void Stream::AnswerBefore(const Parcel& parcel, const PositionRef& from) {
  Member& member = *parcel.member;
  const auto requests = mark_requests_.find(&member);
  if (requests == mark_requests_.end()) return;
  SendAnswer(member, requests->second, *Union(from, member.skip_through()));
  requests->second.NoteSending(parcel.payload->position);
}

void Stream::ReviewAnswer(Member& member) {
  if (unsettled_answers_.empty()) return;
  const auto answer = unsettled_answers_.find(&member);
  const Ledger& ledger = StateOf(member).ledger;
  if (answer == unsettled_answers_.end() || answer->second.batch > ledger.settled()) return;
  if (ledger.IsDropped(answer->second.batch)) AddMarkRequest(member, answer->second.request, {});
  unsettled_answers_.erase(answer);
}

}  // namespace pgrt::internal
