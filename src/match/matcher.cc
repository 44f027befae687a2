#include "match/matcher.h"

#include <algorithm>

#include "base/json.h"
#include "base/prefetch.h"
#include "base/status.h"
#include "match/queries.h"

namespace pgrt::internal {
namespace {

// A page ends early at either, which bounds memory and keeps the worker's turns short.
constexpr size_t kMaxHits = 250'000;
constexpr size_t kMaxEvaluations = 4'000'000;
constexpr size_t kEventsAtOnce = 32;

bool IsJoined(const Shape& shape) { return shape.AsksSql() && !PairsSql(shape); }

// Whether a gap event, whose detail is null or names changed and dropped columns, concerns a shape.
// A dropped column concerns only SQL that may have read it: a spec that names it ends in error.
bool GapConcerns(const Json& detail, const Shape& shape) {
  const auto in_sql = [&](const Json& column) {
    return shape.conditions_sql.find(column.text) != std::string::npos;
  };
  const auto used = [&](const Json& column) {
    const auto in = [&](const std::vector<std::string>& names) {
      return std::find(names.begin(), names.end(), column.text) != names.end();
    };
    return shape.Delivers(column.text) || in(shape.fields) || in(shape.condition_query.columns) ||
           in(shape.policy_query.columns) || in_sql(column);
  };
  const std::vector<Json>& changed = detail["changed"].items;
  const std::vector<Json>& dropped = detail["dropped"].items;
  return detail.is(Json::Type::kNull) || std::any_of(changed.begin(), changed.end(), used) ||
         std::any_of(dropped.begin(), dropped.end(), in_sql);
}

Hit JudgeEvent(Entry& entry, const Event& event, uint32_t index, const Json& gap_detail) {
  const Filter& filter = *entry.filter;
  Hit hit{&entry, index, entry.last_hit, Verdict::kNo, Verdict::kNo};
  if (event.type == Event::Type::kGap) {
    if (GapConcerns(gap_detail, *filter.shape)) hit.after = Verdict::kLacking;
  } else if (event.type == Event::Type::kDamaged) {
    hit.after = Verdict::kUnreadable;
  } else if (filter.shape->Wants(event.op())) {
    if (event.before.present()) hit.before = Evaluate(filter, event.before);
    if (event.after.present()) hit.after = Evaluate(filter, event.after);
    if (!event.has_row()) hit.after = Verdict::kYes;
  }
  return hit;
}

}  // namespace

void FilterSet::Add(Entry& entry) {
  const Shape& shape = *entry.filter->shape;
  OfTable& table = tables_[shape.table->id];
  (IsJoined(shape) ? table.joined : table.indexed).Add(entry);
}

void FilterSet::Remove(Entry& entry) {
  const Shape& shape = *entry.filter->shape;
  OfTable& table = tables_[shape.table->id];
  (IsJoined(shape) ? table.joined : table.indexed).Remove(entry);
  if (table.joined.empty() && table.indexed.empty()) tables_.erase(shape.table->id);
}

std::vector<int32_t> FilterSet::table_ids() const {
  std::vector<int32_t> ids;
  ids.reserve(tables_.size());
  for (const auto& table : tables_) ids.push_back(table.first);
  return ids;
}

void Matches::Unlink() {
  for (const Hit& hit : hits) hit.entry->last_hit = Entry::kNone;
  hits.clear();
}

absl::Status Matcher::Match(const FilterSet& filters, const Page& page, Matches& matches) {
  for (size_t limit = page.events.size();; limit = (matches.events + 1) / 2) {
    matches.Unlink();
    matches.failed.clear();
    if (!FindHits(filters, page, limit, matches)) return absl::OkStatus();
    const absl::Status asked = AskConditions(filters, page, matches);
    if (absl::IsOutOfRange(asked)) continue;
    PGRT_RETURN_IF_ERROR(asked);
    for (Hit& hit : matches.hits) {
      const auto& policy = hit.entry->filter->shape->table->policy;
      if (policy && policy->current_only) hit.before = Verdict::kNo;
    }
    Inquiry policies(page, matches.hits, unreadable_);
    AddOpenVerdicts(policies, &Shape::policy_query, Verdict::kYes, matches);
    return Ask(policies, monitor_.policy_queries, matches);
  }
}

void Matcher::NoteUnreadable(uint64_t fingerprint) {
  // One that is forgotten is found out again.
  constexpr size_t kRemembered = 1'000'000;
  if (unreadable_.size() >= kRemembered) unreadable_.clear();
  unreadable_.insert(fingerprint);
}

bool Matcher::FindHits(const FilterSet& filters, const Page& page, size_t limit, Matches& matches) {
  std::vector<Hit>& hits = matches.hits;
  hits.reserve(limit);
  probers_.clear();
  size_t evaluations = 0;
  uint32_t index = 0;
  bool needs_postgres = std::any_of(filters.tables_.begin(), filters.tables_.end(),
                                    [](const auto& table) { return !table.second.joined.empty(); });
  const auto has_room = [&] { return hits.size() < kMaxHits && evaluations < kMaxEvaluations; };
  while (index < limit && has_room()) {
    const size_t count = std::min(kEventsAtOnce, limit - index);
    const std::vector<size_t> ends =
        FindBuckets(filters, std::span(page.events).subspan(index, count));
    size_t next = 0;
    for (auto end = ends.begin(); end != ends.end() && has_room(); ++end, ++index) {
      const Event& event = page.events[index];
      const bool detailed = event.type == Event::Type::kGap && !event.after.text.empty();
      const Json gap_detail = detailed ? Json::Parse(event.after.text).value_or(Json()) : Json();
      for (; next < *end; ++next) {
        evaluations += buckets_[next]->size();
        for (Entry* entry : *buckets_[next]) {
          if (entry->last_hit != Entry::kNone && hits[entry->last_hit].event == index) continue;
          const Hit hit = JudgeEvent(*entry, event, index, gap_detail);
          if (hit.settled_no()) continue;
          const Shape& shape = *entry->filter->shape;
          needs_postgres = needs_postgres || shape.AsksSql() || shape.table->policy ||
                           hit.before == Verdict::kAskPostgres ||
                           hit.after == Verdict::kAskPostgres;
          entry->last_hit = static_cast<uint32_t>(hits.size());
          hits.push_back(hit);
        }
      }
    }
  }
  matches.events = index;
  return needs_postgres;
}

// With many filters, every step from an index to an operand misses the cache. So each step is taken
// for all the events before the next, and their misses overlap.
std::vector<size_t> Matcher::FindBuckets(const FilterSet& filters, std::span<const Event> events) {
  lookups_.clear();
  std::vector<size_t> ends;
  ends.reserve(events.size());
  for (const Event& event : events) {
    const auto table = filters.tables_.find(event.table_id);
    if (table != filters.tables_.end()) {
      const Index& index = table->second.indexed;
      for (const Image* image : {&event.before, &event.after}) {
        if (!image->present()) continue;
        // Each table has layouts of its own.
        probers_.try_emplace(image->layout, index, *image->layout)
            .first->second.AddLookups(*image, lookups_);
      }
      if (!event.has_row()) {
        index.AddLookupsOfAll(lookups_);
        table->second.joined.AddLookupsOfAll(lookups_);
      }
    }
    ends.push_back(lookups_.size());
  }

  buckets_.clear();
  size_t next = 0;
  for (size_t event = 0; event < ends.size(); ++event) {
    for (; next < ends[event]; ++next) lookups_[next].Find(buckets_);
    ends[event] = buckets_.size();
    if (buckets_.size() > kMaxHits) ends.resize(event + 1);
  }
  for (const Index::Bucket* bucket : buckets_) Prefetch(bucket->front());
  for (const Index::Bucket* bucket : buckets_) Prefetch(bucket->front()->filter);
  for (const Index::Bucket* bucket : buckets_) bucket->front()->filter->operands.Prefetch();
  return ends;
}

absl::Status Matcher::AskConditions(const FilterSet& filters, const Page& page, Matches& matches) {
  Inquiry structured(page, matches.hits, unreadable_);
  AddOpenVerdicts(structured, &Shape::condition_query, Verdict::kAskPostgres, matches);
  PGRT_RETURN_IF_ERROR(Ask(structured, monitor_.condition_queries, matches));

  Inquiry sql(page, matches.hits, unreadable_);
  AddOpenVerdicts(sql, &Shape::sql_query, Verdict::kYes, matches);
  for (const auto& table : filters.tables_) {
    if (table.second.joined.empty()) continue;
    std::vector<uint32_t> events;
    for (uint32_t index = 0; index < matches.events; ++index) {
      const Event& event = page.events[index];
      if (event.table_id == table.first && event.has_row()) events.push_back(index);
    }
    lookups_.clear();
    buckets_.clear();
    if (!events.empty()) table.second.joined.AddLookupsOfAll(lookups_);
    for (const Index::Lookup& lookup : lookups_) lookup.Find(buckets_);
    for (const Index::Bucket* bucket : buckets_) {
      for (Entry* entry : *bucket) sql.AddJoin(*entry, events);
    }
  }
  return Ask(sql, monitor_.condition_queries, matches);
}

void Matcher::AddOpenVerdicts(Inquiry& inquiry, Query Shape::* query, Verdict open,
                              Matches& matches) {
  for (uint32_t index = 0; index < matches.hits.size(); ++index) {
    const Hit& hit = matches.hits[index];
    if (hit.before != open && hit.after != open) continue;
    const Shape& shape = *hit.entry->filter->shape;
    const Query& asked = shape.*query;
    if (asked.sql.empty() || (query == &Shape::sql_query && !shape.AsksSql())) continue;
    if (hit.before == open) inquiry.Add(index, false, asked);
    if (hit.after == open) inquiry.Add(index, true, asked);
  }
}

absl::Status Matcher::Ask(Inquiry& inquiry, Monitor::Counter& counter, Matches& matches) {
  PGRT_ASSIGN_OR_RETURN(
      const size_t asked,
      inquiry.Ask(connection_, timeout_, matches.events > 1 ? kMaxHits : 0, matches.failed));
  if (asked > 0) counter += static_cast<int64_t>(asked);
  return absl::OkStatus();
}

}  // namespace pgrt::internal
