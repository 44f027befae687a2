#ifndef PGRT_LIVE_VISIBILITIES_H_
#define PGRT_LIVE_VISIBILITIES_H_

#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_set.h"
#include "live/live_query.h"
#include "query/verdicts.h"

namespace pgrt::internal {

// What is known of the rows that one identity sees of one source.
struct Visibility {
  // Whether Postgres should be asked for `source->concerns_sql`.
  bool lacks_concerns() const {
    constexpr int kMostFailures = 3;
    return !has_concerns && !source->concerns_sql.empty() && failures < kMostFailures;
  }
  // Whether what was true at that position is true still, as far as the log has been read.
  bool IsUnchangedSince(const Position& position) const {
    return !changed_at || position.Covers(*changed_at);
  }

  const Source* source;
  std::string settings_json;
  absl::flat_hash_set<LiveQuery*> queries = {};
  Verdicts verdicts = {};
  // The end of the last window in which a change concerned it.
  PositionRef changed_at = {};
  // Without them every change concerns it. So it is if asking for them keeps failing.
  bool has_concerns = false;
  int failures = 0;
  // Hashes of the values by which a change concerns it.
  std::vector<uint64_t> concerns = {};
};

// Finds the identities whose access may be altered by a change to a table that policies, views or
// functions read. For the runner's thread alone.
class Visibilities {
 public:
  using Found = absl::flat_hash_set<Visibility*>;

  // These fill in, and give up, `query.visibilities`.
  void Add(LiveQuery& query);
  void Remove(LiveQuery& query);

  // The tables that are read, with the sources that read them.
  const std::map<int32_t, std::set<const Source*>>& tables() const { return readers_; }

  // `events` are all of one table. With null, they may have been anything.
  void FindConcerned(int32_t table, const std::vector<Event>* events, Found& found) const;
  void FindAll(Found& found) const;
  // Forgets what a change in the window that ends at `position` may have made untrue.
  void NoteChange(Visibility& visibility, const PositionRef& position);

  // Takes what Postgres selected for `concerns_sql` at `position`.
  void LearnConcerns(const std::shared_ptr<Visibility>& visibility, std::span<const Event> rows,
                     const Position& position);
  // Call when the log has been read up to a snapshot that is later than all those positions.
  void TrustConcerns();

 private:
  // Those of one source.
  struct Group {
    absl::flat_hash_map<absl::string_view, std::shared_ptr<Visibility>> by_settings;
    // Every change concerns these.
    Found unsure;
    absl::btree_set<std::pair<uint64_t, Visibility*>> by_concern;
  };

  static void FindConcerned(const Group& group, const Source& source, size_t read,
                            const std::vector<Event>* events, Found& found);
  static void ForgetConcerns(Group& group, Visibility& visibility);

  std::map<const Source*, Group> groups_;
  std::map<int32_t, std::set<const Source*>> readers_;
  // Their concerns depend on tables, and are of a snapshot that may be ahead of the log's reading.
  std::vector<std::shared_ptr<Visibility>> untrusted_;
};

}  // namespace pgrt::internal

#endif  // PGRT_LIVE_VISIBILITIES_H_
