#include "query/plan_sql.h"

#include <algorithm>
#include <set>

#include "filter/condition_sql.h"

namespace pgrt::internal {
namespace {

std::string RowAlias(size_t node) { return Cat("t", node); }

std::string ColumnSql(size_t node, const Column& column) {
  return Cat(RowAlias(node), ".", QuoteIdentifier(column.name));
}

std::string EqualsSql(size_t node, const Column& column, std::string_view other) {
  const auto own = column.operator_schemas.find("=");
  return Cat(ColumnSql(node, column), " OPERATOR(",
             own == column.operator_schemas.end() ? "pg_catalog" : own->second, ".=) ", other);
}

// As capture would put it in an image.
std::string MemberSql(std::string_view value, const Column* column, std::string_view name) {
  const bool has_cast = column != nullptr && column->json_cast;
  return Cat(has_cast ? Cat("postg_realtime.json_or_text(", value, ")") : std::string(value),
             " AS ", QuoteIdentifier(name));
}

std::string ObjectSql(const std::vector<std::string>& members) {
  return Cat("(SELECT pg_catalog.to_json(image.*) FROM (SELECT ", Join(members, ", "), ") image)");
}

std::string WithHiddenMember(std::string_view object, std::string_view hidden) {
  // `object` is never empty.
  return Cat("pg_catalog.concat('{\"\":', pg_catalog.to_json(", hidden,
             "), ',', pg_catalog.substr(", object, "::text, 2))");
}

class SqlWriter {
 public:
  explicit SqlWriter(const Plan& plan) : plan_(plan) {}

  // The result's rows in which the root's `columns` have the request's values.
  std::string Result(const Columns& columns) const {
    const std::string where = Cat(Where(0), Having(columns));
    const std::string limit = Cat(" LIMIT ", RequestItem(0), "::int8");
    if (plan_.aggregate) return ForEachRequest(Groups(where, limit));
    std::string image = Cat(Image(0), "::text");
    const std::string links = Links(0);
    if (!links.empty()) image = WithHiddenMember(image, links);
    // Setting up a sort is a good part of what a lookup costs.
    const auto is_given = [&](const Column* key) {
      return std::count(columns.begin(), columns.end(), key) > 0;
    };
    const bool has_one_row =
        !columns.empty() && std::all_of(plan_.key.begin(), plan_.key.end(), is_given);
    return ForEachRequest(Cat("SELECT ", image, " FROM ", Rows(0, where, has_one_row ? "" : limit),
                              columns.empty() ? OrderBy(0) : ""));
  }

  std::string Probe() const {
    const Table& table = plan_.root().source->table();
    Columns key;
    for (const std::string& name : table.key) key.push_back(table.Find(name));
    return ForEachRequest(
        Cat("SELECT '{}'::text FROM ", table.name, " AS t0 WHERE true", Having(key)));
  }

 private:
  // A request has each node's values, then the most rows, and then the values to look up.
  std::string RequestItem(size_t after_nodes) const {
    return Cat("r.v[", plan_.nodes.size() + 1 + after_nodes, "]");
  }

  // The subquery hides the number of requests from the planner, which then keeps one plan for all.
  std::string ForEachRequest(std::string_view select) const {
    std::string values;
    for (size_t node = 0; node < plan_.nodes.size(); ++node) {
      Append(values, ", v[", node + 1, "]::text[] AS v", node);
    }
    return Cat("SELECT r.n::int4, ARRAY(", select, ") FROM (SELECT n, v", values,
               " FROM (SELECT v::text[], n FROM pg_catalog.unnest((SELECT $1::text[])) "
               "WITH ORDINALITY p(v, n) OFFSET 0) p OFFSET 0) r");
  }

  std::string From(size_t node) const {
    const Shape& shape = *plan_.nodes[node].shape;
    const Table& table = *shape.table;
    const std::string rows =
        shape.where
            ? shape.where->RowsSql(table.OfferedNames(), WhereParamsSql(shape, Cat("r.v", node)))
            : table.name;
    return Cat(rows, " AS ", RowAlias(node));
  }

  std::string Having(const Columns& columns) const {
    std::string sql;
    for (size_t i = 0; i < columns.size(); ++i) {
      Append(sql, " AND ",
             EqualsSql(0, *columns[i], Cat(RequestItem(i + 1), "::", columns[i]->type)));
    }
    return sql;
  }

  std::string Where(size_t index) const {
    const Plan::Node& node = plan_.nodes[index];
    std::string sql =
        TermSql(node.shape->condition, RowAlias(index), Cat("r.v", index), [&](uint32_t slot) {
          const size_t child = node.exists.at(slot);
          return Cat("EXISTS (SELECT FROM ", From(child), " WHERE ", Where(child), ")");
        });
    for (size_t i = 0; i < node.own_columns.size(); ++i) {
      Append(
          sql, " AND ",
          EqualsSql(index, *node.own_columns[i], ColumnSql(node.parent, *node.parent_columns[i])));
    }
    return sql;
  }

  std::string OrderBy(size_t index, std::string_view count = {}) const {
    const auto term = [&](const Plan::Order& order) {
      return Cat(order.column != nullptr ? ColumnSql(index, *order.column) : std::string(count),
                 order.descending ? " DESC" : " ASC",
                 order.nulls_first ? " NULLS FIRST" : " NULLS LAST");
    };
    const std::vector<Plan::Order>& order = plan_.nodes[index].order;
    return order.empty() ? "" : Cat(" ORDER BY ", Join(order, ", ", term));
  }

  // Those of the node's image. The root's has more than is delivered.
  Columns ImageColumns(size_t index) const {
    const Plan::Node& node = plan_.nodes[index];
    if (index > 0) return node.delivered;
    std::set<const Column*> columns(node.delivered.begin(), node.delivered.end());
    for (const Plan::Order& order : node.order) columns.insert(order.column);
    if (plan_.remembers_verdicts) {
      for (const std::string& name : *node.source->policy_columns) {
        const Column* column = node.source->table().Find(name);
        if (column->offered()) columns.insert(column);
      }
    }
    return {columns.begin(), columns.end()};
  }

  // The node's rows under its alias, each with its includes. Those are selected only for the rows
  // within the limit.
  std::string Rows(size_t index, std::string_view where, std::string_view limit) const {
    const Plan::Node& node = plan_.nodes[index];
    const Columns imaged = ImageColumns(index);
    std::set<const Column*> needed(imaged.begin(), imaged.end());
    for (const Plan::Order& order : node.order) needed.insert(order.column);
    for (const auto* children : {&node.exists, &node.includes}) {
      for (const size_t child : *children) {
        const Columns& joined = plan_.nodes[child].parent_columns;
        needed.insert(joined.begin(), joined.end());
      }
    }
    const auto column_sql = [&](const Column* column) { return ColumnSql(index, *column); };
    std::string sql =
        Cat("(SELECT ", Join(needed, ", ", column_sql), " FROM ", From(index), " WHERE ", where,
            limit.empty() ? "" : OrderBy(index), limit, ") ", RowAlias(index));
    for (const size_t child : node.includes) {
      Append(sql, " CROSS JOIN LATERAL (", Include(child), ") i", child);
    }
    return sql;
  }

  std::string Image(size_t index) const {
    std::vector<std::string> members;
    for (const Column* column : ImageColumns(index)) {
      members.push_back(MemberSql(ColumnSql(index, *column), column, column->name));
    }
    for (const size_t child : plan_.nodes[index].includes) {
      members.push_back(MemberSql(Cat("i", child, ".value"), nullptr, plan_.nodes[child].member));
    }
    return ObjectSql(members);
  }

  // Selects one row: the member's `value`, and the `links` of the rows in it.
  std::string Include(size_t index) const {
    const Plan::Node& node = plan_.nodes[index];
    const std::string image = Cat(Image(index), "::text");
    // Rows without a key may tie, and must still come in the same order every time.
    std::string order = OrderBy(index);
    if (node.source->table().key.empty()) {
      Append(order, order.empty() ? " ORDER BY " : ", ", image, " COLLATE pg_catalog.\"C\"");
    }
    const std::string value = node.to_one ? Cat("pg_catalog.min(", image, ")")
                                          : Cat("pg_catalog.concat('[', pg_catalog.string_agg(",
                                                image, ", ','", order, "), ']')");
    const std::string links = Links(index);
    return Cat("SELECT ", value, "::json AS value, ",
               links.empty() ? "NULL::text" : Cat("pg_catalog.string_agg(", links, ", '')"),
               " AS links FROM ",
               Rows(index, Where(index), node.limit == 0 ? "" : Cat(" LIMIT ", node.limit)));
  }

  // As `LinkOf` writes them, each followed by a line break. Empty if there can be none.
  std::string Links(size_t index) const {
    const Plan::Node& node = plan_.nodes[index];
    std::vector<std::string> parts;
    for (const auto* children : {&node.exists, &node.includes}) {
      for (const size_t child : *children) {
        const Plan::Node& below = plan_.nodes[child];
        if (below.is_include()) parts.push_back(Cat("i", child, ".links"));
        if (below.path == Plan::Path::kNone) continue;
        const auto value = [&](const Column* column) {
          return Cat("',', pg_catalog.to_json(", ColumnSql(index, *column), ")");
        };
        parts.push_back(Cat("'[", child, "', ", Join(below.parent_columns, ", ", value),
                            ", ']', pg_catalog.chr(10)"));
      }
    }
    const auto concat = [](const std::string& part) {
      return Cat("pg_catalog.concat(", part, ")");
    };
    return parts.empty() ? "" : Cat("(", Join(parts, " OPERATOR(pg_catalog.||) ", concat), ")");
  }

  std::string Groups(std::string_view where, std::string_view limit) const {
    const Table& table = plan_.root().source->table();
    std::vector<std::string> groups;
    std::vector<std::string> members;
    for (const Column* column : plan_.key) {
      groups.push_back(ColumnSql(0, *column));
      members.push_back(MemberSql(groups.back(), column, column->name));
    }
    std::vector<std::string> selected = groups;
    const auto select = [&](std::string_view call) {
      selected.push_back(Cat(call, " AS \"pgrt ", selected.size(), "\""));
      return Cat("t0.\"pgrt ", selected.size() - 1, "\"");
    };
    const std::string count = select("pg_catalog.count(*)");
    if (plan_.aggregate->count) members.push_back(MemberSql(count, nullptr, "count"));
    std::vector<std::string> tallies = {count};
    for (const Aggregate::Call& call : plan_.aggregate->calls) {
      std::vector<std::string> values;
      for (const std::string& name : call.columns) {
        const Column& column = *table.Find(name);
        // An extension's type may bring functions of its own.
        const std::string value = select(Cat(column.operator_schemas.empty() ? "pg_catalog." : "",
                                             call.function, "(", ColumnSql(0, column), ")"));
        values.push_back(MemberSql(value, &column, name));
        if (plan_.level != Level::kInProcess) continue;
        tallies.push_back(select(Cat("pg_catalog.count(", ColumnSql(0, column), ")")));
        tallies.push_back(Cat("coalesce(", value, ", 0)"));
      }
      members.push_back(MemberSql(ObjectSql(values), nullptr, call.function));
    }
    std::string image = Cat(ObjectSql(members), "::text");
    if (plan_.level == Level::kInProcess) {
      image = WithHiddenMember(image, Cat("ARRAY[", Join(tallies, ", "), "]::numeric[]"));
    }
    return Cat("SELECT ", image, " FROM (SELECT ", Join(selected, ", "), " FROM ", From(0),
               " WHERE ", where, groups.empty() ? "" : " GROUP BY ", Join(groups, ", "),
               OrderBy(0, "pg_catalog.count(*)"), limit, ") t0", OrderBy(0, count));
  }

  const Plan& plan_;
};

}  // namespace

void WriteSql(Plan& plan) {
  const SqlWriter writer(plan);
  plan.sql = writer.Result({});
  if (plan.remembers_verdicts) plan.probe_sql = writer.Probe();
  for (Plan::Node& node : plan.nodes) {
    if (node.path == Plan::Path::kKey) node.lookup_sql = writer.Result(plan.key);
    if (node.path == Plan::Path::kJoin) node.lookup_sql = writer.Result(node.parent_columns);
  }
}

std::string MakeRequest(std::span<const Filter* const> filters, int64_t most_rows,
                        const std::vector<std::string>& values) {
  std::vector<std::string> items;
  items.reserve(filters.size() + 1 + values.size());
  for (const Filter* filter : filters) items.push_back(ConditionValues(*filter));
  items.push_back(Cat(most_rows));
  items.insert(items.end(), values.begin(), values.end());
  return ArrayLiteral(items);
}

std::string LinkOf(size_t node, const Columns& own_columns, const Image& image) {
  std::string link = Cat("[", node);
  for (const Column* column : own_columns) {
    const std::string_view value = image.Find(column->name);
    if (value == "null") return {};
    Append(link, ",", value);
  }
  return link + "]";
}

}  // namespace pgrt::internal
