#include "filter/matcher.h"

#include <algorithm>

#include "base/clock.h"
#include "base/json.h"
#include "base/prefetch.h"

namespace pgrt::internal {
namespace {

// A call ends with the event that reaches either.
constexpr size_t kMaxHits = 50'000;
constexpr Millis kLongestCall{4};
// The clock is read after more than so many evaluations. One counts once more for each kilobyte of
// the event.
constexpr size_t kUntimedEvaluations = 5000;
constexpr size_t kEventsAtOnce = 32;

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
           in(shape.table->gating_columns) || in_sql(column);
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

void Matcher::Match(const FilterSet& filters, const Page& page, uint32_t first, Matches& matches) {
  std::vector<Hit>& hits = matches.hits;
  const size_t limit = page.events.size();
  hits.reserve(limit - first);
  probers_.clear();
  size_t evaluations = 0;
  uint32_t index = first;
  const Clock::time_point deadline = Clock::now() + kLongestCall;
  const auto has_room = [&] {
    if (evaluations > kUntimedEvaluations && Clock::now() < deadline) evaluations = 0;
    return hits.size() < kMaxHits && evaluations <= kUntimedEvaluations;
  };
  while (index < limit && has_room()) {
    const size_t count = std::min(kEventsAtOnce, limit - index);
    const std::vector<size_t> ends =
        FindBuckets(filters, std::span(page.events).subspan(index, count));
    size_t next = 0;
    for (auto end = ends.begin(); end != ends.end() && has_room(); ++end, ++index) {
      const Event& event = page.events[index];
      const bool detailed = event.type == Event::Type::kGap && !event.after.text.empty();
      const Json gap_detail = detailed ? Json::Parse(event.after.text).value_or(Json()) : Json();
      const size_t weight = 1 + (event.before.text.size() + event.after.text.size()) / 1024;
      for (; next < *end; ++next) {
        evaluations += buckets_[next]->size() * weight;
        for (Entry* entry : *buckets_[next]) {
          if (entry->last_hit != Entry::kNone && hits[entry->last_hit].event == index) continue;
          const Hit hit = JudgeEvent(*entry, event, index, gap_detail);
          if (hit.settled_no()) continue;
          if (IsOpen(hit.before) || IsOpen(hit.after)) matches.has_open_verdicts = true;
          entry->last_hit = static_cast<uint32_t>(hits.size());
          hits.push_back(hit);
        }
      }
    }
  }
  matches.end = index;
}

// With many filters, every step from an index to an operand misses the cache. So each step is taken
// for all the events before the next, and their misses overlap.
std::vector<size_t> Matcher::FindBuckets(const FilterSet& filters, std::span<const Event> events) {
  lookups_.clear();
  std::vector<size_t> ends;
  ends.reserve(events.size());
  for (const Event& event : events) {
    for (const Image* image : {&event.before, &event.after}) {
      if (!image->present()) continue;
      probers_.try_emplace(image->layout, filters.indexed_, *image->layout)
          .first->second.AddLookups(*image, lookups_);
    }
    if (!event.has_row()) {
      filters.indexed_.AddLookupsOfAll(lookups_);
      filters.joined_.AddLookupsOfAll(lookups_);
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
  const auto for_first_entries = [this](const auto& fetch) {
    for (const Index::Bucket* bucket : buckets_) {
      std::for_each_n(bucket->begin(), std::min(bucket->size(), kPrefetchDistance), fetch);
    }
  };
  for_first_entries([](Entry* entry) { Prefetch(entry); });
  for_first_entries([](const Entry* entry) { Prefetch(entry->filter); });
  for_first_entries([](const Entry* entry) { entry->filter->operands.Prefetch(); });
  return ends;
}

}  // namespace pgrt::internal
