#ifndef PGRT_FILTER_CONDITION_SQL_H_
#define PGRT_FILTER_CONDITION_SQL_H_

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "filter/filter.h"

// The SQL by which Postgres judges rows for filters. Values reach it only as parameters.

namespace pgrt::internal {

// Fills in the shape's two queries. That of a joined shape tries all pairs, whichever are asked.
void BuildQueries(Shape& shape);

// A filter's values for its `condition_query`, and for its `sql_query`, as an array literal.
std::string ConditionValues(const Filter& filter);
std::string SqlValues(const Filter& filter);

// The condition over the columns of `row`. `values` is SQL for the text[] of `ConditionValues`.
// `exists` gives the SQL of each `_exists`, by its slot. Without it they are all true.
std::string TermSql(const Term& term, std::string_view row, std::string_view values,
                    const std::function<std::string(uint32_t)>& exists = {});

// SQL for the text[] of a shape's `where_params`. `values` is as above.
std::string WhereParamsSql(const Shape& shape, std::string_view values);

// SQL for the images in $1, as a relation of `columns` and the ordinal `pgrt_n`.
std::string ImageRows(const Table& table, const std::vector<std::string>& columns,
                      std::string_view alias);

}  // namespace pgrt::internal

#endif  // PGRT_FILTER_CONDITION_SQL_H_
