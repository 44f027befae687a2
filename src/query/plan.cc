#include "query/plan.h"

#include <algorithm>

#include "base/status.h"
#include "query/joins.h"
#include "query/plan_sql.h"
#include "query/strategy.h"

namespace pgrt::internal {
namespace {

void ListBelow(size_t parent, std::vector<BoundRelation>& listed) {
  const Relation& relation = *listed[parent].relation;
  for (const auto* children : {&relation.exists, &relation.includes}) {
    for (const Relation& child : *children) {
      listed.push_back({&child, parent});
      ListBelow(listed.size() - 1, listed);
    }
  }
}

// Each once, in the order in which they are first named.
absl::StatusOr<Columns> ResolveColumns(const Table& table, const std::vector<std::string>& names) {
  Columns columns;
  for (const std::string& name : names) {
    PGRT_ASSIGN_OR_RETURN(const Column* column, table.Resolve(name));
    if (std::count(columns.begin(), columns.end(), column) == 0) columns.push_back(column);
  }
  return columns;
}

absl::StatusOr<Columns> ResolveKey(const LiveSpec& spec, const Source& source) {
  const Table& table = source.table();
  if (spec.aggregate) return ResolveColumns(table, spec.aggregate->group_by);
  if (!spec.key.empty() || !table.key.empty()) {
    return ResolveColumns(table, spec.key.empty() ? table.key : spec.key);
  }
  return absl::FailedPreconditionError(Cat(
      table.name, source.is_view() ? " is a view" : " has no primary key that the role may read",
      ", so a live query needs key: the columns that identify a row, such as [\"id\"]"));
}

absl::Status BindAggregate(const Aggregate& written, Plan& plan) {
  const Table& table = plan.root().source->table();
  Aggregate& aggregate = plan.aggregate.emplace();
  for (const Column* column : plan.key) aggregate.group_by.push_back(column->name);
  plan.members = aggregate.group_by;
  aggregate.count = written.count;
  if (aggregate.count) plan.members.emplace_back("count");
  for (const Aggregate::Call& call : written.calls) {
    PGRT_ASSIGN_OR_RETURN(const Columns columns, ResolveColumns(table, call.columns));
    plan.members.push_back(call.function);
    aggregate.calls.push_back({call.function, {}});
    for (const Column* column : columns) {
      aggregate.calls.back().columns.push_back(column->name);
      const bool adds_up = column->kind <= ValueKind::kFloat || column->kind >= ValueKind::kTime;
      if (adds_up || call.function == "min" || call.function == "max") continue;
      return Invalid("there is no ", call.function, " of column ", JsonString(column->name),
                     ", which is of type ", column->type, "; name a column of numbers");
    }
  }
  for (const std::string& group : aggregate.group_by) {
    if (std::count(plan.members.begin(), plan.members.end(), group) == 1) continue;
    return Invalid("the row would have ", JsonString(group),
                   " twice, as a group and as a function; rename the column in a view");
  }
  return absl::OkStatus();
}

// `key` breaks ties. `aggregate` may be null.
absl::Status BindOrder(const Relation& relation, const Columns& key, const Aggregate* aggregate,
                       Plan::Node& node) {
  for (const OrderTerm& term : relation.order_by) {
    const Column* column = nullptr;
    if (aggregate == nullptr || !aggregate->count || term.column != "count") {
      PGRT_ASSIGN_OR_RETURN(column, node.source->table().Resolve(term.column));
      if (aggregate != nullptr && std::count(key.begin(), key.end(), column) == 0) {
        return Invalid("an aggregate cannot be ordered by ", JsonString(term.column),
                       "; order it by columns of group_by, or by count");
      }
    }
    node.order.push_back({column, term.descending, term.nulls_first});
  }
  if (node.order.empty() && (!node.is_include() || node.to_one)) return absl::OkStatus();
  for (const Column* column : key) {
    const auto same = [&](const Plan::Order& order) { return order.column == column; };
    if (std::none_of(node.order.begin(), node.order.end(), same)) node.order.push_back({column});
  }
  return absl::OkStatus();
}

void ListDelivered(const Columns& key, Plan::Node& node) {
  for (const Column& column : node.source->table().columns) {
    const bool in_key = std::count(key.begin(), key.end(), &column) > 0;
    if (in_key || (column.offered() && node.shape->Delivers(column.name))) {
      node.delivered.push_back(&column);
    }
  }
}

absl::Status BindRoot(const LiveSpec& spec, Plan& plan) {
  Plan::Node& root = plan.nodes.front();
  PGRT_ASSIGN_OR_RETURN(plan.key, ResolveKey(spec, *root.source));
  if (spec.aggregate) {
    PGRT_RETURN_IF_ERROR(BindAggregate(*spec.aggregate, plan));
  } else {
    ListDelivered(plan.key, root);
    for (const Column* column : root.delivered) plan.members.push_back(column->name);
  }
  return BindOrder(spec.root, plan.key, plan.aggregate ? &*plan.aggregate : nullptr, root);
}

absl::Status BindChild(const Relation& relation, size_t index, Plan& plan) {
  Plan::Node& node = plan.nodes[index];
  Plan::Node& parent = plan.nodes[node.parent];
  PGRT_RETURN_IF_ERROR(BindJoin(relation, *parent.source, node));
  if (!node.is_include()) {
    parent.exists.push_back(index);
    return absl::OkStatus();
  }
  if (parent.source->table().Find(node.member) != nullptr) {
    return Invalid("the include ", JsonString(node.member), " has the name of a column of ",
                   parent.source->table().name, "; give it another");
  }
  parent.includes.push_back(index);
  if (node.parent == 0) plan.members.push_back(node.member);
  const Table& table = node.source->table();
  PGRT_ASSIGN_OR_RETURN(const Columns key, ResolveColumns(table, table.key));
  if (relation.limit > 0 && key.empty() && !node.to_one) {
    return Invalid("the include ", JsonString(node.member), " cannot have a limit, since ",
                   table.name, " has no primary key to break ties; leave limit out");
  }
  node.limit = relation.limit;
  ListDelivered(key, node);
  return BindOrder(relation, key, nullptr, node);
}

absl::Status RefuseUnfollowable(const Source& source) {
  const auto refusal = [&](const std::string& what, const std::string& obstacle) {
    return absl::FailedPreconditionError(
        Cat("a live query cannot follow ", what, ": ", obstacle, ". Or give it refresh_ms"));
  };
  const std::string& name = source.table().name;
  if (!source.obstacle.empty()) return refusal(name, source.obstacle);
  for (const TableRead& read : source.reads) {
    if (read.obstacle.empty()) continue;
    return refusal(Cat(read.name, ", which ", name, " reads through ",
                       read.through == "where_sql" ? "" : "a ", read.through),
                   read.obstacle);
  }
  return absl::OkStatus();
}

ShapeRef OutputShape(const Plan& plan) {
  auto table = std::make_shared<Table>();
  table->name = plan.root().source->table().name;
  for (const Column* column : plan.key) table->key.push_back(column->name);
  auto shape = std::make_shared<Shape>();
  shape->table = std::move(table);
  shape->has_one_row = plan.key.empty();
  return shape;
}

}  // namespace

std::vector<BoundRelation> ListRelations(const LiveSpec& spec) {
  std::vector<BoundRelation> listed;
  listed.push_back({&spec.root, 0});
  ListBelow(0, listed);
  return listed;
}

std::string PlanKey(const LiveSpec& spec, const std::vector<BoundRelation>& relations) {
  std::string key = Cat(JsonStrings(spec.key), spec.refresh_ms);
  if (spec.aggregate) {
    Append(key, JsonStrings(spec.aggregate->group_by), spec.aggregate->count ? "count" : "");
    for (const Aggregate::Call& call : spec.aggregate->calls) {
      Append(key, call.function, JsonStrings(call.columns));
    }
  }
  for (const BoundRelation& bound : relations) {
    const Relation& relation = *bound.relation;
    Append(key, "(", bound.parent, " ", reinterpret_cast<uintptr_t>(bound.filter.shape.get()),
           JsonString(relation.member), &relation == &spec.root ? 0 : relation.limit);
    for (const auto& pair : relation.on)
      Append(key, JsonString(pair.first), JsonString(pair.second));
    for (const OrderTerm& term : relation.order_by) {
      Append(key, term.descending ? "d" : "a", term.nulls_first ? "f" : "l",
             JsonString(term.column));
    }
  }
  return key;
}

absl::StatusOr<PlanRef> MakePlan(const LiveSpec& spec, const std::vector<BoundRelation>& relations,
                                 Level highest) {
  auto plan = std::make_shared<Plan>();
  plan->refresh_ms = spec.refresh_ms;
  for (const BoundRelation& bound : relations) {
    plan->nodes.push_back({.source = bound.source,
                           .shape = bound.filter.shape,
                           .parent = bound.parent,
                           .member = bound.relation->member});
    const size_t index = plan->nodes.size() - 1;
    PGRT_RETURN_IF_ERROR(index == 0 ? BindRoot(spec, *plan)
                                    : BindChild(*bound.relation, index, *plan));
    if (spec.refresh_ms == 0) PGRT_RETURN_IF_ERROR(RefuseUnfollowable(*bound.source));
    plan->has_unseen_reads |= bound.source->has_unseen_reads;
  }
  plan->output = OutputShape(*plan);
  ChooseStrategy(highest, *plan);
  WriteSql(*plan);
  return plan;
}

}  // namespace pgrt::internal
