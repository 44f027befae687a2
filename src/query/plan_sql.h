#ifndef PGRT_QUERY_PLAN_SQL_H_
#define PGRT_QUERY_PLAN_SQL_H_

#include <cstdint>
#include <span>
#include <string>

#include "log/page.h"
#include "query/plan.h"

namespace pgrt::internal {

// The SQL by which Postgres runs live queries. A statement takes an array of requests, so that
// queries of one plan and identity share it, and values reach it only as parameters.
//
// It selects each row as a JSON object, with all the root's columns that this process needs, and
// its includes. A member with the empty name, which no column can have, holds what is only for this
// process: a string of the row's links, or an array of an aggregate's tallies.

// Fills in `sql`, `probe_sql` and each `lookup_sql`.
void WriteSql(Plan& plan);

// One request. `filters` has each node's. A lookup's or a probe's `values` are those of the key or
// of the join.
std::string MakeRequest(std::span<const Filter* const> filters, int64_t most_rows,
                        const std::vector<std::string>& values = {});

// The link of a row of `node`'s table, or an empty string if it joins nothing. A row of the result
// has that link if any row in it, at any depth, would be joined with that one.
std::string LinkOf(size_t node, const Columns& own_columns, const Image& image);

}  // namespace pgrt::internal

#endif  // PGRT_QUERY_PLAN_SQL_H_
