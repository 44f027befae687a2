#ifndef PGRT_FILTER_SQL_TEXT_H_
#define PGRT_FILTER_SQL_TEXT_H_

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// What can safely be told of a `conditions_sql` without parsing SQL. In doubt, each answer is the
// one that only costs time.

namespace pgrt::internal {

// e.row_data->>'column' = s.conditions_params[param + 1], or the same with LIKE.
struct SqlComparison {
  std::string column;
  bool like = false;
  size_t param = 0;
};

struct SqlComparisons {
  // Those that the text begins with, if it cannot hold without them.
  std::vector<SqlComparison> leading;
  // Whether there is nothing more to it.
  bool complete = false;
};
SqlComparisons FindComparisons(std::string_view sql);

// The keys that it takes from `e.row_data` with -> or ->>, if that is all it does with `e`.
std::optional<std::vector<std::string>> RowKeysRead(std::string_view sql);

// Whether it may read anything of `e` but `row_data`.
bool MayReadEvent(std::string_view sql);

}  // namespace pgrt::internal

#endif  // PGRT_FILTER_SQL_TEXT_H_
