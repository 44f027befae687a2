#ifndef PGRT_MATCH_SQL_TEXT_H_
#define PGRT_MATCH_SQL_TEXT_H_

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

// What can safely be told of a `conditions_sql` without parsing SQL. In doubt, each answer is the
// one that only costs time.

namespace pgrt::internal {

// e.row_data->>'column' = s.conditions_params[param + 1]
struct SqlEquality {
  std::string column;
  size_t param = 0;
};

// The equalities that the text begins with, if it cannot hold without them.
std::vector<SqlEquality> LeadingEqualities(std::string_view sql);

// Whether it may read anything of `e` but `row_data`.
bool MayReadEvent(std::string_view sql);

}  // namespace pgrt::internal

#endif  // PGRT_MATCH_SQL_TEXT_H_
