#ifndef PGRT_FILTER_WHERE_SQL_H_
#define PGRT_FILTER_WHERE_SQL_H_

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "catalog/table.h"
#include "pg/statement.h"

namespace pgrt::internal {

// A spec's `where_sql`, bound to a table. It is not parsed: only its names and its parameters are
// picked out.
class WhereSql {
 public:
  // The table must outlive it.
  static absl::StatusOr<WhereSql> Bind(const Table& table, std::string text, size_t params);

  // Has Postgres check the text and these values. Selects one row: a column to ignore, and then
  // the type that it has inferred for each parameter.
  Statement InferTypes(const std::vector<std::string>& params) const;
  // For an error of that statement.
  absl::Status ExplainRefusal(const absl::Status& cause) const;
  // Needed before any of the SQL below.
  void SetTypes(const std::vector<std::string>& types);

  // Whether it holds for the row that has `columns()` under the alias `row`. `params` is SQL for a
  // text[].
  std::string TestSql(std::string_view row, std::string_view params) const;
  // A subquery of the table's rows for which it holds, with these columns.
  std::string RowsSql(const std::vector<std::string_view>& columns, std::string_view params) const;

  const std::string& text() const { return text_; }
  // All that it may read.
  const std::vector<const Column*>& columns() const { return columns_; }
  // Whether it may use the row as one value, such as by passing it to a function.
  bool reads_whole_row() const { return reads_whole_row_; }

 private:
  WhereSql(const Table& table, std::string text) : table_(&table), text_(std::move(text)) {}

  // A relation of one row under the table's bare name.
  std::string RowSql(const std::function<std::string(const Column&)>& value_of) const;
  std::string FromWhere(std::string_view relation, std::string_view params) const;

  const Table* table_;
  std::string text_;
  // The text, with each `$n` replaced by a typed element of `pgrt_params`.
  std::string typed_text_;
  std::vector<const Column*> columns_;
  // Why the role has none of the other columns that the text seems to name. OK if there are none.
  absl::Status withheld_;
  bool reads_whole_row_ = false;
};

}  // namespace pgrt::internal

#endif  // PGRT_FILTER_WHERE_SQL_H_
