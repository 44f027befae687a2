#ifndef PGRT_SCHEDULE_RECALLER_H_
#define PGRT_SCHEDULE_RECALLER_H_

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "access/access_cache.h"
#include "access/policy_memory.h"
#include "pg/errands.h"
#include "registry/context.h"
#include "schedule/lanes.h"
#include "schedule/reach_learner.h"

namespace pgrt::internal {

// Lets feeds go by what is remembered of their policies, and sees to it that this is still true. It
// finds out what a busy policy depends on, has the live read watch those tables, and keeps the
// lanes' indexes in step with the viewers' reaches. For the scheduler's thread alone.
class Recaller {
 public:
  Recaller(const Context& context, const AccessCache& cache, Errands& errands, Lanes& lanes)
      : context_(context), cache_(cache), errands_(errands), lanes_(lanes) {}

  // Gives the lane's new cohorts their sights.
  void Adopt(Lane& lane);
  // Whether the lane may match its next stretch, once the reviewer has cleared it. If not, a check
  // or a read of the live log will let it.
  bool Clears(const Lane& lane);
  bool TakeNeedToRead() { return std::exchange(needs_read_, false); }

  // Every window of the live log must be read for these tables too, and be noted before any lane
  // is fed from it. `tables` is sorted, and stays so.
  void AddWatchedTables(std::vector<int32_t>& tables) const;
  void NoteWindow(const RecentWindow& window, bool expired);

  // Starts the errands that are due. Returns when there will be more, as far as time decides that.
  Clock::time_point Dispatch();

 private:
  // A role's policy on one table.
  struct Policy {
    explicit Policy(AccessRef access) : memory(std::move(access)) {}

    PolicyMemory memory;
    ReachLearner learner;
    // Null unless its tables are watched. Its memory starts once this has been checked again.
    SourceRef source;
    // Whether `source` has to be checked, and how often that has been called for.
    bool in_doubt = false;
    uint64_t doubted = 0;
    // Of the `AccessCache` answer that it was last held against.
    uint64_t cache_doubts = 0;
    size_t questions = 0;
    Clock::time_point describe_at;
    Clock::time_point reaches_doubted_at = Clock::now();
    bool checking = false;
    bool learning = false;
  };
  using PolicyRef = std::shared_ptr<Policy>;

  void NoteChangedDefinitions();
  void Doubt(Policy& policy);
  void Stop(Policy& policy);
  // Acts on the sights that were added or have lost their reach.
  void TakeBlind(Policy& policy);
  void FollowSight(const Policy& policy, const Sight& sight);
  void Sweep();

  Clock::time_point Dispatch(const PolicyRef& policy);
  void Describe(const PolicyRef& policy);
  void Check(const PolicyRef& policy);
  void Learn(const PolicyRef& policy);

  const Context& context_;
  const AccessCache& cache_;
  Errands& errands_;
  Lanes& lanes_;
  absl::flat_hash_map<const Access*, PolicyRef> policies_;
  // By the tables that they read.
  std::map<int32_t, std::set<Policy*>> readers_;
  // Those that keep their memory while in doubt. Their tables' lanes wait.
  std::set<const Policy*> holding_;
  size_t errands_out_ = 0;
  int64_t epoch_ = 0;
  uint64_t cache_doubts_ = 0;
  bool needs_read_ = false;
  Clock::time_point next_due_ = kNever;
  Clock::time_point next_look_;
  Clock::time_point next_sweep_;
};

}  // namespace pgrt::internal

#endif  // PGRT_SCHEDULE_RECALLER_H_
