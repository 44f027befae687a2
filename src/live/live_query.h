#ifndef PGRT_LIVE_LIVE_QUERY_H_
#define PGRT_LIVE_LIVE_QUERY_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "filter/index.h"
#include "query/held_rows.h"

namespace pgrt::internal {

struct Visibility;

// A plan with its values, its identity and its limit, and the rows that it selects. All equal
// subscriptions follow the same one. There may be millions, so it is kept small.
struct LiveQuery {
  enum class State : uint8_t {
    // It is to be run, at a snapshot that has yet to be taken.
    kStale,
    // It is being run, at a snapshot of its own.
    kRunning,
    // Its rows are those of that snapshot. The next round brings them up to date.
    kJoining,
    // Its rows are those of the runner's position.
    kCurrent,
    kRemoved,
  };

  // How long it is expected to take when it is run whole.
  enum class Speed : uint8_t {
    kQuick,
    // Too long for a round to wait for, though it may share a round trip with others.
    kModerate,
    kSlow,
    kVerySlow,
  };

  // One node's condition, as an index knows it.
  struct Watch {
    Entry entry;
    Filter filter;
  };

  // For `plan->sql`, or with `values` for a lookup or a probe.
  std::string MakeRequest(size_t most_rows, const std::vector<std::string>& values = {}) const;

  PlanRef plan;
  ViewerRef viewer;
  // For each of the plan's nodes.
  std::vector<Watch> watches;
  // Zero for none.
  int64_t limit = 0;
  // See `CompiledQuery`.
  std::string spec_json;

  // Null until it has been run.
  HeldRowsRef held;
  // Its own snapshot, while it is joining.
  PositionRef as_of;
  // While it is running or joining: its rows are of no use unless their snapshot covers this.
  PositionRef spoiled_at;
  // For each source whose policies need one. That of the root, if it has one, comes first.
  absl::InlinedVector<std::shared_ptr<Visibility>, 2> visibilities;
  // Their seats.
  absl::InlinedVector<uint32_t, 2> followers;

  // Its place in its set.
  uint32_t number = 0;
  // For `Triage`: the place of its latest task.
  uint32_t task = 0;
  State state = State::kStale;
  Speed speed = Speed::kQuick;
  // A round has waited too long even for a lookup, so none is to wait for it again.
  bool lookups_are_slow = false;
  // Runs in a row that ended in an error, which may have been another query's.
  uint8_t failures = 0;
};

using LiveQueryRef = std::shared_ptr<LiveQuery>;

}  // namespace pgrt::internal

#endif  // PGRT_LIVE_LIVE_QUERY_H_
