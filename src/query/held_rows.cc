#include "query/held_rows.h"

#include <algorithm>
#include <set>

#include "absl/container/inlined_vector.h"
#include "base/status.h"

namespace pgrt::internal {
namespace {

bool HasLowerKey(const RowRef& a, const RowRef& b) { return a->key < b->key; }

HeldRows Trimmed(std::vector<RowRef> rows, bool complete, Extent extent) {
  complete = complete && rows.size() <= extent.held;
  rows.resize(std::min(rows.size(), extent.held));
  if (rows.capacity() > rows.size() + 2) rows.shrink_to_fit();
  const size_t shown = std::min(rows.size(), extent.shown);
  return {std::move(rows), shown, complete};
}

}  // namespace

const RowRef* HeldRows::Find(const Plan& plan, std::string_view key) const {
  const auto has_key = [&](const RowRef& row) { return row->key == key; };
  const auto has_lower_key = [&](const RowRef& row) { return row->key < key; };
  const auto found = plan.is_ordered()
                         ? std::find_if(rows.begin(), rows.end(), has_key)
                         : std::partition_point(rows.begin(), rows.end(), has_lower_key);
  return found != rows.end() && has_key(*found) ? &*found : nullptr;
}

Extent::Extent(const Plan& plan, int64_t limit, int64_t most)
    : shown(static_cast<size_t>(limit == 0 || limit > most ? most + 1 : limit)), held(shown) {
  constexpr size_t kFewestSpare = 3;
  constexpr size_t kMostSpare = 32;
  if (plan.root().path == Plan::Path::kKey && std::cmp_equal(shown, limit)) {
    held += std::clamp(shown / 5, kFewestSpare, kMostSpare);
  }
}

absl::StatusOr<HeldRows> HoldSelected(const Plan& plan, std::vector<RowRef> rows, Extent extent) {
  absl::flat_hash_set<absl::string_view> keys;
  keys.reserve(rows.size());
  for (const RowRef& row : rows) {
    if (keys.insert(row->key).second) continue;
    return absl::FailedPreconditionError(Cat("the key of ", plan.output->table->name,
                                             " is not unique: two rows have ", row->key,
                                             "; give key the columns that identify a row"));
  }
  if (!plan.is_ordered()) std::sort(rows.begin(), rows.end(), HasLowerKey);
  const bool complete = rows.size() < extent.held;
  return Trimmed(std::move(rows), complete, extent);
}

bool IsBeyond(const Plan& plan, const HeldRows& held, const OrderValues& row) {
  return !held.complete && plan.is_ordered() &&
         CompareOrder(plan, row, held.rows.back()->order) > 0;
}

std::optional<HeldRows> ApplyPatch(const Plan& plan, const HeldRows& held, const Patch& patch,
                                   Extent extent) {
  bool comparable = true;
  const auto precedes = [&](const RowRef& a, const RowRef& b) {
    if (!plan.is_ordered()) return HasLowerKey(a, b);
    const std::optional<int> order = CompareOrder(plan, a->order, b->order);
    comparable = comparable && order.has_value();
    return order.value_or(0) < 0;
  };
  absl::InlinedVector<RowRef, 1> arriving;
  for (const auto& entry : patch) {
    // All rows up to the last one held are known, and none after it.
    if (entry.second && (held.complete || !precedes(held.rows.back(), entry.second))) {
      arriving.push_back(entry.second);
    }
  }
  if (arriving.size() > 1) {
    // Unlike a sort, a tree stays within bounds if the comparison turns out not to be an order.
    const std::multiset<RowRef, decltype(precedes)> tree(arriving.begin(), arriving.end(),
                                                         precedes);
    arriving.assign(tree.begin(), tree.end());
  }
  std::vector<RowRef> rows;
  rows.reserve(held.rows.size() + arriving.size());
  auto next = held.rows.begin();
  // Most patches have one key, and comparing is quicker than hashing.
  const std::string* const only_key = patch.size() == 1 ? &patch.begin()->first : nullptr;
  const auto keep_until = [&](auto end) {
    for (; next != end; ++next) {
      const std::string& key = (*next)->key;
      if (only_key != nullptr ? key != *only_key : !patch.contains(key)) rows.push_back(*next);
    }
  };
  for (const RowRef& row : arriving) {
    // In a list of the newest, rows mostly arrive at the top.
    if (next != held.rows.end() && precedes(*next, row)) {
      keep_until(std::lower_bound(next + 1, held.rows.end(), row, precedes));
    }
    rows.push_back(row);
  }
  keep_until(held.rows.end());
  if (!comparable || (!held.complete && rows.size() < extent.shown)) return std::nullopt;
  return Trimmed(std::move(rows), held.complete, extent);
}

}  // namespace pgrt::internal
