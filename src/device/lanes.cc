#include "device/lanes.h"

#include <algorithm>

namespace pgrt::internal {
namespace {

// Members that a lane has not reached after this many pages get a lane of their own.
constexpr int64_t kPagesBeforeSplit = 4;
constexpr size_t kMaxLanesForSplit = 8;

bool FloorPrecedes(const Subscriber* a, const Subscriber* b) {
  return a->floor->Precedes(*b->floor);
}

}  // namespace

void Lanes::Place(std::vector<Subscriber*> subscribers) {
  std::erase_if(subscribers, [&](Subscriber* subscriber) {
    const bool caught_up = subscriber->floor->Covers(*live_.position());
    if (caught_up) Join(*subscriber, live_);
    return caught_up;
  });
  std::sort(subscribers.begin(), subscribers.end(), FloorPrecedes);
  for (Subscriber* subscriber : subscribers) {
    // A lane that has started may have far to go, so only an equal position is worth joining.
    const Position& floor = *subscriber->floor;
    const auto shared = std::find_if(behind_.begin(), behind_.end(), [&](const Lane& lane) {
      return lane.pages_read == 0 ? floor.Covers(*lane.position()) : floor == *lane.position();
    });
    Join(*subscriber, shared != behind_.end() ? *shared : OpenLane(subscriber->floor));
  }
}

Lane* Lanes::NextBehind() {
  behind_.remove_if([](const Lane& lane) { return lane.size() == 0; });
  auto next = behind_.end();
  for (auto lane = behind_.begin(); lane != behind_.end(); ++lane) {
    if (lane->Blocked()) continue;
    if (next == behind_.end() ||
        (last_turn_went_round_ && lane->position()->Precedes(*next->position()))) {
      next = lane;
    }
  }
  if (next == behind_.end()) return nullptr;
  last_turn_went_round_ = !last_turn_went_round_;
  behind_.splice(behind_.end(), behind_, next);
  return &*next;
}

void Lanes::Regroup(Lane& lane, const Position& before) {
  const Position& reached = *lane.position();
  Lane* overtaken = reached.Covers(*live_.position()) ? &live_ : nullptr;
  for (Lane& other : behind_) {
    if (overtaken == nullptr && &other != &lane && other.size() > 0 &&
        reached.Covers(*other.position()) && !before.Covers(*other.position())) {
      overtaken = &other;
    }
  }
  if (overtaken != nullptr) {
    for (Subscriber* member : lane.Members()) Move(*member, *overtaken);
  } else if (lane.may_have_members_ahead && lane.pages_read % kPagesBeforeSplit == 0 &&
             behind_.size() < kMaxLanesForSplit) {
    SplitOffLeaders(lane);
  }
}

std::vector<Subscriber*> Lanes::Clear() {
  std::vector<Subscriber*> members = live_.Members();
  for (Subscriber* member : members) live_.Remove(*member);
  for (const Lane& lane : behind_) {
    const std::vector<Subscriber*> own = lane.Members();
    members.insert(members.end(), own.begin(), own.end());
  }
  behind_.clear();
  return members;
}

Lane& Lanes::OpenLane(const PositionRef& start) { return behind_.emplace_front(start, page_rows_); }

void Lanes::Move(Subscriber& subscriber, Lane& to) {
  subscriber.group->lane->Remove(subscriber);
  Join(subscriber, to);
}

void Lanes::Join(Subscriber& subscriber, Lane& lane) {
  // A page that timed out with nobody at fault was too large.
  if (&lane == &live_) subscriber.strikes = 0;
  lane.page_rows = std::clamp<int64_t>(page_rows_ >> (3 * subscriber.strikes), 1, lane.page_rows);
  lane.Add(subscriber);
}

void Lanes::SplitOffLeaders(Lane& lane) {
  std::vector<Subscriber*> ahead = lane.Members();
  const Position& reached = *lane.position();
  std::erase_if(ahead, [&](const Subscriber* member) {
    return !member->floor || !member->floor->Covers(reached) || reached.Covers(*member->floor);
  });
  lane.may_have_members_ahead = !ahead.empty();
  if (ahead.empty()) return;
  const auto middle = ahead.begin() + std::ssize(ahead) / 2;
  std::nth_element(ahead.begin(), middle, ahead.end(), FloorPrecedes);
  const PositionRef start = (*middle)->floor;
  Lane& leaders = OpenLane(start);
  for (Subscriber* member : ahead) {
    if (member->floor->Covers(*start)) Move(*member, leaders);
  }
}

}  // namespace pgrt::internal
