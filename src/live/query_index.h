#ifndef PGRT_LIVE_QUERY_INDEX_H_
#define PGRT_LIVE_QUERY_INDEX_H_

#include <map>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/functional/function_ref.h"
#include "filter/matcher.h"
#include "live/live_query.h"
#include "query/revision.h"

namespace pgrt::internal {

// Finds the queries that a change of one of their nodes' tables touches: by the node's condition
// or, for an include, by the links of the rows that they hold. For the runner's thread alone.
class QueryIndex {
 public:
  // A query holds no rows when it is added, or when it is removed.
  void Add(LiveQuery& query);
  void Remove(LiveQuery& query);
  // Call before `query.held` becomes `next`. Either may be null.
  void Relink(const LiveQuery& query, const HeldRows* next);

  std::vector<int32_t> tables() const;
  bool Watches(int32_t table) const { return tables_.contains(table); }
  bool HasPrimaryKey(int32_t table) const { return tables_.at(table).keyed_nodes > 0; }

  // `found` gets the hits, some at a time. An entry's number is that of its query. False if it gave
  // up, because running all the table's queries again would cost less.
  using OnHits = absl::FunctionRef<void(std::span<const Hit> hits)>;
  bool Match(int32_t table, const Page& changes, OnHits found);

  // `linked` gets a query's number, and a node of it to which a held row joins the change.
  using OnLink = absl::FunctionRef<void(uint32_t query, size_t node, const Event& change)>;
  void FollowLinks(int32_t table, const Page& changes, OnLink linked) const;

 private:
  struct Watched {
    size_t nodes = 0;
    size_t keyed_nodes = 0;
    FilterSet filters;
    // How many queries have each plan's node that is found by links.
    std::map<std::pair<const Plan*, size_t>, size_t> linked_nodes;
  };

  std::map<int32_t, Watched> tables_;
  // For a hash of a plan and a link, and a query's number: how many of its rows have that link.
  absl::btree_map<std::pair<uint64_t, uint32_t>, uint32_t> links_;
  Matcher matcher_;
};

}  // namespace pgrt::internal

#endif  // PGRT_LIVE_QUERY_INDEX_H_
