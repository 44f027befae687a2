#ifndef PGRT_LIVE_INTAKE_H_
#define PGRT_LIVE_INTAKE_H_

#include "live/followers.h"
#include "query/selection.h"

namespace pgrt::internal {

// Gives queries their new rows, once those have passed every check. A query whose rows do not pass
// is removed, to end in error or to be compiled again. For the runner's thread alone.
class Intake {
 public:
  Intake(const Context& context, QuerySet& queries, Followers& followers)
      : context_(context), queries_(queries), followers_(followers) {}

  Extent ExtentOf(const LiveQuery& query) const {
    return {*query.plan, query.limit, context_.options.max_live_rows};
  }

  // Each returns false if the query has been removed.

  // Takes all that Postgres selected for it at `position`, and learns its speed and its verdicts.
  bool TakeResult(LiveQuery& query, const Selected& selected, const Position& position);
  bool TakeRows(LiveQuery& query, HeldRows rows);
  // Has the query compiled again if it has locked a table that it was not known to read.
  bool CheckLocks(LiveQuery& query, const Selected& selected);

  absl::Status TooLarge(const LiveQuery& query) const;

 private:
  const Context& context_;
  QuerySet& queries_;
  Followers& followers_;
};

// A statement that takes longer than this for one request is not for a round to wait for.
inline constexpr Millis kLongestQuickQuery{10};

}  // namespace pgrt::internal

#endif  // PGRT_LIVE_INTAKE_H_
