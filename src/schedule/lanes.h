#ifndef PGRT_SCHEDULE_LANES_H_
#define PGRT_SCHEDULE_LANES_H_

#include <map>
#include <memory>
#include <vector>

#include "log/reader.h"
#include "schedule/lane.h"
#include "schedule/roster.h"

namespace pgrt::internal {

// The live position, and every table's lanes. Subscribers that fall behind together share a lane,
// and lanes that meet are merged. For the scheduler's thread alone.
class Lanes {
 public:
  // An attached lane that has more than `most_queued_bytes` waiting is left to catch up.
  Lanes(Roster& roster, PositionRef now, size_t most_queued_bytes);

  bool empty() const { return by_kind_.empty(); }
  const PositionRef& live() const { return live_; }
  // All that had committed by then is in `live`.
  Clock::time_point live_at() const { return live_at_; }
  void SetLiveHoldup(HoldupRef holdup) { cursor_.SetHoldup(std::move(holdup)); }
  HoldupRef live_holdup() const { return cursor_.holdup(); }
  // Whether so few transactions have begun since `position` that looking at them is quick.
  bool IsNearLive(const Position& position) const;

  // Those that have attached lanes.
  std::vector<int32_t> AttachedTables() const;
  // Moves the live position to the end of a window that was opened at `opened_at`, and feeds the
  // attached lanes. Those for which the window is not enough are detached.
  void Advance(const RecentWindow& window, Clock::time_point opened_at);
  // The same, if no transaction has ended at all.
  void NoteNoChange(Clock::time_point opened_at) { live_at_ = opened_at; }
  // Of a lane that has been fed up to the live position.
  void Attach(Lane& lane);

  // Puts unplaced members, who are in the live position's epoch, on lanes.
  void Place(std::vector<Member*> members);
  // Merges and splits a lane that has matched something since it was at `before`.
  void Regroup(Lane& lane, const Position& before);
  // Merges those of `lanes` that have arrived where others are, and destroys the empty ones.
  void Tidy(std::vector<Lane*>& lanes);
  // Releases everybody, and moves the live position to `now`.
  void Restart(PositionRef now);

  template <typename Visit>
  void ForEach(const Visit& visit) const {
    for (const auto& kind : by_kind_) {
      for (const auto& lane : kind.second) visit(*lane);
    }
  }
  template <typename Visit>
  void ForEachOf(int32_t table, const Visit& visit) const {
    for (auto kind = by_kind_.lower_bound({table, false});
         kind != by_kind_.end() && kind->first.table == table; ++kind) {
      for (const auto& lane : kind->second) visit(*lane);
    }
  }

 private:
  Lane& Open(LaneKind kind, const std::string& table_name, const PositionRef& start);
  // One that somebody at `position` can follow without being kept waiting, or null.
  Lane* Find(LaneKind kind, const Position& position) const;
  // Whether too many like `filter` are in `joined`, if any, or in the attached lanes that it is to
  // merge with.
  bool Overflows(LaneKind kind, const Filter& filter, const Lane* joined) const;
  void Detach(Lane& lane, bool crowded);
  void MergeAttached(Lane& lane);
  void MoveAll(Lane& from, Lane& to);
  void SplitOffLeaders(Lane& lane);

  Roster& roster_;
  const size_t most_queued_bytes_;
  PositionRef live_;
  Clock::time_point live_at_ = Clock::now();
  Cursor cursor_{nullptr};
  std::map<LaneKind, std::vector<std::shared_ptr<Lane>>> by_kind_;
};

}  // namespace pgrt::internal

#endif  // PGRT_SCHEDULE_LANES_H_
