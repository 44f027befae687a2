#ifndef PGRT_MATCH_QUERIES_H_
#define PGRT_MATCH_QUERIES_H_

#include <string>

#include "match/filter.h"
#include "pg/statement.h"

// The SQL by which Postgres judges rows. Values reach it only as parameters.

namespace pgrt::internal {

// Fills in the shape's three queries. Each takes $1, a JSON array of images; $2, each party's
// values as an array literal; and $3 and $4, the ordinals of the images and parties to pair. A
// query for `conditions_sql` alone, or for a policy, ignores those two and tries all pairs.
void BuildQueries(Shape& shape);

// Whether the shape's `conditions_sql` is asked only about pairs that its condition lets through.
inline bool PairsSql(const Shape& shape) { return !shape.condition.children.empty(); }

// A filter as a party of its `condition_query`, and of its `sql_query`.
std::string ConditionParty(const Filter& filter);
std::string SqlParty(const Filter& filter);

// Opens the cursor `initial_rows` over the images of the rows that match now.
Statement DeclareInitialRows(const Filter& filter);

}  // namespace pgrt::internal

#endif  // PGRT_MATCH_QUERIES_H_
