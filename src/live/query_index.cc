#include "live/query_index.h"

#include <algorithm>

#include "absl/hash/hash.h"
#include "query/difference.h"
#include "query/plan_sql.h"

namespace pgrt::internal {
namespace {

bool IsFoundByLinks(const Plan::Node& node) { return node.path == Plan::Path::kLink; }

uint64_t HashInPlan(const Plan* plan, uint64_t link) { return absl::HashOf(plan, link); }

std::span<const RowRef> RowsOf(const HeldRows* held) {
  return held == nullptr ? std::span<const RowRef>() : held->rows;
}

}  // namespace

void QueryIndex::Add(LiveQuery& query) {
  for (size_t index = 0; index < query.watches.size(); ++index) {
    const Plan::Node& node = query.plan->nodes[index];
    if (node.source->is_view()) continue;
    Watched& table = tables_[node.source->table().id];
    ++table.nodes;
    table.keyed_nodes += node.source->table().key.empty() ? 0 : 1;
    LiveQuery::Watch& watch = query.watches[index];
    watch.entry = {.filter = &watch.filter, .number = query.number};
    if (IsFoundByLinks(node)) {
      ++table.linked_nodes[{query.plan.get(), index}];
    } else {
      table.filters.Add(watch.entry);
    }
  }
}

void QueryIndex::Remove(LiveQuery& query) {
  for (size_t index = 0; index < query.watches.size(); ++index) {
    const Plan::Node& node = query.plan->nodes[index];
    if (node.source->is_view()) continue;
    Watched& table = tables_.at(node.source->table().id);
    if (!IsFoundByLinks(node)) {
      table.filters.Remove(query.watches[index].entry);
    } else if (--table.linked_nodes[{query.plan.get(), index}] == 0) {
      table.linked_nodes.erase({query.plan.get(), index});
    }
    table.keyed_nodes -= node.source->table().key.empty() ? 0 : 1;
    if (--table.nodes == 0) tables_.erase(node.source->table().id);
  }
}

void QueryIndex::Relink(const LiveQuery& query, const HeldRows* next) {
  const Plan* const plan = query.plan.get();
  if (std::none_of(plan->nodes.begin(), plan->nodes.end(), IsFoundByLinks)) return;
  std::span<const RowRef> before = RowsOf(query.held.get());
  std::span<const RowRef> after = RowsOf(next);
  TrimEqualEnds(before, after);
  for (const RowRef& row : after) {
    for (const uint64_t link : row->links) ++links_[{HashInPlan(plan, link), query.number}];
  }
  for (const RowRef& row : before) {
    for (const uint64_t link : row->links) {
      const auto found = links_.find({HashInPlan(plan, link), query.number});
      if (--found->second == 0) links_.erase(found);
    }
  }
}

std::vector<int32_t> QueryIndex::tables() const {
  std::vector<int32_t> ids;
  ids.reserve(tables_.size());
  for (const auto& table : tables_) ids.push_back(table.first);
  return ids;
}

bool QueryIndex::Match(int32_t table, const Page& changes, OnHits found) {
  const Watched& watched = tables_.at(table);
  // One turn of the matcher costs about as much as running this many queries.
  constexpr size_t kQueriesPerTurn = 100;
  size_t turns_left = 8 + watched.nodes / kQueriesPerTurn;
  for (uint32_t next = 0; next < changes.events.size();) {
    if (turns_left-- == 0) return false;
    Matches matches;
    matcher_.Match(watched.filters, changes, next, matches);
    found(matches.hits);
    next = matches.end;
  }
  return true;
}

void QueryIndex::FollowLinks(int32_t table, const Page& changes, OnLink linked) const {
  for (const auto& entry : tables_.at(table).linked_nodes) {
    const Plan* const plan = entry.first.first;
    const size_t node = entry.first.second;
    for (const Event& change : changes.events) {
      std::string last_link;
      for (const Image* image : {&change.before, &change.after}) {
        if (!image->present()) continue;
        std::string link = LinkOf(node, plan->nodes[node].own_columns, *image);
        if (link.empty() || link == last_link) continue;
        const uint64_t hash = HashInPlan(plan, HashLink(link));
        for (auto found = links_.lower_bound({hash, 0});
             found != links_.end() && found->first.first == hash; ++found) {
          linked(found->first.second, node, change);
        }
        last_link = std::move(link);
      }
    }
  }
}

}  // namespace pgrt::internal
