#ifndef PGRT_QUERY_REVISION_H_
#define PGRT_QUERY_REVISION_H_

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "filter/evaluate.h"
#include "query/tallies.h"
#include "query/verdicts.h"
#include "query/versions.h"

namespace pgrt::internal {

// A net change of one node's table, with the verdicts of that node's condition on its images.
struct Touch {
  size_t node;
  const Event* change;
  Verdict before;
  Verdict after;
};

// Some of a result's rows that Postgres has to select: those with one key or group if `node` is the
// root, and else those with one of that node's links.
struct RowLookup {
  auto operator<=>(const RowLookup&) const = default;

  // As `MakeRequest` takes them.
  std::vector<std::string> Values() const;

  size_t node;
  // The key or the link, as JSON.
  std::string which;
};

// Works out what a window's changes make of the rows that one query holds, and says what it has to
// be told by Postgres. It does no I/O. All that it is given must outlive it. For one thread at a
// time.
class Revision {
 public:
  // `verdicts` is null unless the plan remembers them.
  Revision(const Plan& plan, const HeldRows& held, const Verdicts* verdicts, Versions& versions)
      : plan_(plan), held_(held), verdicts_(verdicts), versions_(versions) {}

  void Add(const Touch& touch);

  // Whether only running the whole query will do.
  bool needs_refresh() const { return needs_refresh_; }
  bool changes_nothing() const {
    return !needs_refresh_ && lookups_.empty() && patch_.empty() && tallies_.empty();
  }
  const std::set<RowLookup>& lookups() const { return lookups_; }
  // By `Verdicts::CaseOf`: rows of the root as they are now, whose verdicts would save lookups.
  const std::map<std::string, const Image*>& unjudged() const { return unjudged_; }

  // Takes what Postgres selected for one of `lookups`.
  void Answer(const RowLookup& lookup, std::span<const Event> rows);

  // Call when every lookup has its answer. Nothing if the query has to be run after all.
  std::optional<HeldRows> Finish(Extent extent);

 private:
  enum class Presence : uint8_t { kAbsent, kPresent, kUnknown };

  // Whether the condition and the policies let a version of the root's row in.
  Presence PresenceOf(const Touch& touch, bool after);
  void ReviseRow(const Touch& touch);
  // False unless the update is known to have left the row in the result, or out of it.
  bool ReviseInPlace(const Event& change);
  void ReviseGroups(const Touch& touch);
  void ReviseRelated(const Touch& touch);
  // Null stands for a row that could not be made.
  void Arrive(const RowRef& row);
  RowRef Store(std::optional<Row> row);
  void LookUp(size_t node, std::string which);
  template <typename Visit>
  void ForEachHeldWith(const std::string& link, const Visit& visit) const;

  const Plan& plan_;
  const HeldRows& held_;
  const Verdicts* const verdicts_;
  Versions& versions_;
  bool needs_refresh_ = false;
  Patch patch_;
  TallyChanges tallies_;
  std::set<RowLookup> lookups_;
  std::vector<RowRef> looked_up_;
  std::map<std::string, const Image*> unjudged_;
};

// Whether the change is an update of nothing that the node uses.
bool IsIrrelevant(const Plan::Node& node, const Event& change);

}  // namespace pgrt::internal

#endif  // PGRT_QUERY_REVISION_H_
