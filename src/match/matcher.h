#ifndef PGRT_MATCH_MATCHER_H_
#define PGRT_MATCH_MATCHER_H_

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "base/monitor.h"
#include "match/hit.h"
#include "match/inquiry.h"
#include "pg/connection.h"

namespace pgrt::internal {

// The distinct filters that follow one cursor, by table. For one thread at a time.
class FilterSet {
 public:
  void Add(Entry& entry);
  void Remove(Entry& entry);
  std::vector<int32_t> table_ids() const;

 private:
  friend class Matcher;
  struct OfTable {
    Index indexed;
    // Those with nothing but `conditions_sql`, which Postgres joins with the page.
    Index joined;
  };

  std::map<int32_t, OfTable> tables_;
};

// What a page means for a set of filters. Clears its entries' `last_hit` when destroyed.
struct Matches {
  Matches() = default;
  Matches(const Matches&) = delete;
  Matches& operator=(const Matches&) = delete;
  ~Matches() { Unlink(); }
  void Unlink();

  // How many of the page's first events were matched. Fewer than all if they had very many hits.
  size_t events = 0;
  // Each entry's are linked from its `last_hit`, in no fixed order.
  std::vector<Hit> hits;
  // The hits of these questions' owners mean nothing.
  std::vector<FailedQuestion> failed;
};

// Matches pages in process where that is exact, asks Postgres the rest, and then checks what is
// left against row-level security. For one thread at a time.
class Matcher {
 public:
  Matcher(Connection& connection, Millis timeout, Monitor& monitor)
      : connection_(connection), timeout_(timeout), monitor_(monitor) {}

  absl::Status Match(const FilterSet& filters, const Page& page, Matches& matches);

  // From now on, an image with this `Question::Fingerprint` is not sent to Postgres.
  void NoteUnreadable(uint64_t fingerprint);

 private:
  // In process, for at most `limit` events. Returns whether Postgres has a say in the result.
  bool FindHits(const FilterSet& filters, const Page& page, size_t limit, Matches& matches);
  // Fills `buckets_` with the candidates of one or more of the first events, and returns where
  // each one's end.
  std::vector<size_t> FindBuckets(const FilterSet& filters, std::span<const Event> events);
  absl::Status AskConditions(const FilterSet& filters, const Page& page, Matches& matches);
  // Asks each hit's `query`, if its shape has one, about the verdicts that are `open`.
  static void AddOpenVerdicts(Inquiry& inquiry, Query Shape::* query, Verdict open,
                              Matches& matches);
  absl::Status Ask(Inquiry& inquiry, Monitor::Counter& counter, Matches& matches);

  Connection& connection_;
  const Millis timeout_;
  Monitor& monitor_;
  absl::flat_hash_set<uint64_t> unreadable_;
  // For the page in hand.
  absl::flat_hash_map<const Layout*, Index::Prober> probers_;
  std::vector<Index::Lookup> lookups_;
  std::vector<const Index::Bucket*> buckets_;
};

}  // namespace pgrt::internal

#endif  // PGRT_MATCH_MATCHER_H_
