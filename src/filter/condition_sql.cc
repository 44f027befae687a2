#include "filter/condition_sql.h"

#include <algorithm>

#include "pg/statement.h"

namespace pgrt::internal {
namespace {

// Gives every parameter a type, whether or not the rest uses it.
constexpr std::string_view kWithPairs =
    "WITH pgrt_pairs AS (SELECT * FROM ROWS FROM (pg_catalog.unnest($3::int4[]), "
    "pg_catalog.unnest($4::int4[])) p(pgrt_image, pgrt_filter)), ";

std::string_view SqlOperator(Operator op) {
  static constexpr std::string_view kSymbols[] = {
      "=", "<>", ">", ">=", "<", "<=", "=", "<>", "~~", "~~*", "@>"};
  return kSymbols[static_cast<size_t>(op) - static_cast<size_t>(Operator::kEq)];
}

// `values` is a text[] with an element for each slot. A list's element is an array literal.
std::string LeafSql(const Term& term, std::string_view row, std::string_view values) {
  const Column& column = *term.column;
  const std::string left = Cat(row, ".", QuoteIdentifier(column.name), "::", column.type);
  if (TestsNull(term.op)) {
    return Cat(left, term.op == Operator::kIsNull ? " IS NULL" : " IS NOT NULL");
  }
  const std::string symbol(SqlOperator(term.op));
  const auto own = column.operator_schemas.find(symbol);
  const std::string compare =
      Cat(left, " OPERATOR(", own == column.operator_schemas.end() ? "pg_catalog" : own->second,
          ".", symbol, ") ");
  const std::string value = Cat(values, "[", term.slot + 1, "]");
  if (TakesList(term.op)) {
    // A subquery, since an array cannot hold arrays.
    return Cat(compare, term.op == Operator::kIn ? "ANY" : "ALL",
               " (SELECT pgrt_item::", column.type, " FROM pg_catalog.unnest(",
               term.list_has_null ? "pg_catalog.array_append(" : "(", value, "::text[]",
               term.list_has_null ? ", NULL)" : ")", ") pgrt_item)");
  }
  const bool text_pattern = TakesPattern(term.op) && column.type != "bytea";
  return Cat(compare, value, "::", text_pattern ? "text" : column.type);
}

std::string FilterRows(std::string_view column) {
  return Cat("s AS MATERIALIZED (SELECT v::text[] AS ", column,
             ", n AS pgrt_n FROM pg_catalog.unnest($2::text[]) WITH ORDINALITY p(v, n)) ");
}

// The line break ends a trailing comment in `condition`.
std::string JoinSql(std::string_view images, std::string_view values_column, bool paired,
                    std::string_view condition) {
  return Cat(kWithPairs, "e AS MATERIALIZED (SELECT * FROM ", images, "), ",
             FilterRows(values_column), "SELECT e.pgrt_n::int4, s.pgrt_n::int4 FROM ",
             paired ? "pgrt_pairs JOIN e ON e.pgrt_n = pgrt_image JOIN s ON s.pgrt_n = pgrt_filter"
                    : "e, s",
             // Keeps the planner from trying the condition on pairs that were not asked about.
             paired ? " WHERE CASE WHEN pgrt_image = e.pgrt_n AND pgrt_filter = s.pgrt_n THEN ("
                    : " WHERE (",
             condition, paired ? "\n) END" : "\n)");
}

std::string CountRows(std::string_view rows) { return Cat("SELECT count(*) FROM ", rows); }

Query ConditionQuery(const Shape& shape) {
  Query query;
  ForEachLeaf(shape.condition,
              [&](const Term& term) { query.columns.push_back(term.column->name); });
  std::sort(query.columns.begin(), query.columns.end());
  query.columns.erase(std::unique(query.columns.begin(), query.columns.end()), query.columns.end());
  const std::string images = ImageRows(*shape.table, query.columns, "e");
  query.sql = JoinSql(images, "pgrt_values", true, TermSql(shape.condition, "e", "s.pgrt_values"));
  query.parse_sql = CountRows(images);
  return query;
}

Query SqlQuery(const Shape& shape) {
  constexpr std::string_view kEvents =
      "ROWS FROM (pg_catalog.jsonb_to_recordset($1::jsonb) AS (id text, topic text, op text, "
      "row_data jsonb, row_before jsonb, diff jsonb)) "
      "WITH ORDINALITY AS e(id, topic, op, row_data, row_before, diff, pgrt_n)";
  return {JoinSql(kEvents, "conditions_params", !shape.condition.children.empty(),
                  shape.conditions_sql),
          CountRows(kEvents),
          {}};
}

}  // namespace

void BuildQueries(Shape& shape) {
  if (!shape.condition.children.empty()) shape.condition_query = ConditionQuery(shape);
  if (!shape.conditions_sql.empty()) shape.sql_query = SqlQuery(shape);
}

std::string ConditionValues(const Filter& filter) {
  std::vector<std::string> values(filter.shape->slots);
  ForEachLeaf(filter.shape->condition, [&](const Term& term) {
    if (TakesList(term.op)) {
      values[term.slot] = ArrayLiteral(filter.operands.list(term.slot));
    } else if (!TestsNull(term.op)) {
      values[term.slot] = filter.operands.at(term.slot);
    }
  });
  return ArrayLiteral(values);
}

std::string SqlValues(const Filter& filter) {
  return ArrayLiteral(filter.operands.list(filter.shape->params_slot()));
}

std::string TermSql(const Term& term, std::string_view row, std::string_view values,
                    const std::function<std::string(uint32_t)>& exists) {
  if (term.op == Operator::kExists) return exists ? exists(term.slot) : "true";
  if (!IsLogical(term.op)) return LeafSql(term, row, values);
  const bool any = term.op == Operator::kOr;
  if (term.children.empty()) return any ? "false" : "true";
  const auto child_sql = [&](const Term& child) { return TermSql(child, row, values, exists); };
  return Cat(term.op == Operator::kNot ? "NOT (" : "(",
             Join(term.children, any ? " OR " : " AND ", child_sql), ")");
}

std::string ImageRows(const Table& table, const std::vector<std::string>& columns,
                      std::string_view alias) {
  std::string definitions;
  std::string names;
  for (const std::string& name : columns) {
    Append(definitions, table.Find(name)->Definition(), ", ");
    Append(names, QuoteIdentifier(name), ", ");
  }
  return Cat("ROWS FROM (pg_catalog.json_to_recordset($1::json) AS (", definitions,
             "pgrt_none bool)) WITH ORDINALITY AS ", alias, "(", names, "pgrt_none, pgrt_n)");
}

}  // namespace pgrt::internal
