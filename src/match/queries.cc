#include "match/queries.h"

#include <algorithm>

namespace pgrt::internal {
namespace {

// Gives every parameter a type, whether or not the rest uses it.
constexpr std::string_view kWithPairs =
    "WITH pgrt_pairs AS (SELECT * FROM ROWS FROM (pg_catalog.unnest($3::int4[]), "
    "pg_catalog.unnest($4::int4[])) p(pgrt_image, pgrt_party)), ";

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

std::string TermSql(const Term& term, std::string_view row, std::string_view values) {
  if (!IsLogical(term.op)) return LeafSql(term, row, values);
  const bool any = term.op == Operator::kOr;
  if (term.children.empty()) return any ? "false" : "true";
  const auto child_sql = [&](const Term& child) { return TermSql(child, row, values); };
  return Cat(term.op == Operator::kNot ? "NOT (" : "(",
             Join(term.children, any ? " OR " : " AND ", child_sql), ")");
}

// $1 as a relation of `columns` and the ordinal `pgrt_n`.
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

std::string PartyRows(std::string_view column) {
  return Cat("s AS MATERIALIZED (SELECT v::text[] AS ", column,
             ", n AS pgrt_n FROM pg_catalog.unnest($2::text[]) WITH ORDINALITY p(v, n)) ");
}

// The line break ends a trailing comment in `condition`.
std::string JoinSql(std::string_view images, std::string_view party_column, bool paired,
                    std::string_view condition) {
  return Cat(kWithPairs, "e AS MATERIALIZED (SELECT * FROM ", images, "), ",
             PartyRows(party_column), "SELECT e.pgrt_n::int4, s.pgrt_n::int4 FROM ",
             paired ? "pgrt_pairs JOIN e ON e.pgrt_n = pgrt_image JOIN s ON s.pgrt_n = pgrt_party"
                    : "e, s",
             // Keeps the planner from trying the condition on pairs that were not asked about.
             paired ? " WHERE CASE WHEN pgrt_image = e.pgrt_n AND pgrt_party = s.pgrt_n THEN ("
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
  return {JoinSql(kEvents, "conditions_params", PairsSql(shape), shape.conditions_sql),
          CountRows(kEvents),
          {}};
}

Query PolicyQuery(const Table& table) {
  const Policy& policy = *table.policy;
  const std::string select =
      Cat(kWithPairs, "pgrt_parties AS (SELECT $2::text[]) ", "SELECT pgrt_n::int4, 1 FROM ");
  const std::string images = policy.reads_whole_row
                                 ? Cat("pg_catalog.json_array_elements($1::json) WITH ORDINALITY "
                                       "pgrt_e(pgrt_json, pgrt_n), ",
                                       "pg_catalog.json_populate_record(NULL::", table.name,
                                       ", pgrt_json) AS ", table.bare_name)
                                 : ImageRows(table, policy.columns, table.bare_name);
  return {Cat(select, images, " WHERE ", policy.sql), CountRows(images), policy.columns};
}

// The row's JSON, with the columns that `keep` accepts.
template <typename Keep>
std::string InitialImage(const Table& table, const Keep& keep) {
  std::vector<std::string> columns;
  for (const Column& column : table.columns) {
    if (column.readable && column.captured && keep(column.name)) {
      columns.push_back(Cat("new.", QuoteIdentifier(column.name)));
    }
  }
  return Cat("(SELECT pg_catalog.to_json(image.*) FROM (SELECT ", Join(columns, ", "), ") image)");
}

}  // namespace

void BuildQueries(Shape& shape) {
  if (!shape.condition.children.empty()) shape.condition_query = ConditionQuery(shape);
  if (!shape.conditions_sql.empty()) shape.sql_query = SqlQuery(shape);
  if (shape.table->policy) shape.policy_query = PolicyQuery(*shape.table);
}

std::string ConditionParty(const Filter& filter) {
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

std::string SqlParty(const Filter& filter) {
  return ArrayLiteral(filter.operands.list(filter.shape->params_slot()));
}

Statement DeclareInitialRows(const Filter& filter) {
  const Shape& shape = *filter.shape;
  const Table& table = *shape.table;
  Statement declare;
  const auto bind = [&](std::string value) {
    declare.params.emplace_back(std::move(value));
    return Cat("$", declare.params.size());
  };
  declare.sql =
      Cat("DECLARE initial_rows NO SCROLL CURSOR FOR SELECT ",
          InitialImage(table, [&](const std::string& name) { return shape.Delivers(name); }),
          " FROM ", table.name, " AS new WHERE ",
          table.row_filter.empty() ? "true" : Cat("(", table.row_filter, ")"));
  if (!shape.condition_is_derived) {
    const std::string values = Cat("(", bind(ConditionParty(filter)), "::text[])");
    Append(declare.sql, " AND ", values, " IS NOT NULL AND ",
           TermSql(shape.condition, "new", values));
  }
  if (!shape.conditions_sql.empty()) {
    const std::string topic = bind(Cat(table.topic, ".INSERT"));
    Append(declare.sql, " AND EXISTS (SELECT FROM (SELECT ''::text AS id, ", topic,
           "::text AS topic, 'INSERT'::text AS op, ",
           InitialImage(table, [](const std::string&) { return true; }),
           "::jsonb AS row_data, NULL::jsonb AS row_before, NULL::jsonb AS diff) e, (SELECT ",
           bind(SqlParty(filter)), "::text[] AS conditions_params) s WHERE (", shape.conditions_sql,
           "\n))");
  }
  return declare;
}

}  // namespace pgrt::internal
