#ifndef PGRT_LIVE_QUERY_SET_H_
#define PGRT_LIVE_QUERY_SET_H_

#include <map>
#include <set>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "base/slots.h"
#include "live/query_index.h"
#include "live/visibilities.h"
#include "query/query_compiler.h"

namespace pgrt::internal {

// All of a device's distinct live queries, their rows, and the changes between their states. For
// the runner's thread alone.
class QuerySet {
 public:
  // An equal query if there is one, or else a new one, which is stale.
  LiveQuery& Obtain(CompiledQuery compiled, ViewerRef viewer, int64_t limit);
  void Remove(LiveQuery& query);
  void SetHeld(LiveQuery& query, HeldRowsRef held);

  void MarkStale(LiveQuery& query);
  static void MarkRunning(LiveQuery& query);
  // Stale again, but not for `TakeStale`.
  static void MarkUnreached(LiveQuery& query);
  void MarkJoining(LiveQuery& query, PositionRef as_of);
  static void MarkCurrent(LiveQuery& query);

  // Those that have entered the state since the last call. Some may have left it again.
  std::vector<LiveQueryRef> TakeStale() { return std::exchange(stale_, {}); }
  std::vector<LiveQueryRef> TakeJoining() { return std::exchange(joining_, {}); }
  bool has_joining() const { return !joining_.empty(); }

  // Those whose `refresh_ms` has passed.
  std::vector<LiveQueryRef> TakeDue();
  Clock::time_point next_due() const { return timers_.empty() ? kNever : timers_.begin()->first; }

  size_t size() const { return distinct_.size(); }
  const LiveQueryRef& operator[](uint32_t number) const { return queries_[number]; }
  // Those with a node whose source passes.
  std::vector<LiveQueryRef> Using(absl::FunctionRef<bool(const Source&)> passes) const;
  std::vector<LiveQueryRef> All() const {
    return Using([](const Source&) { return true; });
  }
  // Each with the number of nodes that have it.
  const std::map<SourceRef, size_t>& sources() const { return sources_; }
  // Every table whose changes may matter.
  std::vector<int32_t> tables() const;

  RowStore& store() { return store_; }
  QueryIndex& index() { return index_; }
  Visibilities& visibilities() { return visibilities_; }

 private:
  struct ByMeaning {
    size_t operator()(const LiveQuery* query) const;
    bool operator()(const LiveQuery* a, const LiveQuery* b) const;
  };

  void SetTimer(const LiveQueryRef& query);

  RowStore store_;
  Slots<LiveQueryRef> queries_;
  absl::flat_hash_set<LiveQuery*, ByMeaning, ByMeaning> distinct_;
  std::map<SourceRef, size_t> sources_;
  QueryIndex index_;
  Visibilities visibilities_;
  std::vector<LiveQueryRef> stale_;
  std::vector<LiveQueryRef> joining_;
  std::multimap<Clock::time_point, std::weak_ptr<LiveQuery>> timers_;
};

}  // namespace pgrt::internal

#endif  // PGRT_LIVE_QUERY_SET_H_
