#include "filter/condition_sql.h"

#include "pg/statement.h"

namespace pgrt::internal {
namespace {

// Gives every parameter a type, whether or not the rest uses it.
constexpr std::string_view kWithPairs =
    "WITH pgrt_pairs AS (SELECT * FROM ROWS FROM (pg_catalog.unnest($3::int4[]), "
    "pg_catalog.unnest($4::int4[])) p(pgrt_image, pgrt_filter)), ";

std::string SlotSql(std::string_view values, uint32_t slot) {
  return Cat(values, "[", slot + 1, "]");
}

std::string OperandType(const Term& term) {
  const std::string& own = term.has_path ? "jsonb" : term.column->type;
  if (TraitsOf(term.op).takes == Takes::kKeys) return "text[]";
  return TakesText(term.op) && own != "bytea" ? "text" : own;
}

// What the operator is applied to. Under `_at`, a pattern is matched against the value's text.
std::string SubjectSql(const Term& term, std::string_view row, std::string_view values) {
  const std::string column = Cat(row, ".", QuoteIdentifier(term.column->name));
  if (!term.has_path) return Cat(column, "::", term.column->type);
  const Takes takes = TraitsOf(term.op).takes;
  const bool as_text = takes == Takes::kLikePattern || takes == Takes::kRegex;
  return Cat("(", column, "::jsonb OPERATOR(pg_catalog.", as_text ? "#>>" : "#>", ") ",
             SlotSql(values, term.path_slot), "::text[])");
}

// `values` is a text[] with an element for each slot. A list's element is an array literal.
std::string LeafSql(const Term& term, std::string_view row, std::string_view values) {
  const Column& column = *term.column;
  const std::string left = SubjectSql(term, row, values);
  if (TestsNull(term.op)) {
    return Cat(left, term.op == Operator::kIsNull ? " IS NULL" : " IS NOT NULL");
  }
  const std::string symbol(TraitsOf(term.op).symbol);
  const auto own = column.operator_schemas.find(symbol);
  const std::string compare =
      Cat(left, " OPERATOR(", own == column.operator_schemas.end() ? "pg_catalog" : own->second,
          ".", symbol, ") ");
  const std::string value = SlotSql(values, term.slot);
  if (TestsMembership(term.op)) {
    // A subquery, since an array cannot hold arrays.
    return Cat(compare, term.op == Operator::kIn ? "ANY" : "ALL",
               " (SELECT pgrt_item::", OperandType(term), " FROM pg_catalog.unnest(",
               term.list_has_null ? "pg_catalog.array_append(" : "(", value, "::text[]",
               term.list_has_null ? ", NULL)" : ")", ") pgrt_item)");
  }
  return Cat(compare, value, "::", OperandType(term));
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
  query.columns = ColumnsTested(shape);
  const std::string images = ImageRows(*shape.table, query.columns, "e");
  std::string test = TermSql(shape.condition, "e", "s.pgrt_values");
  if (shape.where) {
    Append(test, " AND ", shape.where->TestSql("e", WhereParamsSql(shape, "s.pgrt_values")));
  }
  query.sql = JoinSql(images, "pgrt_values", true, test);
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
  if (!shape.condition.children.empty() || shape.where) {
    shape.condition_query = ConditionQuery(shape);
  }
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
    if (term.has_path) values[term.path_slot] = ArrayLiteral(filter.operands.list(term.path_slot));
  });
  if (filter.shape->where) values.back() = SqlValues(filter);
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

std::string WhereParamsSql(const Shape& shape, std::string_view values) {
  return SlotSql(values, shape.params_slot());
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
