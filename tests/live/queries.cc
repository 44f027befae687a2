#include "live/queries.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "support/where_sql.h"

namespace pgrt::test::live {
namespace {

using absl::StrCat;
using absl::StrJoin;
using absl::Substitute;

// A part of a query, as a spec has it and as SQL does.
struct Part {
  std::string json;
  std::string sql;
};

// A table under an alias.
struct Scope {
  std::string Sql(const std::string& column) const { return alias + "." + column; }

  const Table& table;
  std::string alias;
};

std::string NamesJson(const Strings& names) { return "[\"" + StrJoin(names, "\", \"") + "\"]"; }

class QueryGenerator {
 public:
  QueryGenerator(Dice& dice, const World& world, std::string schema)
      : dice_(dice), world_(world), schema_(std::move(schema)) {}

  Query Generate() {
    const Table& table = dice_.OneIn(2)
                             ? world_.table("items")
                             : dice_.Pick(dice_.OneIn(4) ? world_.views() : world_.tables());
    const Scope root = Enter(table);
    Query query = {.spec = {.table = schema_ + "." + table.name, .live = true}};
    // Half of the queries read no other table, as only those can be decided in process.
    const int depth = dice_.OneIn(2) ? 0 : 2;
    const Part condition = dice_.OneIn(4) ? Part{"", "true"} : Condition(root, 2, depth);
    if (dice_.OneIn(5)) {
      SetWhereSql(absl::StrReplaceAll(condition.sql, {{root.alias + ".", table.name + "."},
                                                      {" FROM ", " FROM " + schema_ + "."},
                                                      {"$v$", "'"},
                                                      {"it's", "it''s"}}),
                  query.spec);
    } else {
      query.spec.condition = condition.json;
    }
    const std::string from =
        StrCat(" FROM ", table.name, " ", root.alias, " WHERE ", condition.sql);
    if (dice_.OneIn(4)) {
      Aggregate(root, from, query);
      return query;
    }
    if (!table.view.empty()) query.spec.key = table.key;
    if (dice_.OneIn(3)) query.spec.columns = SomeColumns(table, 3, AnyColumn);
    const Part row = Row(root, query.spec.columns, depth);
    query.spec.include = row.json;
    query.sql = "SELECT " + row.sql + from;
    if (!dice_.OneIn(3)) OrderAndLimit(root, SomeColumns(table, 2, AnyColumn), table.key, query);
    return query;
  }

 private:
  static bool AnyColumn(const Column&) { return true; }
  static bool HasOneSpelling(const Column& column) { return !column.has_synonyms; }
  static bool IsSummable(const Column& column) { return column.summable; }
  static bool HasMinimum(const Column& column) {
    return !column.has_synonyms && column.type != "bool";
  }

  Scope Enter(const Table& table) { return {table, StrCat("t", ++aliases_)}; }

  // Empty only if none is fit.
  Strings SomeColumns(const Table& table, size_t at_most, bool (*fit)(const Column&)) {
    Strings rest;
    for (const Column& column : table.columns) {
      if (fit(column)) rest.push_back(column.name);
    }
    Strings names;
    for (size_t count = 1 + dice_.Below(at_most); count > 0 && !rest.empty(); --count) {
      names.push_back(dice_.Pick(rest));
      std::erase(rest, names.back());
    }
    return names;
  }

  // The operators that go with the column's type alone. Empty if there are none.
  static std::vector<Part> TestsOfType(const Column& column) {
    if (column.type.starts_with("text")) {
      return {{R"("_like": "_")", " LIKE '_'"},       {R"("_nlike": "a%")", " NOT LIKE 'a%'"},
              {R"("_ilike": "a%")", " ILIKE 'a%'"},   {R"("_nilike": "b")", " NOT ILIKE 'b'"},
              {R"("_regex": "^[a1]")", " ~ '^[a1]'"}, {R"("_nregex": "b|2")", " !~ 'b|2'"},
              {R"("_iregex": "^a")", " ~* '^a'"},     {R"("_niregex": "b")", " !~* 'b'"}};
    }
    if (column.type == "int[]") {
      return {{R"("_contains": [1])", " @> '{1}'"},
              {R"("_contained_in": [1, 2])", " <@ '{1,2}'"},
              {R"("_overlaps": [1, 3])", " && '{1,3}'"}};
    }
    if (column.type != "jsonb") return {};
    return {{R"("_has_key": "a")", " ? 'a'"},
            {R"("_has_keys_any": ["b", "c"])", " ?| '{b,c}'"},
            {R"("_has_keys_all": ["a", "b"])", " ?& '{a,b}'"},
            {R"("_contained_in": {"a": 1, "b": [1]})", R"( <@ '{"a": 1, "b": [1]}')"},
            {R"("_at": {"path": ["a"], "_gt": 1})", " #> '{a}' > '1'"},
            {R"("_at": {"path": ["b"], "_eq": null})", " #> '{b}' = 'null'"},
            {R"("_at": {"path": ["b", 0], "_is_null": true})", " #> '{b,0}' IS NULL"}};
  }

  Part Comparison(const Scope& scope) {
    static constexpr std::pair<const char*, const char*> kOperators[] = {
        {"_eq", "="},   {"_eq", "="}, {"_neq", "<>"}, {"_gt", ">"},
        {"_gte", ">="}, {"_lt", "<"}, {"_lte", "<="}};
    const Column& column = dice_.Pick(scope.table.columns);
    const std::string first = dice_.Pick(column.values);
    const std::string second = dice_.Pick(column.values);
    const auto both = [&](const std::string& json, const std::string& sql) {
      return Part{Substitute(R"({"$0": {$1}})", column.name, json), scope.Sql(column.name) + sql};
    };
    const bool negated = dice_.OneIn(2);
    if (dice_.OneIn(8)) {
      return negated ? both(R"("_is_null": false)", " IS NOT NULL")
                     : both(R"("_is_null": true)", " IS NULL");
    }
    const std::vector<Part> of_type = TestsOfType(column);
    if (!of_type.empty() && (!column.type.starts_with("text") || dice_.OneIn(3))) {
      const Part& test = dice_.Pick(of_type);
      return both(test.json, test.sql);
    }
    if (dice_.OneIn(4)) {
      return both(Substitute(R"("$0": ["$1", "$2"])", negated ? "_nin" : "_in", first, second),
                  StrCat(negated ? " NOT" : "", " IN ($v$", first, "$v$, $v$", second, "$v$)"));
    }
    const auto& op = dice_.Pick(kOperators);
    return both(Substitute(R"("$0": "$1")", op.first, first),
                StrCat(" ", op.second, " $v$", first, "$v$"));
  }

  // With so many levels of logic, and of relations, at most.
  Part Condition(const Scope& scope, int logic, int depth) {
    if (logic > 0 && dice_.OneIn(5)) {
      const Part inner = Condition(scope, logic - 1, depth);
      return {R"({"_not": )" + inner.json + "}", "NOT (" + inner.sql + ")"};
    }
    if (logic > 0 && dice_.OneIn(3)) {
      const std::string word = dice_.OneIn(2) ? "and" : "or";
      const Part left = Condition(scope, logic - 1, depth);
      const Part right = Condition(scope, logic - 1, depth);
      return {Substitute(R"({"_$0": [$1, $2]})", word, left.json, right.json),
              Substitute("(($1) $0 ($2))", word, left.sql, right.sql)};
    }
    if (depth == 0 || dice_.OneIn(2)) return Comparison(scope);
    const Link& link = dice_.Pick(scope.table.links);
    const Part relation = Relation(scope, link, Enter(world_.table(link.table)), depth - 1);
    return {R"({"_exists": {)" + relation.json + "}}", "EXISTS (SELECT" + relation.sql + ")"};
  }

  // The members `table`, `on` and `condition`, and the clauses FROM and WHERE.
  Part Relation(const Scope& parent, const Link& link, const Scope& child, int depth) {
    Part part = {Substitute(R"("table": "$0.$1")", schema_, link.table),
                 Substitute(" FROM $0 $1 WHERE $2 = $3", link.table, child.alias,
                            child.Sql(link.theirs), parent.Sql(link.ours))};
    if (!link.by_foreign_key || dice_.OneIn(3)) {
      part.json += Substitute(R"(, "on": {"$0": "$1"})", link.ours, link.theirs);
    }
    if (dice_.OneIn(3)) return part;
    const Part condition = Condition(child, 1, depth);
    return {part.json + R"(, "condition": )" + condition.json,
            part.sql + " AND (" + condition.sql + ")"};
  }

  // The value of `include`, if any, and the expression for the row.
  Part Row(const Scope& scope, const Strings& columns, int depth) {
    Strings members;
    for (const Column& column : scope.table.columns) {
      if (columns.empty() || scope.table.IsKey(column.name) ||
          std::count(columns.begin(), columns.end(), column.name) > 0) {
        members.push_back(StrCat("'", column.name, "', ", scope.Sql(column.name)));
      }
    }
    Strings includes;
    while (depth > 0 && includes.size() < 2 && dice_.OneIn(3)) {
      const std::string name = StrCat("part", includes.size());
      const Part include = Include(scope, depth - 1);
      includes.push_back(Substitute(R"("$0": {$1})", name, include.json));
      members.push_back(StrCat("'", name, "', ", include.sql));
    }
    return {includes.empty() ? "" : "{" + StrJoin(includes, ", ") + "}",
            "json_build_object(" + StrJoin(members, ", ") + ")"};
  }

  Part Include(const Scope& parent, int depth) {
    const Link& link = dice_.Pick(parent.table.links);
    const Scope child = Enter(world_.table(link.table));
    Part part = Relation(parent, link, child, depth);
    const Strings columns = dice_.OneIn(3) ? Strings() : SomeColumns(child.table, 2, AnyColumn);
    if (!columns.empty()) part.json += R"(, "columns": )" + NamesJson(columns);
    const Part row = Row(child, columns, depth);
    if (!row.json.empty()) part.json += R"(, "include": )" + row.json;
    if (link.to_one) return {part.json, "(SELECT " + row.sql + part.sql + ")"};

    const Strings terms = dice_.OneIn(3) ? Strings() : SomeColumns(child.table, 2, AnyColumn);
    const Part order = Order(child, terms, child.table.key);
    part.sql += order.sql;
    if (!terms.empty()) part.json += R"(, "order_by": )" + order.json;
    if (!terms.empty() && dice_.OneIn(2)) {
      const size_t limit = 1 + dice_.Below(3);
      absl::StrAppend(&part.json, R"(, "limit": )", limit);
      absl::StrAppend(&part.sql, " LIMIT ", limit);
    }
    return {part.json, "array_to_json(ARRAY(SELECT " + row.sql + part.sql + "))"};
  }

  Part Order(const Scope& scope, const Strings& terms, const Strings& key) {
    static constexpr std::pair<const char*, const char*> kDirections[] = {
        {"asc", "ASC"},
        {"desc", "DESC"},
        {"asc_nulls_first", "ASC NULLS FIRST"},
        {"asc_nulls_last", "ASC NULLS LAST"},
        {"desc_nulls_first", "DESC NULLS FIRST"},
        {"desc_nulls_last", "DESC NULLS LAST"}};
    Strings json;
    Strings sql;
    for (const std::string& term : terms) {
      const auto& direction = dice_.Pick(kDirections);
      json.push_back(Substitute(R"({"$0": "$1"})", term, direction.first));
      sql.push_back(StrCat(term == "count" ? "count(*)" : scope.Sql(term), " ", direction.second));
    }
    for (const std::string& column : key) sql.push_back(scope.Sql(column));
    return {"[" + StrJoin(json, ", ") + "]", " ORDER BY " + StrJoin(sql, ", ")};
  }

  void OrderAndLimit(const Scope& scope, const Strings& terms, const Strings& key, Query& query) {
    const Part order = Order(scope, terms, key);
    query.spec.order_by = order.json;
    query.sql += order.sql;
    if (!dice_.OneIn(4)) query.spec.limit = static_cast<int64_t>(1 + dice_.Below(6));
  }

  void Aggregate(const Scope& scope, const std::string& from, Query& query) {
    static constexpr std::pair<const char*, bool (*)(const Column&)> kFunctions[] = {
        {"sum", IsSummable}, {"avg", IsSummable}, {"min", HasMinimum}, {"max", HasMinimum}};
    const Strings groups = dice_.OneIn(3) ? Strings() : SomeColumns(scope.table, 2, HasOneSpelling);
    Strings json;
    Strings members;
    Strings group_sql;
    for (const std::string& group : groups) {
      group_sql.push_back(scope.Sql(group));
      members.push_back(StrCat("'", group, "', ", scope.Sql(group)));
    }
    if (!groups.empty()) json.push_back(R"("group_by": )" + NamesJson(groups));
    const bool counts = groups.empty() || !dice_.OneIn(4);
    if (counts) {
      json.emplace_back(R"("count": true)");
      members.emplace_back("'count', count(*)");
    }
    for (const auto& function : kFunctions) {
      const Strings columns = SomeColumns(scope.table, 2, function.second);
      if (columns.empty() || !dice_.OneIn(&function == kFunctions ? 2 : 5)) continue;
      Strings calls;
      for (const std::string& column : columns) {
        calls.push_back(Substitute("'$0', $1($2)", column, function.first, scope.Sql(column)));
      }
      json.push_back(Substitute(R"("$0": $1)", function.first, NamesJson(columns)));
      members.push_back(
          Substitute("'$0', json_build_object($1)", function.first, StrJoin(calls, ", ")));
    }
    query.spec.aggregate = "{" + StrJoin(json, ", ") + "}";
    query.sql = "SELECT json_build_object(" + StrJoin(members, ", ") + ")" + from;
    if (groups.empty()) return;
    query.sql += " GROUP BY " + StrJoin(group_sql, ", ");
    if (dice_.OneIn(2)) return;
    OrderAndLimit(scope, {counts && dice_.OneIn(2) ? "count" : groups.back()}, groups, query);
  }

  Dice& dice_;
  const World& world_;
  std::string schema_;
  int aliases_ = 0;
};

}  // namespace

Query GenerateQuery(Dice& dice, const World& world, const std::string& schema) {
  return QueryGenerator(dice, world, schema).Generate();
}

}  // namespace pgrt::test::live
