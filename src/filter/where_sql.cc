#include "filter/where_sql.h"

#include <algorithm>
#include <set>

#include "absl/strings/numbers.h"
#include "base/status.h"
#include "filter/sql_tokens.h"

namespace pgrt::internal {
namespace {

// Zero for one that is too large.
size_t ParameterNumber(const SqlToken& token) {
  size_t number = 0;
  return absl::SimpleAtoi(ToAbsl(token.text.substr(1)), &number) ? number : 0;
}

// Unbalanced parentheses could undo the condition that the text is ANDed with.
absl::Status CheckForm(const std::vector<SqlToken>& tokens, size_t params) {
  int depth = 0;
  std::set<size_t> used;
  for (const SqlToken& token : tokens) {
    depth += token.text == "(" ? 1 : token.text == ")" ? -1 : 0;
    if (depth < 0) break;
    if (token.kind != SqlToken::Kind::kParameter) continue;
    const size_t number = ParameterNumber(token);
    if (number == 0 || number > params) {
      return Invalid("where_sql has ", token.text, ", but where_params has ", params, " values");
    }
    used.insert(number);
  }
  if (depth != 0) return Invalid("the parentheses of where_sql do not match");
  for (size_t number = 1; number <= params; ++number) {
    if (!used.contains(number))
      return Invalid("where_sql does not use $", number, " of where_params");
  }
  return absl::OkStatus();
}

// Whether the table's name comes anywhere but before one of its columns, or after a schema.
bool MayReadWholeRow(const std::vector<SqlToken>& tokens, const Table& table) {
  const std::string name = SplitSql(table.bare_name)->front().Name();
  for (size_t i = 0; i < tokens.size(); ++i) {
    if (tokens[i].Name() != name || (i > 0 && tokens[i - 1].text == ".")) continue;
    const bool qualifies_column = i + 2 < tokens.size() && tokens[i + 1].text == "." &&
                                  table.Find(tokens[i + 2].Name()) != nullptr;
    // A column of that name comes first.
    const bool is_column =
        table.Find(name) != nullptr && (i + 1 == tokens.size() || tokens[i + 1].text != ".");
    if (!qualifies_column && !is_column) return true;
  }
  return false;
}

}  // namespace

absl::StatusOr<WhereSql> WhereSql::Bind(const Table& table, std::string text, size_t params) {
  WhereSql where(table, std::move(text));
  const absl::StatusOr<std::vector<SqlToken>> tokens = SplitSql(where.text_);
  if (!tokens.ok()) return Invalid("bad where_sql: ", Message(tokens.status()));
  PGRT_RETURN_IF_ERROR(CheckForm(*tokens, params));

  std::set<std::string> names;
  for (const SqlToken& token : *tokens) names.insert(token.Name());
  const bool whole_row = MayReadWholeRow(*tokens, table);
  for (const Column& column : table.columns) {
    if (!whole_row && !names.contains(column.name)) continue;
    where.withheld_.Update(column.withheld);
    if (column.offered()) where.columns_.push_back(&column);
  }
  // Otherwise a row of the offered columns stands in, which no function of the table accepts.
  where.reads_whole_row_ = whole_row && where.withheld_.ok();
  return where;
}

Statement WhereSql::InferTypes(const std::vector<std::string>& params) const {
  const std::string row = RowSql([](const Column& column) { return Cat("NULL::", column.type); });
  // It is only parsed. The planner would call functions that may need the subscriber's settings.
  Statement infer{
      Cat("SELECT CASE WHEN false THEN EXISTS (SELECT FROM ", row, " WHERE (", text_, "\n)) END")};
  for (const std::string& param : params) {
    infer.params.emplace_back(param);
    Append(infer.sql, ", pg_catalog.format_type(pg_catalog.pg_typeof($", infer.params.size(),
           "), -1)");
  }
  return infer;
}

absl::Status WhereSql::ExplainRefusal(const absl::Status& cause) const {
  if (IsTransient(cause)) return cause;
  const std::string state = SqlState(cause);
  // An unknown column, and a row that is not of the table's type.
  if (!withheld_.ok() && (state == "42703" || state == "42846" || state == "42883")) {
    return Restate(cause, withheld_.code(),
                   Cat(Message(withheld_), ". Without it, where_sql fails: ", Message(cause)));
  }
  return Restate(
      cause, absl::StatusCode::kInvalidArgument,
      Cat(state.starts_with("22") ? "bad value in where_sql or where_params: " : "bad where_sql: ",
          Message(cause)));
}

void WhereSql::SetTypes(const std::vector<std::string>& types) {
  std::string_view rest = text_;
  const absl::StatusOr<std::vector<SqlToken>> tokens = SplitSql(text_);
  for (const SqlToken& token : *tokens) {
    if (token.kind != SqlToken::Kind::kParameter) continue;
    const size_t number = ParameterNumber(token);
    const auto begin = static_cast<size_t>(token.text.data() - rest.data());
    Append(typed_text_, rest.substr(0, begin), "(pgrt_params[", number, "]::", types.at(number - 1),
           ")");
    rest.remove_prefix(begin + token.text.size());
  }
  typed_text_ += rest;
}

std::string WhereSql::TestSql(std::string_view row, std::string_view params) const {
  const auto value_of = [&](const Column& column) {
    return Cat(row, ".", QuoteIdentifier(column.name));
  };
  return Cat("EXISTS (SELECT ", FromWhere(RowSql(value_of), params), ")");
}

std::string WhereSql::RowsSql(const std::vector<std::string_view>& columns,
                              std::string_view params) const {
  return Cat("(SELECT ", Join(columns, ", ", QuoteIdentifier), " ", FromWhere(table_->name, params),
             ")");
}

std::string WhereSql::RowSql(const std::function<std::string(const Column&)>& value_of) const {
  if (reads_whole_row_) {
    // Only a function's result keeps the table's row type.
    const auto value = [&](const Column* column) { return value_of(*column); };
    return Cat("pg_catalog.unnest(ARRAY[ROW(", Join(columns_, ", ", value), ")::", table_->name,
               "]) AS ", table_->bare_name);
  }
  const auto member = [&](const Column* column) {
    return Cat(value_of(*column), " AS ", QuoteIdentifier(column->name));
  };
  return Cat("(SELECT ", Join(columns_, ", ", member), ") AS ", table_->bare_name);
}

// The parameters get a name that no alias in the text will hide. The line break ends a comment.
std::string WhereSql::FromWhere(std::string_view relation, std::string_view params) const {
  return Cat("FROM (SELECT ", params, "::text[] AS pgrt_params) pgrt_where, ", relation, " WHERE (",
             typed_text_, "\n)");
}

}  // namespace pgrt::internal
