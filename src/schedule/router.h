#ifndef PGRT_SCHEDULE_ROUTER_H_
#define PGRT_SCHEDULE_ROUTER_H_

#include <memory>
#include <vector>

#include "filter/matcher.h"
#include "registry/context.h"
#include "remote/checker.h"
#include "schedule/lane.h"
#include "schedule/roster.h"

namespace pgrt::internal {

// The way from a lane's queue to its members. A hit that is settled in process goes straight to the
// streams. One on which Postgres has a say goes through its cohort's backlog, and so do that
// cohort's later ones, which keeps their order. For the scheduler's thread alone.
class Router {
 public:
  Router(const Context& context, Checker& checker, Roster& roster)
      : context_(context), checker_(checker), roster_(roster) {}

  // Matches the next slice of the lane's queue, which takes a few milliseconds at most.
  void MatchSlice(Lane& lane);
  // Sends what is settled at the front of the cohort's backlog.
  void SendAnswered(Lane& lane, Cohort& cohort);
  // Takes the filters that a backlog found at fault off the lane.
  void HandleFaults(Lane& lane);

 private:
  using HitsByCohort = absl::flat_hash_map<Cohort*, std::vector<Hit>>;

  static HitsByCohort HitsToHoldBack(Audience& audience, const Page& page, Matches& matches);
  static std::vector<Member*> SendDirectly(Lane& lane, const Slice& slice, const Matches& matches,
                                           const HitsByCohort& held_back);
  void AddToBacklog(Lane& lane, Cohort& cohort, const std::shared_ptr<const Slice>& slice,
                    std::vector<Hit> hits, const std::vector<uint32_t>& to_join);
  std::shared_ptr<CheckedBacklog> MakeBacklog(Lane& lane, Cohort& cohort) const;
  void HandleFault(Member& member, const Backlog::Fault& fault);

  const Context& context_;
  Checker& checker_;
  Roster& roster_;
  Matcher matcher_;
};

}  // namespace pgrt::internal

#endif  // PGRT_SCHEDULE_ROUTER_H_
