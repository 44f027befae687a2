#include "query/joins.h"

#include <algorithm>

#include "base/status.h"

namespace pgrt::internal {
namespace {

// The parent's column and the child's.
using NamePairs = std::vector<std::pair<std::string, std::string>>;

NamePairs PairUp(const std::vector<std::string>& ours, const std::vector<std::string>& theirs) {
  NamePairs pairs;
  for (size_t i = 0; i < ours.size(); ++i) pairs.emplace_back(ours[i], theirs.at(i));
  return pairs;
}

std::string OnJson(const NamePairs& pairs) {
  JsonObject on;
  for (const auto& pair : pairs) on.String(pair.first, pair.second);
  return on.Finish();
}

// A table's key to itself counts twice, once each way.
absl::StatusOr<NamePairs> OnlyForeignKey(const Source& parent, const Source& child) {
  std::set<NamePairs> joins;
  for (const Source::ForeignKey& key : parent.foreign_keys) {
    if (key.table_oid == child.oid) joins.insert(PairUp(key.columns, key.references));
  }
  for (const Source::ForeignKey& key : child.foreign_keys) {
    if (key.table_oid == parent.oid) joins.insert(PairUp(key.references, key.columns));
  }
  if (joins.size() == 1) return *joins.begin();
  const std::string tables = Cat(parent.table().name, " and ", child.table().name);
  if (joins.empty()) {
    return Invalid("there is no foreign key between ", tables,
                   "; give the relation \"on\": {\"our column\": \"their column\"}");
  }
  return Invalid("the relation between ", tables,
                 " is ambiguous; give it \"on\": ", Join(joins, " or ", OnJson));
}

}  // namespace

absl::Status BindJoin(const Relation& relation, const Source& parent, Plan::Node& node) {
  const Source& child = *node.source;
  PGRT_ASSIGN_OR_RETURN(const NamePairs pairs, relation.on.empty()
                                                   ? OnlyForeignKey(parent, child)
                                                   : absl::StatusOr<NamePairs>(relation.on));
  for (const auto& pair : pairs) {
    PGRT_ASSIGN_OR_RETURN(node.parent_columns.emplace_back(), parent.table().Resolve(pair.first));
    PGRT_ASSIGN_OR_RETURN(node.own_columns.emplace_back(), child.table().Resolve(pair.second));
  }
  const auto is_joined = [&](const std::string& name) {
    return std::count(node.own_columns.begin(), node.own_columns.end(), child.table().Find(name)) >
           0;
  };
  node.to_one =
      std::any_of(child.unique_keys.begin(), child.unique_keys.end(),
                  [&](const auto& key) { return std::all_of(key.begin(), key.end(), is_joined); });
  return absl::OkStatus();
}

}  // namespace pgrt::internal
