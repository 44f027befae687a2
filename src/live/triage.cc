#include "live/triage.h"

#include <algorithm>
#include <set>

#include "base/prefetch.h"
#include "query/net_changes.h"

namespace pgrt::internal {
namespace {

bool HasOnlyRowChanges(const Page& page) {
  return std::all_of(page.events.begin(), page.events.end(), std::mem_fn(&Event::has_row));
}

size_t NodeWithEntry(const LiveQuery& query, const Entry* entry) {
  size_t node = 0;
  while (&query.watches[node].entry != entry) ++node;
  return node;
}

}  // namespace

Triage::Triage(QuerySet& queries, const RecentChanges& recent, const RecentWindow& window,
               bool lost)
    : queries_(queries), end_(window.to) {
  Visibilities& visibilities = queries_.visibilities();
  Visibilities::Found concerned;
  if (lost) {
    visibilities.FindAll(concerned);
    for (const LiveQueryRef& query : queries_.All()) Spoil(query);
  }
  for (const int32_t table : window.crowded_tables) {
    visibilities.FindConcerned(table, nullptr, concerned);
    SpoilQueriesOn(table);
  }
  for (const StretchRef& stretch : window.stretches) {
    const std::vector<Event>& events = stretch->page->events;
    const int32_t table = events.front().table_id;
    visibilities.FindConcerned(table, &events, concerned);
    if (HasOnlyRowChanges(*stretch->page)) {
      FindTouched(table, events, nullptr);
    } else {
      SpoilQueriesOn(table);
    }
  }
  SpoilConcerned(concerned);
  visibilities.TrustConcerns();
  for (const LiveQueryRef& query : queries_.TakeDue()) {
    if (query->state == LiveQuery::State::kCurrent) Spoil(query);
  }
  AdmitJoining(recent);
}

Task& Triage::TaskOf(const LiveQueryRef& query) {
  if (query->task < tasks_.size() && tasks_[query->task].query == query) return tasks_[query->task];
  query->task = static_cast<uint32_t>(tasks_.size());
  tasks_.emplace_back().query = query;
  return tasks_.back();
}

void Triage::Spoil(const LiveQueryRef& query) {
  if (query->state == LiveQuery::State::kCurrent) {
    TaskOf(query).refresh = true;
  } else if (query->state != LiveQuery::State::kStale) {
    query->spoiled_at = end_;
  }
}

void Triage::SpoilQueriesOn(int32_t table) {
  if (!queries_.index().Watches(table)) return;
  const auto is_that_table = [&](const Source& source) { return source.table().id == table; };
  for (const LiveQueryRef& query : queries_.Using(is_that_table)) Spoil(query);
}

void Triage::SpoilConcerned(const Visibilities::Found& concerned) {
  for (Visibility* visibility : concerned) {
    queries_.visibilities().NoteChange(*visibility, end_);
    for (const LiveQuery* query : visibility->queries) Spoil(queries_[query->number]);
  }
}

void Triage::AdmitJoining(const RecentChanges& recent) {
  std::vector<LiveQueryRef> joining = queries_.TakeJoining();
  std::erase_if(joining, [](const LiveQueryRef& query) {
    return query->state != LiveQuery::State::kJoining;
  });
  std::set<const Position*> snapshots;
  for (const LiveQueryRef& query : joining) snapshots.insert(query->as_of.get());
  for (const Position* as_of : snapshots) {
    if (!recent.ReachesBackTo(*as_of)) continue;
    for (const auto& missed : recent.After(*as_of)) FindTouched(missed.first, missed.second, as_of);
  }
  for (const LiveQueryRef& query : joining) {
    TaskOf(query).refresh = !recent.ReachesBackTo(*query->as_of) ||
                            (query->spoiled_at && !query->as_of->Covers(*query->spoiled_at));
  }
}

void Triage::FindTouched(int32_t table, const std::vector<Event>& events, const Position* as_of) {
  QueryIndex& index = queries_.index();
  if (!index.Watches(table)) return;
  Page& changes = net_changes_.emplace_back();
  changes.events = index.HasPrimaryKey(table) ? NetChanges(events) : events;

  const LiveQuery::State wanted =
      as_of == nullptr ? LiveQuery::State::kCurrent : LiveQuery::State::kJoining;
  const auto is_wanted = [&](const LiveQuery& query) {
    return query.state == wanted && query.as_of.get() == as_of;
  };
  const auto add = [&](const LiveQueryRef& query, const Touch& touch) {
    if (IsIrrelevant(query->plan->nodes[touch.node], *touch.change)) return;
    TaskOf(query).touches.push_back(touch);
  };

  const bool finished = index.Match(table, changes, [&](std::span<const Hit> hits) {
    for (; !hits.empty(); hits = hits.subspan(1)) {
      if (hits.size() > 2 * kPrefetchDistance) {
        Prefetch(&queries_[hits[2 * kPrefetchDistance].entry->number]);
        Prefetch(queries_[hits[kPrefetchDistance].entry->number].get());
      }
      const Hit& hit = hits.front();
      const LiveQueryRef& query = queries_[hit.entry->number];
      if (!is_wanted(*query)) continue;
      add(query,
          {NodeWithEntry(*query, hit.entry), &changes.events[hit.event], hit.before, hit.after});
    }
  });
  if (!finished) return SpoilQueriesOn(table);

  index.FollowLinks(table, changes, [&](uint32_t number, size_t node, const Event& change) {
    const LiveQueryRef& query = queries_[number];
    if (!is_wanted(*query)) return;
    const auto judge = [&](const Image& image) {
      return image.present() ? Evaluate(query->watches[node].filter, image) : Verdict::kNo;
    };
    const Touch touch{node, &change, judge(change.before), judge(change.after)};
    if (touch.before != Verdict::kNo || touch.after != Verdict::kNo) add(query, touch);
  });
}

}  // namespace pgrt::internal
