#ifndef PGRT_QUERY_HELD_ROWS_H_
#define PGRT_QUERY_HELD_ROWS_H_

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "query/row.h"

namespace pgrt::internal {

// What is held of a live query: its result and, under a limit, a few rows after that, which take
// the place of any that leave. In the query's order, or else in that of the keys' texts. Immutable
// once it is shared.
struct HeldRows {
  bool operator==(const HeldRows&) const = default;
  std::span<const RowRef> result() const { return std::span(rows).first(shown); }
  // Null if there is none.
  const RowRef* Find(const Plan& plan, std::string_view key) const;

  std::vector<RowRef> rows;
  // How many of them are the result.
  size_t shown = 0;
  // Whether there are no more after them.
  bool complete = true;
};
using HeldRowsRef = std::shared_ptr<const HeldRows>;

// How many rows a query shows and holds. A plain value type.
struct Extent {
  // `limit` is zero for none. Under `most`, one row more is held, which shows that it was passed.
  Extent(const Plan& plan, int64_t limit, int64_t most);

  size_t shown;
  size_t held;
};

// From all that Postgres selected, given a limit of `extent.held`. Fails if two rows have one key.
absl::StatusOr<HeldRows> HoldSelected(const Plan& plan, std::vector<RowRef> rows, Extent extent);

// For each key, its row as it is now, or null if that is not in the result.
using Patch = absl::flat_hash_map<std::string, RowRef>;

// Whether a row is sure to come after all that are held, where nothing has to be known of it.
bool IsBeyond(const Plan& plan, const HeldRows& held, const OrderValues& row);

// Nothing if only Postgres can tell the outcome: too few rows are left, or two cannot be compared.
std::optional<HeldRows> ApplyPatch(const Plan& plan, const HeldRows& held, const Patch& patch,
                                   Extent extent);

}  // namespace pgrt::internal

#endif  // PGRT_QUERY_HELD_ROWS_H_
