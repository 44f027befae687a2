#ifndef PGRT_DEVICE_LANES_H_
#define PGRT_DEVICE_LANES_H_

#include <list>
#include <vector>

#include "device/lane.h"

namespace pgrt::internal {

// The live lane, and the lanes of those who are behind it for whatever reason. Subscribers that
// fall behind together share a lane, and a lane that overtakes another merges into it. For the
// worker alone.
class Lanes {
 public:
  Lanes(PositionRef now, int64_t page_rows)
      : live_(std::move(now), page_rows), page_rows_(page_rows) {}

  Lane& live() { return live_; }
  bool only_one_behind() const { return behind_.size() == 1; }

  // Puts subscribers that are at rest, in the live lane's epoch, on lanes.
  void Place(std::vector<Subscriber*> subscribers);

  // The lane to read for next, or null if none can go on. Every other turn goes to the one furthest
  // behind, so that it reaches the others, and the rest go round.
  Lane* NextBehind();

  // Merges or splits a lane that has read a page since it was at `before`.
  void Regroup(Lane& lane, const Position& before);

  // Leaves everybody at rest, and returns them.
  std::vector<Subscriber*> Clear();

 private:
  Lane& OpenLane(const PositionRef& start);
  void Move(Subscriber& subscriber, Lane& to);
  void Join(Subscriber& subscriber, Lane& lane);
  void SplitOffLeaders(Lane& lane);

  Lane live_;
  // In the order of their next turns.
  std::list<Lane> behind_;
  const int64_t page_rows_;
  bool last_turn_went_round_ = false;
};

}  // namespace pgrt::internal

#endif  // PGRT_DEVICE_LANES_H_
