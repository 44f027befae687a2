#ifndef PGRT_LOG_STRETCH_H_
#define PGRT_LOG_STRETCH_H_

#include <cstdint>
#include <memory>

#include "base/clock.h"
#include "log/page.h"
#include "log/position.h"

namespace pgrt::internal {

// All of one table's events between two positions, in order. Immutable.
struct Stretch {
  // The position once its events up to `last_id` are had.
  Position After(int64_t last_id) const {
    Position position = *from;
    position.Add(Step{target, last_id});
    return position;
  }

  PositionRef from;
  PositionRef to;
  // Where the window ends that it is all or part of.
  Snapshot target;
  PageRef page;
  // Every event in it had committed by then.
  Clock::time_point read_at = Clock::now();
};

using StretchRef = std::shared_ptr<const Stretch>;

}  // namespace pgrt::internal

#endif  // PGRT_LOG_STRETCH_H_
