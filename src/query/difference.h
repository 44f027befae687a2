#ifndef PGRT_QUERY_DIFFERENCE_H_
#define PGRT_QUERY_DIFFERENCE_H_

#include <cstdint>
#include <span>
#include <vector>

#include "query/row.h"

namespace pgrt::internal {

// One item of the way from one result to another. It borrows the rows.
struct RowChange {
  bool operator==(const RowChange&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const RowChange& change) {
    return Hash::combine(std::move(hash), change.before, change.after, change.index);
  }

  // Null if it enters, and if it leaves.
  const Row* before;
  const Row* after;
  // Of `after`, once this and all earlier changes are applied.
  uint32_t index;
};

// Drops the rows with which both begin, and those with which both end. Returns how many began them.
size_t TrimEqualEnds(std::span<const RowRef>& before, std::span<const RowRef>& after);

// The changes that turn one result into another: first those that leave, and then the others in the
// order of `after`. A row that is the same, but has moved, counts as changed only if it has to.
std::vector<RowChange> Difference(std::span<const RowRef> before, std::span<const RowRef> after);

}  // namespace pgrt::internal

#endif  // PGRT_QUERY_DIFFERENCE_H_
