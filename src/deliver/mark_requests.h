#ifndef PGRT_DELIVER_MARK_REQUESTS_H_
#define PGRT_DELIVER_MARK_REQUESTS_H_

#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "base/clock.h"
#include "deliver/payload.h"
#include "log/position.h"

namespace pgrt::internal {

// One subscription's calls of `Mark` that have no answer yet. A plain value type.
//
// A request waits for a read of the log that began after it. Where that read ended is its *goal*.
// The mark is due once the subscription has been sent all up to the goal, and no part of a later
// window. One goal is pursued at a time and newer requests never move it, so that a steady flow of
// them cannot put off every answer.
class MarkRequests {
 public:
  bool empty() const { return waiting_.empty() && !goal_; }

  // Numbers grow with the times. A request that is made again may have any time up to its first.
  void Add(uint64_t request, Clock::time_point made_at);
  // All that had committed at `read_at` is in `read`. The subscription has been sent all of `sent`.
  void Aim(const PositionRef& read, Clock::time_point read_at, const PositionRef& sent);
  // It is being sent changes up to `position`, so the mark has to wait for their window's end.
  void NoteSending(const PositionRef& position);
  // The mark that is due now that it has been sent all of `sent`, or null.
  PayloadRef TakeAnswer(const Position& sent);

 private:
  struct Request {
    uint64_t number;
    Clock::time_point made_at;
  };

  // The oldest and the newest of those without a goal. The newest stands for all in between.
  absl::InlinedVector<Request, 2> waiting_;
  PositionRef goal_;
  uint64_t pursued_ = 0;
};

}  // namespace pgrt::internal

#endif  // PGRT_DELIVER_MARK_REQUESTS_H_
