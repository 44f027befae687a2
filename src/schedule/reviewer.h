#ifndef PGRT_SCHEDULE_REVIEWER_H_
#define PGRT_SCHEDULE_REVIEWER_H_

#include <cstdint>

#include "access/access_cache.h"
#include "access/access_watch.h"
#include "registry/context.h"
#include "schedule/lanes.h"

namespace pgrt::internal {

// Sees to it that no lane matches a change against an outdated description of its table, or of a
// role's access to it, and acts on what `ReviewShape` finds. For the scheduler's thread alone.
class Reviewer {
 public:
  Reviewer(const Context& context, AccessCache& cache, Errands& errands, Roster& roster,
           Lanes& lanes)
      : context_(context), cache_(cache), watch_(cache, errands), roster_(roster), lanes_(lanes) {}

  // Marks the lanes for which there are new answers, and now and then has idle ones checked.
  void TakeAnswers();
  // Ends or recompiles the lane's subscribers, as far as the answers at hand call for that.
  void Apply(Lane& lane);
  // Whether the lane may match its next stretch. If not, a check will let it.
  bool Clears(Lane& lane);
  // Why the lane's check takes more than a moment, and when it will be tried again.
  HoldupRef HoldupOf(const Lane& lane) const { return watch_.HoldupOf(lane.kind.table); }
  Clock::time_point RetryAt(const Lane& lane) const;
  // Starts the checks that were found to be needed.
  void Dispatch() { watch_.Dispatch(); }

 private:
  void Want(const Lane& lane, bool urgent);
  void ReviewShapes(Lane& lane, const std::vector<const Shape*>& shapes);
  void EndThoseCaughtUp(Lane& lane);

  const Context& context_;
  AccessCache& cache_;
  AccessWatch watch_;
  Roster& roster_;
  Lanes& lanes_;
  Clock::time_point swept_at_ = Clock::now();
  Clock::time_point kept_checked_at_;
};

}  // namespace pgrt::internal

#endif  // PGRT_SCHEDULE_REVIEWER_H_
