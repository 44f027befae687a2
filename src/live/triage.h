#ifndef PGRT_LIVE_TRIAGE_H_
#define PGRT_LIVE_TRIAGE_H_

#include <deque>
#include <vector>

#include "live/query_set.h"
#include "live/recent_changes.h"
#include "log/reader.h"

namespace pgrt::internal {

// What has to be done to bring one query to the end of a window.
struct Task {
  LiveQueryRef query;
  // Whether it has to be run whole. If not, these are the changes that may alter it.
  bool refresh = false;
  absl::InlinedVector<Touch, 2> touches = {};
};

// Works out the tasks of one window: for the current queries that it touches, and for all that are
// joining. The tasks point into this object and into the recent changes. For the runner's thread
// alone.
class Triage {
 public:
  // `recent` must have the window's stretches. A window that is `lost` lacks events of any table.
  Triage(QuerySet& queries, const RecentChanges& recent, const RecentWindow& window, bool lost);

  std::vector<Task> TakeTasks() { return std::move(tasks_); }

 private:
  Task& TaskOf(const LiveQueryRef& query);
  // Its rows may have changed in a way that no event shows.
  void Spoil(const LiveQueryRef& query);
  void SpoilQueriesOn(int32_t table);
  void SpoilConcerned(const Visibilities::Found& concerned);
  void AdmitJoining(const RecentChanges& recent);
  // For the queries that are joining from `as_of`, or for the current ones if that is null.
  void FindTouched(int32_t table, const std::vector<Event>& events, const Position* as_of);

  QuerySet& queries_;
  const PositionRef end_;
  std::vector<Task> tasks_;
  std::deque<Page> net_changes_;
};

}  // namespace pgrt::internal

#endif  // PGRT_LIVE_TRIAGE_H_
