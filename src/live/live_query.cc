#include "live/live_query.h"

#include "query/plan_sql.h"

namespace pgrt::internal {

std::string LiveQuery::MakeRequest(size_t most_rows, const std::vector<std::string>& values) const {
  absl::InlinedVector<const Filter*, 4> filters;
  for (const Watch& watch : watches) filters.push_back(&watch.filter);
  return internal::MakeRequest(filters, static_cast<int64_t>(most_rows), values);
}

}  // namespace pgrt::internal
