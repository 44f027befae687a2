#ifndef PGRT_QUERY_PLAN_H_
#define PGRT_QUERY_PLAN_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "deliver/member.h"
#include "filter/filter.h"
#include "query/source.h"
#include "spec/live_spec.h"

namespace pgrt::internal {

// How a live query follows changes of its own table at best. It falls back on the levels below.
enum class Level : uint8_t {
  // It is run again.
  kRefresh = 1,
  // Postgres is asked for just the rows, or the groups, that were touched.
  kNarrow = 2,
  // The change's images are enough.
  kInProcess = 3,
};

using Columns = std::vector<const Column*>;

// All of a live query but its values, its limit and its settings, bound to one role's sources.
// Equal ones are shared, so they compare by address. Immutable.
struct Plan {
  struct Order {
    // Null for an aggregate's count.
    const Column* column;
    bool descending = false;
    bool nulls_first = false;
  };

  // How a change of a node's table leads to the rows of the result that it can alter.
  enum class Path : uint8_t {
    // It does not: the query is run again.
    kNone,
    // Of the root: by its key, or its group.
    kKey,
    // Of an `_exists` on the root: the root's rows with the change's join values, held or not.
    kJoin,
    // Of an `include`: the held rows that have a link with the change's join values.
    kLink,
  };

  // The root, an `_exists` or an `include`.
  struct Node {
    bool is_include() const { return !member.empty(); }

    SourceRef source;
    // Its own condition, in which each `_exists` is a term that only Postgres can decide.
    ShapeRef shape;
    size_t parent = 0;
    // The columns of the parent and of this node that are joined.
    Columns parent_columns = {};
    Columns own_columns = {};
    // The nodes below it. `exists` is by `Term::slot`.
    std::vector<size_t> exists = {};
    std::vector<size_t> includes = {};

    std::string member = {};
    bool to_one = false;
    // Of an `_exists`: whether it is under no `_not`.
    bool only_admits = false;
    Columns delivered = {};
    // With the key to break ties. Empty if there is no order.
    std::vector<Order> order = {};
    // Of an include. Zero for none.
    int64_t limit = 0;

    Path path = Path::kNone;
    // Selects the root's rows for one key or group, or for one of this node's join values.
    std::string lookup_sql = {};
    // The columns that decide whether a row counts, and those with all others that matter. An
    // update that changes none of them changes neither. Absent if images cannot show that.
    std::optional<std::vector<std::string>> deciding_columns = {};
    std::optional<std::vector<std::string>> used_columns = {};
  };

  const Node& root() const { return nodes.front(); }
  bool is_ordered() const { return !root().order.empty(); }

  // The root, and then each node before those below it.
  std::vector<Node> nodes;
  // With exact names.
  std::optional<Aggregate> aggregate;
  // Of an aggregate: its groups.
  Columns key;
  // The members of a row of the result.
  std::vector<std::string> members;
  // How batches show those rows.
  ShapeRef output;
  int64_t refresh_ms = 0;

  Level level = Level::kRefresh;
  // Whether images may settle anything at all, such as that a row has gone or is hidden.
  bool trusts_images = false;
  // Whether it pays to remember, for each identity, which of the root's rows are visible.
  bool remembers_verdicts = false;
  // Whether its sources may read tables that only its locks reveal.
  bool has_unseen_reads = false;

  // Selects the whole result.
  std::string sql;
  // Selects a row if the root's row with some primary key is visible.
  std::string probe_sql;
  std::shared_ptr<const QueryReport> report;
};
using PlanRef = std::shared_ptr<const Plan>;

// One relation of a spec, with what has been found for it.
struct BoundRelation {
  const Relation* relation;
  size_t parent;
  SourceRef source = {};
  Filter filter = {};
};

// In the order of `Plan::nodes`.
std::vector<BoundRelation> ListRelations(const LiveSpec& spec);
// Equal for equal plans.
std::string PlanKey(const LiveSpec& spec, const std::vector<BoundRelation>& relations);
// Resolves the spec's names, and chooses how to follow it at no level above `highest`.
absl::StatusOr<PlanRef> MakePlan(const LiveSpec& spec, const std::vector<BoundRelation>& relations,
                                 Level highest);

}  // namespace pgrt::internal

#endif  // PGRT_QUERY_PLAN_H_
