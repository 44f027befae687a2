#include "live/query_set.h"

#include <algorithm>

#include "absl/hash/hash.h"

namespace pgrt::internal {

size_t QuerySet::ByMeaning::operator()(const LiveQuery* query) const {
  size_t hash = absl::HashOf(query->plan.get(), query->viewer.get(), query->limit);
  for (const LiveQuery::Watch& watch : query->watches) {
    hash = absl::HashOf(hash, ToAbsl(watch.filter.operands.bytes()));
  }
  return hash;
}

bool QuerySet::ByMeaning::operator()(const LiveQuery* a, const LiveQuery* b) const {
  const auto same = [](const LiveQuery::Watch& left, const LiveQuery::Watch& right) {
    return left.filter == right.filter;
  };
  return a->plan == b->plan && a->viewer == b->viewer && a->limit == b->limit &&
         std::equal(a->watches.begin(), a->watches.end(), b->watches.begin(), same);
}

LiveQuery& QuerySet::Obtain(CompiledQuery compiled, ViewerRef viewer, int64_t limit) {
  auto query = std::make_shared<LiveQuery>();
  query->plan = std::move(compiled.plan);
  query->viewer = std::move(viewer);
  query->limit = limit;
  query->watches.reserve(compiled.filters.size());
  for (Filter& filter : compiled.filters) query->watches.push_back({{}, std::move(filter)});
  const auto placed = distinct_.insert(query.get());
  if (!placed.second) return **placed.first;

  query->spec_json = std::move(compiled.spec_json);
  query->spec_json.shrink_to_fit();
  query->number = queries_.Take();
  queries_[query->number] = query;
  for (const Plan::Node& node : query->plan->nodes) ++sources_[node.source];
  index_.Add(*query);
  visibilities_.Add(*query);
  stale_.push_back(query);
  if (query->plan->refresh_ms > 0) SetTimer(query);
  return *query;
}

void QuerySet::Remove(LiveQuery& query) {
  query.state = LiveQuery::State::kRemoved;
  SetHeld(query, nullptr);
  visibilities_.Remove(query);
  index_.Remove(query);
  for (const Plan::Node& node : query.plan->nodes) {
    if (--sources_[node.source] == 0) sources_.erase(node.source);
  }
  distinct_.erase(&query);
  queries_.Free(query.number);
}

void QuerySet::SetHeld(LiveQuery& query, HeldRowsRef held) {
  index_.Relink(query, held.get());
  query.held = std::move(held);
}

void QuerySet::MarkStale(LiveQuery& query) {
  MarkUnreached(query);
  stale_.push_back(queries_[query.number]);
}

void QuerySet::MarkUnreached(LiveQuery& query) {
  query.state = LiveQuery::State::kStale;
  query.as_of = query.spoiled_at = nullptr;
}

void QuerySet::MarkRunning(LiveQuery& query) { query.state = LiveQuery::State::kRunning; }

void QuerySet::MarkJoining(LiveQuery& query, PositionRef as_of) {
  query.state = LiveQuery::State::kJoining;
  query.as_of = std::move(as_of);
  joining_.push_back(queries_[query.number]);
}

void QuerySet::MarkCurrent(LiveQuery& query) {
  query.state = LiveQuery::State::kCurrent;
  query.as_of = query.spoiled_at = nullptr;
}

void QuerySet::SetTimer(const LiveQueryRef& query) {
  timers_.emplace(Clock::now() + Millis(query->plan->refresh_ms), query);
}

std::vector<LiveQueryRef> QuerySet::TakeDue() {
  std::vector<LiveQueryRef> due;
  for (const Clock::time_point now = Clock::now(); next_due() <= now;) {
    if (LiveQueryRef query = timers_.extract(timers_.begin()).mapped().lock()) {
      due.push_back(std::move(query));
    }
  }
  for (const LiveQueryRef& query : due) SetTimer(query);
  return due;
}

std::vector<LiveQueryRef> QuerySet::Using(absl::FunctionRef<bool(const Source&)> passes) const {
  std::vector<LiveQueryRef> found;
  const auto has_such_source = [&](const Plan::Node& node) { return passes(*node.source); };
  for (uint32_t number = 0; number < queries_.limit(); ++number) {
    const LiveQueryRef& query = queries_[number];
    if (query &&
        std::any_of(query->plan->nodes.begin(), query->plan->nodes.end(), has_such_source)) {
      found.push_back(query);
    }
  }
  return found;
}

std::vector<int32_t> QuerySet::tables() const {
  std::vector<int32_t> ids = index_.tables();
  for (const auto& read : visibilities_.tables()) {
    if (!index_.Watches(read.first)) ids.push_back(read.first);
  }
  return ids;
}

}  // namespace pgrt::internal
