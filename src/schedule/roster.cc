#include "schedule/roster.h"

#include <algorithm>

#include "deliver/stream.h"

namespace pgrt::internal {

namespace {

bool IsResting(const Roster::Subscriber& subscriber) {
  using enum SubscriberState;
  const SubscriberState state = subscriber.state;
  // A standby is not behind.
  if (state == kPaused && subscriber.member->shared()) return false;
  return state != kFollowing && state != kLoading && state != kEnded;
}

}  // namespace

void Roster::Admit(Registration registration) {
  Member& member = *registration.member;
  if (registration.recompiled && member.seat == Member::kNoSeat) return;
  if (!registration.recompiled) {
    member.seat = subscribers_.Take();
    ++resting_;
    checkpoints_.Add(member, std::move(registration.row_id));
  }
  Subscriber& subscriber = subscribers_[member.seat];
  if (registration.recompiled && (subscriber.access_changed || !subscriber.viewer->access->SameAs(
                                                                   *registration.viewer->access))) {
    member.stream->SendGap(member, GapReason::kSchema, nullptr);
  }
  subscriber = {.member = &member,
                .viewer = std::move(registration.viewer),
                .filter = std::move(registration.filter),
                .ticket = {},
                .marks = registration.recompiled ? subscriber.marks : registration.marks};
  Note(member, Occasion::kReleased);
}

void Roster::Note(Member& member, Occasion occasion) {
  if (member.seat == Member::kNoSeat) return;
  Subscriber& subscriber = subscribers_[member.seat];
  const Wishes wishes = member.stream->WishesOf(member);
  const SubscriberState next = NextState(subscriber.state, occasion, wishes);
  if (next != subscriber.state || occasion == Occasion::kReleased) Enter(subscriber, next, wishes);
}

void Roster::Enter(Subscriber& subscriber, SubscriberState state, Wishes wishes) {
  if (IsResting(subscriber)) --resting_;
  subscriber.state = state;
  if (IsResting(subscriber)) ++resting_;
  if (state == SubscriberState::kFollowing) return;
  Member& member = *subscriber.member;
  Stream& stream = *member.stream;
  if (state == SubscriberState::kAwaitingRoom) {
    // It may have been waiting on its lane already.
    const Lane* const lane = subscriber.lane;
    stream.SetHoldup(member, HeldUpBy(kQueueIsFull, lane ? lane->pumping.holdup : nullptr));
  }
  LeaveLane(subscriber);
  switch (state) {
    case SubscriberState::kUnplaced:
      unplaced_.push_back(member.seat);
      break;
    case SubscriberState::kLoading:
      to_load_.push_back(member.seat);
      break;
    case SubscriberState::kRecompiling: {
      SubscriptionSpec spec = CanonicalSpec(subscriber.filter);
      spec.role = subscriber.viewer->identity.role;
      spec.settings = subscriber.viewer->identity.settings;
      registrar_.Submit(std::make_unique<Request>(Request{
          .purpose = Request::Purpose::kRecompile,
          .spec = std::move(spec),
          .member = stream.Retain(member),
          .table_id = subscriber.filter.shape->table->id,
      }));
      break;
    }
    case SubscriberState::kBackingOff:
      retries_.emplace(Clock::now() + stream.Rewind(member), stream.Retain(member));
      break;
    case SubscriberState::kAwaitingRoom: {
      AwaitingRoom& awaiting = awaiting_room_[&stream];
      awaiting.stream = member.stream;
      awaiting.members.push_back(stream.Retain(member));
      break;
    }
    case SubscriberState::kEnded:
      Retire(subscriber, wishes.cancelled);
      break;
    case SubscriberState::kFollowing:
    case SubscriberState::kPaused:
      break;
  }
}

void Roster::Place(Member& member, Lane& lane) {
  Subscriber& subscriber = subscribers_[member.seat];
  const Wishes wishes = member.stream->WishesOf(member);
  const SubscriberState next = NextState(subscriber.state, Occasion::kPlaced, wishes);
  Enter(subscriber, next, wishes);
  if (next != SubscriberState::kFollowing) return;
  // One that comes from no lane may have had `ready`, a gap, or part of a transaction.
  const bool owed_mark = subscriber.marks && (subscriber.lane == nullptr ||
                                              subscriber.lane->owed_marks.contains(&member));
  LeaveLane(subscriber);
  if (owed_mark) lane.owed_marks[&member] = {member.skip_through()};
  subscriber.lane = &lane;
  subscriber.ticket = lane.audience.Add(member, std::exchange(subscriber.filter, {}),
                                        subscriber.viewer, subscriber.isolated);
}

void Roster::LeaveLane(Subscriber& subscriber) {
  if (subscriber.lane == nullptr) return;
  if (subscriber.marks) subscriber.lane->owed_marks.erase(subscriber.member);
  Audience& audience = std::exchange(subscriber.lane, nullptr)->audience;
  if (subscriber.state != SubscriberState::kEnded) {
    const Filter& shared = audience.group(subscriber.ticket.group).filter;
    subscriber.filter = {shared.shape, shared.operands.Copy()};
  }
  if (const Member* moved = audience.Remove(subscriber.ticket)) {
    subscribers_[moved->seat].ticket = subscriber.ticket;
  }
}

void Roster::End(Member& member, const absl::Status& status) {
  member.stream->End(member, status);
  Note(member, Occasion::kWishesChanged);
}

void Roster::Recompile(Member& member, bool access_changed) {
  subscribers_[member.seat].access_changed = access_changed;
  Note(member, Occasion::kTableChanged);
}

void Roster::Retire(Subscriber& subscriber, bool cancelled) {
  Member& member = *subscriber.member;
  checkpoints_.Remove(member, cancelled);
  subscribers_.Free(std::exchange(member.seat, Member::kNoSeat));

  member.stream->Forget(member);
}

void Roster::RetireAll() {
  for (uint32_t seat = 0; seat < subscribers_.limit(); ++seat) {
    if (Member* member = subscribers_[seat].member) Note(*member, Occasion::kWishesChanged);
  }
  retries_.clear();
  awaiting_room_.clear();
}

void Roster::ReleaseDue() {
  const Clock::time_point now = Clock::now();
  while (next_due() <= now) {
    const MemberRef member = std::move(retries_.extract(retries_.begin()).mapped());
    if (IsIn(*member, SubscriberState::kBackingOff)) Note(*member, Occasion::kReleased);
  }
  absl::erase_if(awaiting_room_, [&](const auto& entry) {
    if (entry.second.stream->full()) return false;
    for (const MemberRef& member : entry.second.members) {
      if (IsIn(*member, SubscriberState::kAwaitingRoom)) Note(*member, Occasion::kReleased);
    }
    return true;
  });
}

bool Roster::IsIn(const Member& member, SubscriberState state) const {
  return member.seat != Member::kNoSeat && subscribers_[member.seat].state == state;
}

std::vector<Member*> Roster::Take(std::vector<uint32_t>& seats, SubscriberState state) {
  std::vector<Member*> members;
  for (const uint32_t seat : std::exchange(seats, {})) {
    const Subscriber& subscriber = subscribers_[seat];
    if (subscriber.member != nullptr && subscriber.state == state) {
      members.push_back(subscriber.member);
    }
  }
  std::sort(members.begin(), members.end(),
            [](const Member* a, const Member* b) { return a->number < b->number; });
  members.erase(std::unique(members.begin(), members.end()), members.end());
  return members;
}

}  // namespace pgrt::internal
