#include "schedule/lanes.h"

#include <algorithm>

#include "filter/index.h"

namespace pgrt::internal {
namespace {

constexpr uint64_t kMostTransactionsNearLive = 2000;
// Members that a lane has not reached after this many pages get a lane of their own, unless there
// are many lanes of its kind already.
constexpr int64_t kPagesBeforeSplit = 4;
constexpr size_t kMostLanesForSplit = 8;
// Moving more members than this takes longer than reading a page twice.
constexpr size_t kFewMembers = 1000;
// Filters that one change has to be tried on, before further ones count as overflow.
constexpr size_t kMostAlike = 128;

bool IsFurtherBehind(const Member* a, const Member* b) {
  return a->skip_through()->Precedes(*b->skip_through());
}

// Whether all its members are where it is, and it has nothing left to match.
bool IsDrained(const Lane& lane) { return lane.queue.empty() && lane.queue.held_slices() == 0; }

}  // namespace

Lanes::Lanes(Roster& roster, PositionRef now, size_t most_queued_bytes)
    : roster_(roster), most_queued_bytes_(most_queued_bytes), live_(std::move(now)) {
  cursor_.SetPosition(live_);
}

bool Lanes::IsNearLive(const Position& position) const {
  return position.steps.empty() &&
         position.base.xmax + kMostTransactionsNearLive > live_->base.xmax;
}

std::vector<int32_t> Lanes::AttachedTables() const {
  std::vector<int32_t> tables;
  ForEach([&](const Lane& lane) {
    if (!lane.queue.attached() || (!tables.empty() && tables.back() == lane.kind.table)) return;
    tables.push_back(lane.kind.table);
  });
  return tables;
}

void Lanes::Advance(const RecentWindow& window, Clock::time_point opened_at) {
  const auto detach = [&](Lane& lane) { Detach(lane, true); };
  // Catching up is what finds out who has missed something.
  if (window.state.HasExpired(*live_)) ForEach(detach);
  for (const int32_t table : window.crowded_tables) ForEachOf(table, detach);
  for (const StretchRef& stretch : window.stretches) {
    ForEachOf(stretch->page->events.front().table_id, [&](Lane& lane) {
      if (lane.queue.queued_bytes() > most_queued_bytes_) Detach(lane, false);
      if (lane.queue.attached()) lane.queue.Feed(stretch, live_at_);
    });
  }
  live_at_ = opened_at;
  if (std::exchange(live_, window.to) != window.to) cursor_.SetPosition(live_);
}

void Lanes::Attach(Lane& lane) {
  lane.queue.Attach();
  lane.reading = {};
  lane.reading.was_attached = true;
  lane.may_merge = true;
}

void Lanes::Detach(Lane& lane, bool crowded) {
  if (!lane.queue.attached()) return;
  lane.queue.Detach(live_);
  lane.reading.complete_at = live_at_;
  lane.reading.crowded = crowded;
}

void Lanes::Place(std::vector<Member*> members) {
  // Those furthest behind open the lanes that the others join.
  const auto behind = std::partition(members.begin(), members.end(), [&](Member* member) {
    return member->skip_through()->Covers(*live_);
  });
  std::sort(behind, members.end(), IsFurtherBehind);
  const Clock::time_point now = Clock::now();
  for (Member* member : members) {
    const Filter& filter = roster_[*member].filter;
    const Table& table = *filter.shape->table;
    LaneKind kind{table.id, IsIndexed(filter), roster_[*member].marks};
    // They are alike only until their reaches are known, which is no reason to part them.
    const std::optional<RowPolicy>& policy = roster_[*member].viewer->access->policy;
    kind.overflow = !kind.indexed && policy && !policy->requirements.empty();
    const PositionRef position = member->skip_through();
    Lane* lane = Find(kind, *position);
    if (Overflows(kind, filter, lane)) {
      kind.overflow = true;
      lane = Find(kind, *position);
    }
    if (lane == nullptr && position->Covers(*live_)) {
      Attach(*(lane = &Open(kind, table.name, live_)));
    } else if (lane == nullptr) {
      lane = &Open(kind, table.name, position);
    }
    if (!lane->queue.attached()) {
      // It may have been away while its access changed.
      lane->review.needed_at = now;
      lane->may_have_members_ahead = true;
    }
    roster_.Place(*member, *lane);
  }
}

bool Lanes::Overflows(LaneKind kind, const Filter& filter, const Lane* joined) const {
  const auto lanes = by_kind_.find(kind);
  return lanes != by_kind_.end() &&
         std::any_of(lanes->second.begin(), lanes->second.end(), [&](const auto& lane) {
           return (lane.get() == joined || lane->queue.attached()) &&
                  lane->audience.filters().HasAlike(filter, kMostAlike);
         });
}

Lane* Lanes::Find(LaneKind kind, const Position& position) const {
  const auto lanes = by_kind_.find(kind);
  if (lanes == by_kind_.end()) return nullptr;
  const bool caught_up = position.Covers(*live_);
  for (const auto& lane : lanes->second) {
    if (lane->congested() || (caught_up && !lane->queue.attached())) continue;
    const PositionRef at = lane->queue.position();
    if (!position.Covers(*at)) continue;
    // A lane that has started may have far to go.
    const bool unstarted = !lane->reading.was_attached && lane->reading.pages == 0;
    if (lane->queue.attached() || position == *at ||
        (unstarted && IsNearLive(position) == IsNearLive(*at))) {
      return lane.get();
    }
  }
  return nullptr;
}

Lane& Lanes::Open(LaneKind kind, const std::string& table_name, const PositionRef& start) {
  return *by_kind_[kind].emplace_back(std::make_shared<Lane>(kind, table_name, cursor_, start));
}

void Lanes::Regroup(Lane& lane, const Position& before) {
  if (lane.queue.attached()) return;
  const PositionRef reached = lane.queue.position();
  const auto& others = by_kind_.at(lane.kind);
  for (const auto& other : others) {
    if (other.get() == &lane || other->queue.attached() || other->congested()) continue;
    const PositionRef at = other->queue.position();
    const size_t size = other->audience.size();
    if (lane.queue.held_slices() == 0 && size > 0 && reached->Covers(*at) && !before.Covers(*at) &&
        lane.audience.size() <= std::max(size, kFewMembers)) {
      return MoveAll(lane, *other);
    }
  }
  if (lane.may_have_members_ahead && lane.reading.pages % kPagesBeforeSplit == 0 &&
      lane.queue.next_event() == 0 && others.size() < kMostLanesForSplit) {
    SplitOffLeaders(lane);
  }
}

void Lanes::Tidy(std::vector<Lane*>& lanes) {
  for (Lane* lane : lanes) {
    if (lane->may_merge && lane->queue.attached() && IsDrained(*lane)) MergeAttached(*lane);
  }
  std::erase_if(lanes, [&](Lane* lane) {
    lane->audience.Sweep();
    if (lane->audience.size() > 0) return false;
    const auto kind = by_kind_.find(lane->kind);
    std::erase_if(kind->second, [&](const auto& known) { return known.get() == lane; });
    if (kind->second.empty()) by_kind_.erase(kind);
    return true;
  });
}

void Lanes::MergeAttached(Lane& lane) {
  lane.may_merge = false;
  for (const auto& other : by_kind_.at(lane.kind)) {
    if (other.get() == &lane || !other->queue.attached() || other->audience.size() == 0) continue;
    if (!IsDrained(*other)) {
      other->may_merge = true;
    } else if (lane.audience.size() <= other->audience.size()) {
      return MoveAll(lane, *other);
    } else {
      MoveAll(*other, lane);
    }
  }
}

void Lanes::MoveAll(Lane& from, Lane& to) {
  if (!to.queue.attached()) {
    to.review.needed_at = std::max(to.review.needed_at, from.review.needed_at);
    to.may_have_members_ahead = true;
  }
  for (Member* member : from.audience.Members()) roster_.Place(*member, to);
}

void Lanes::SplitOffLeaders(Lane& lane) {
  std::vector<Member*> ahead = lane.audience.Members();
  const PositionRef reached = lane.queue.position();
  std::erase_if(ahead, [&](const Member* member) {
    const PositionRef& own = member->skip_through();
    return !own || !own->Covers(*reached) || reached->Covers(*own);
  });
  lane.may_have_members_ahead = !ahead.empty();
  if (ahead.empty()) return;
  const auto middle = ahead.begin() + std::ssize(ahead) / 2;
  std::nth_element(ahead.begin(), middle, ahead.end(), IsFurtherBehind);
  const PositionRef start = (*middle)->skip_through();
  Lane& leaders = Open(lane.kind, lane.table_name, start);
  leaders.review.needed_at = lane.review.needed_at;
  leaders.may_have_members_ahead = true;
  for (Member* member : ahead) {
    if (member->skip_through()->Covers(*start)) roster_.Place(*member, leaders);
  }
}

void Lanes::Restart(PositionRef now) {
  ForEach([&](Lane& lane) {
    for (Member* member : lane.audience.Members()) roster_.Note(*member, Occasion::kReleased);
  });
  by_kind_.clear();
  live_ = std::move(now);
  cursor_.SetPosition(live_);
}

}  // namespace pgrt::internal
