#ifndef PGRT_QUERY_TALLIES_H_
#define PGRT_QUERY_TALLIES_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "query/held_rows.h"

namespace pgrt::internal {

// What changes add to the counts and the whole-number sums of an aggregate's groups. A plain value
// type.
class TallyChanges {
 public:
  bool empty() const { return changes_.empty(); }

  // Adds a row of the root's table to its group, or takes it out. False if the row lacks a column,
  // or a sum grows too large.
  bool Count(const Plan& plan, const std::string& group, const Image& image, bool adding);

  // Gives `patch` the new row of each changed group that it has no entry for. False if that cannot
  // be worked out.
  bool AddTo(Patch& patch, const Plan& plan, const HeldRows& held, RowStore& store) const;

 private:
  // By the group's key, in the form of `Row::tallies`.
  absl::flat_hash_map<std::string, std::vector<int64_t>> changes_;
};

}  // namespace pgrt::internal

#endif  // PGRT_QUERY_TALLIES_H_
