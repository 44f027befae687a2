#ifndef PGRT_FILTER_MATCHER_H_
#define PGRT_FILTER_MATCHER_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "filter/hit.h"

namespace pgrt::internal {

// Distinct filters on one table. For one thread at a time.
class FilterSet {
 public:
  void Add(Entry& entry, const Reach* reach = nullptr) { IndexOf(entry).Add(entry, reach); }
  void Remove(Entry& entry, const Reach* reach = nullptr) { IndexOf(entry).Remove(entry, reach); }
  // Whether so many are tried in this process on the same changes as that filter would be.
  bool HasAlike(const Filter& filter, size_t count) const {
    return !filter.shape->IsJoined() && indexed_.HasAlike(filter, count);
  }

 private:
  friend class Matcher;
  Index& IndexOf(const Entry& entry) {
    return entry.filter->shape->IsJoined() ? joined_ : indexed_;
  }

  Index indexed_;
  // Only events without a row are matched against these here.
  Index joined_;
};

// What some of a page's events mean for a set of filters. Clears its entries' `last_hit` when
// destroyed.
struct Matches {
  Matches() = default;
  Matches(const Matches&) = delete;
  Matches& operator=(const Matches&) = delete;
  ~Matches() {
    for (const Hit& hit : hits) hit.entry->last_hit = Entry::kNone;
  }

  // The index of the first event that was not matched.
  uint32_t end = 0;
  // In the order of their events. Each entry's are linked backwards from its `last_hit`.
  std::vector<Hit> hits;
  bool has_open_verdicts = false;
};

// Matches events in process, as far as that is exact. For one thread at a time.
class Matcher {
 public:
  // Begins with the event at `first`, and stops after a few milliseconds' worth of work.
  void Match(const FilterSet& filters, const Page& page, uint32_t first, Matches& matches);

 private:
  // Fills `buckets_` with the candidates of one or more of the first events, and returns where
  // each one's end.
  std::vector<size_t> FindBuckets(const FilterSet& filters, std::span<const Event> events);

  // For the page in hand.
  absl::flat_hash_map<const Layout*, Index::Prober> probers_;
  std::vector<Index::Lookup> lookups_;
  std::vector<const Index::Bucket*> buckets_;
};

}  // namespace pgrt::internal

#endif  // PGRT_FILTER_MATCHER_H_
