#include "query/strategy.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "filter/draft.h"

namespace pgrt::internal {
namespace {

template <typename Items, typename Test>
bool AllOf(const Items& items, const Test& test) {
  return std::all_of(items.begin(), items.end(), test);
}

// Whether its values are equal exactly when their JSON texts are.
bool HasPlainEquality(const Column* column) {
  using enum ValueKind;
  const ValueKind kind = column->kind;
  return kind == kInteger || kind == kBool || kind == kEnum || kind == kHex || kind == kTime ||
         (kind == kText && column->deterministic);
}

// Whether its JSON can be given back to Postgres as a literal.
bool IsScalarColumn(const Column* column) {
  return column->kind != ValueKind::kJson && column->kind != ValueKind::kContainer &&
         !column->json_cast;
}

bool IsOrderedInProcess(const Plan::Order& order) {
  using enum ValueKind;
  const Column* column = order.column;
  return column != nullptr && column->kind < kJson && column->kind != kFloat &&
         column->kind != kEnum && column->bytewise;
}

bool HasPlainJoin(const Plan::Node& node) {
  for (size_t i = 0; i < node.own_columns.size(); ++i) {
    const Column* ours = node.parent_columns[i];
    const Column* theirs = node.own_columns[i];
    const bool types_mix = ours->kind == ValueKind::kInteger || ours->kind == ValueKind::kText;
    if (!HasPlainEquality(ours) || !HasPlainEquality(theirs) || ours->kind != theirs->kind ||
        (!types_mix && ours->type != theirs->type)) {
      return false;
    }
  }
  return true;
}

// Whether single rows, or groups, can be put in and taken out of a held result.
bool CanBePatched(const Plan& plan) {
  const Source& source = *plan.root().source;
  if (source.is_view() || !source.obstacle.empty()) return false;
  if (plan.aggregate) return !plan.is_ordered() && AllOf(plan.key, HasPlainEquality);
  const std::vector<std::string>& primary = source.table().key;
  const auto is_primary = [&](const Column* column) {
    return IsScalarColumn(column) && std::count(primary.begin(), primary.end(), column->name) > 0;
  };
  return plan.key.size() == primary.size() && AllOf(plan.key, is_primary) &&
         AllOf(plan.root().order, IsOrderedInProcess);
}

bool RemembersVerdicts(const Source& source) {
  const Table& table = source.table();
  if (!source.access->row_security || !source.verdicts_last || table.key.empty()) return false;
  const std::vector<std::string>& read = *source.policy_columns;
  // A verdict that depends on the whole key would never be needed again.
  return AllOf(table.key,
               [&](const std::string& name) { return IsScalarColumn(table.Find(name)); }) &&
         !AllOf(table.key, [&](const std::string& name) {
           return std::count(read.begin(), read.end(), name) > 0;
         });
}

bool CanBeDecided(const Plan& plan) {
  const Source& source = *plan.root().source;
  const auto is_exact_sum = [&](const Aggregate::Call& call) {
    return call.function == "sum" && AllOf(call.columns, [&](const std::string& name) {
             return source.table().Find(name)->kind == ValueKind::kInteger;
           });
  };
  return plan.nodes.size() == 1 && IsDecidedInProcess(*plan.root().shape) &&
         (!source.access->row_security || plan.remembers_verdicts) &&
         (!plan.aggregate || AllOf(plan.aggregate->calls, is_exact_sum));
}

Plan::Path PathOf(const Plan& plan, const Plan::Node& node, Level highest) {
  using enum Plan::Path;
  if (highest == Level::kRefresh || node.source->is_view() || !HasPlainJoin(node)) return kNone;
  if (node.is_include()) return kLink;
  return node.parent == 0 && plan.root().path == kKey && !plan.aggregate ? kJoin : kNone;
}

void MarkThoseThatOnlyAdmit(const Term& term, const Plan::Node& parent, Plan& plan) {
  if (term.op == Operator::kNot) return;
  if (term.op == Operator::kExists) plan.nodes[parent.exists.at(term.slot)].only_admits = true;
  for (const Term& child : term.children) MarkThoseThatOnlyAdmit(child, parent, plan);
}

void ListColumnsThatMatter(const Plan& plan, Plan::Node& node) {
  const Source& source = *node.source;
  if (!source.policy_columns) return;
  std::set<std::string> names(source.policy_columns->begin(), source.policy_columns->end());
  const auto add = [&](const Columns& columns) {
    for (const Column* column : columns) names.insert(column->name);
  };
  for (std::string& name : ColumnsTested(*node.shape)) names.insert(std::move(name));
  add(node.own_columns);
  for (const auto* children : {&node.exists, &node.includes}) {
    for (const size_t child : *children) add(plan.nodes[child].parent_columns);
  }
  if (&node == &plan.root()) add(plan.key);
  const auto shows_changes = [&](const std::string& name) {
    const Column* column = source.table().Find(name);
    return column != nullptr && column->captured && IsScalarColumn(column);
  };
  if (!AllOf(names, shows_changes)) return;
  node.deciding_columns.emplace(names.begin(), names.end());

  for (const Plan::Order& order : node.order) {
    if (order.column != nullptr) names.insert(order.column->name);
  }
  if (&node == &plan.root() && plan.aggregate) {
    for (const auto& call : plan.aggregate->calls)
      names.insert(call.columns.begin(), call.columns.end());
  }
  if (!AllOf(names, shows_changes)) return;
  add(node.delivered);
  node.used_columns.emplace(names.begin(), names.end());
}

std::shared_ptr<const QueryReport> ReportOn(const Plan& plan) {
  std::set<std::tuple<std::string, std::string, std::string>> found;
  for (const Plan::Node& node : plan.nodes) {
    const Source& source = *node.source;
    const char* narrowed_by = "nothing";
    ForEachLeaf(node.shape->condition, [&](const Term&) { narrowed_by = "condition"; });
    if (node.path == Plan::Path::kLink) narrowed_by = "join";
    if (!source.obstacle.empty()) narrowed_by = "refresh_ms";
    if (!source.is_view()) found.emplace(source.table().name, "query", narrowed_by);
    for (const TableRead& read : source.reads) {
      const char* by_concerns = read.concerns.empty() ? "nothing" : "concerns";
      found.emplace(read.name, read.through, read.obstacle.empty() ? by_concerns : "refresh_ms");
    }
  }
  static constexpr const char* kLevels[] = {"", "refresh", "narrow", "in_process"};
  auto report = std::make_shared<QueryReport>();
  report->level = kLevels[static_cast<size_t>(plan.level)];
  for (const auto& entry : found) {
    report->dependencies.push_back({std::get<0>(entry), std::get<1>(entry), std::get<2>(entry)});
  }
  return report;
}

}  // namespace

void ChooseStrategy(Level highest, Plan& plan) {
  plan.trusts_images = highest == Level::kInProcess;
  plan.remembers_verdicts = plan.trusts_images && RemembersVerdicts(*plan.root().source);
  if (highest > Level::kRefresh && CanBePatched(plan)) {
    // The one row of an aggregate without groups cannot be looked up for less than all of it.
    if (!plan.key.empty()) {
      plan.nodes.front().path = Plan::Path::kKey;
      plan.level = Level::kNarrow;
    }
    if (plan.trusts_images && CanBeDecided(plan)) plan.level = Level::kInProcess;
  }
  for (Plan::Node& node : plan.nodes) {
    if (&node != &plan.root()) node.path = PathOf(plan, node, highest);
    MarkThoseThatOnlyAdmit(node.shape->condition, node, plan);
    if (highest > Level::kRefresh) ListColumnsThatMatter(plan, node);
  }
  plan.report = ReportOn(plan);
}

}  // namespace pgrt::internal
