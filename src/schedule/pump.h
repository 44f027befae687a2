#ifndef PGRT_SCHEDULE_PUMP_H_
#define PGRT_SCHEDULE_PUMP_H_

#include <span>

#include "base/holdup.h"
#include "registry/context.h"
#include "schedule/lanes.h"
#include "schedule/marker.h"
#include "schedule/recaller.h"
#include "schedule/reviewer.h"
#include "schedule/router.h"

namespace pgrt::internal {

// Decides which lanes go on now and which wait, and shares the thread's time among them. For the
// scheduler's thread alone.
class Pump {
 public:
  Pump(const Context& context, Roster& roster, Lanes& lanes, Reviewer& reviewer, Recaller& recaller,
       Router& router, const Marker& marker)
      : context_(context),
        roster_(roster),
        lanes_(lanes),
        reviewer_(reviewer),
        recaller_(recaller),
        router_(router),
        marker_(marker) {}

  // Matches for a moment in every lane whose last slice was quick, and in others in turn until
  // `budget` is spent. Returns when there will be more to do, as far as time decides that.
  Clock::time_point Turn(std::span<Lane* const> lanes, Clock::duration budget);
  // Says why the lane's subscribers are behind, where that has not been said yet, and counts them.
  static void Tally(Lane& lane, HoldupTally& tally);

 private:
  // Does all for the lane but matching, and returns whether it may match now.
  bool Tend(Lane& lane);
  bool WaitsForRoom(Lane& lane);
  bool IsCongested(Lane& lane);
  // Parts those who wait for Postgres from those who only wait for them.
  void Divide(Lane& lane);
  void Match(Lane& lane);
  void WakeBy(Clock::time_point time) { next_due_ = std::min(next_due_, time); }

  const Context& context_;
  Roster& roster_;
  Lanes& lanes_;
  Reviewer& reviewer_;
  Recaller& recaller_;
  Router& router_;
  const Marker& marker_;
  Clock::time_point next_due_ = kNever;
};

}  // namespace pgrt::internal

#endif  // PGRT_SCHEDULE_PUMP_H_
