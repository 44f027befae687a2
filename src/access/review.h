#ifndef PGRT_ACCESS_REVIEW_H_
#define PGRT_ACCESS_REVIEW_H_

#include <cstdint>

#include "access/access.h"

namespace pgrt::internal {

// What a change to a table, or to a role's access to it, means for the subscriptions of one shape.
// A plain value type.
struct Review {
  enum class Outcome : uint8_t {
    kCarryOn,
    // Their specs have to be compiled again.
    kRecompile,
    // They get `error`, but first what was committed before the change.
    kEndAfterCatchingUp,
    kEndNow,
  };

  Outcome outcome = Outcome::kCarryOn;
  // Whether other rows or columns are visible now, so that their copies may be wrong.
  bool access_changed = false;
  absl::Status error = {};
};

// `then` is what the shape was compiled against, and `now` what `ParseAccess` gives today.
Review ReviewShape(const Shape& shape, const Access& then, const absl::StatusOr<AccessRef>& now);

}  // namespace pgrt::internal

#endif  // PGRT_ACCESS_REVIEW_H_
