#ifndef PGRT_QUERY_INITIAL_ROWS_H_
#define PGRT_QUERY_INITIAL_ROWS_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "filter/filter.h"
#include "log/page.h"
#include "log/position.h"
#include "pg/connection.h"
#include "remote/identity.h"

// Selecting the rows that match a filter now, as an identity, so that Postgres applies its grants
// and policies. The rows are those of one snapshot, which becomes the subscriber's position.

namespace pgrt::internal {

// A page ends at `rows`, or with the row that reaches `bytes`.
struct PageLimits {
  int64_t rows;
  int64_t bytes;
};

// One page of a load.
struct InitialPage {
  // Of the load's snapshot.
  Position start;
  // Its events are the rows, each with an image `after`.
  PageRef page;
  bool is_last = false;
};

// One load. Errors are kUnavailable where another load may succeed. For one thread at a time.
class InitialRows {
 public:
  // `number` keeps its rows' ids apart from those of loads that begin in the same microsecond.
  InitialRows(const Filter& filter, const Identity& identity, uint64_t number, PageLimits limits,
              Millis timeout);

  // The whole load as one transaction, which can share a round trip. It gives only the first page.
  Transaction FirstPageOnly() const;
  absl::StatusOr<InitialPage> ParseFirstPage(const Results& results);

  // Page by page. The transaction stays open until the last one, or until the connection is closed.
  absl::StatusOr<InitialPage> NextPage(Connection& connection);

 private:
  std::vector<Statement> Opening() const;
  Statement Fetch() const;
  absl::StatusOr<InitialPage> ParsePage(const Result& rows);

  const Filter& filter_;
  const Identity& identity_;
  const PageLimits limits_;
  const Millis timeout_;
  const int64_t time_micros_ = WallMicros();
  int64_t next_id_;
  std::optional<Position> start_;
};

}  // namespace pgrt::internal

#endif  // PGRT_QUERY_INITIAL_ROWS_H_
