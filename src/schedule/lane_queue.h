#ifndef PGRT_SCHEDULE_LANE_QUEUE_H_
#define PGRT_SCHEDULE_LANE_QUEUE_H_

#include <cstdint>
#include <deque>
#include <list>
#include <memory>
#include <vector>

#include "base/clock.h"
#include "deliver/cursor.h"
#include "log/stretch.h"
#include "remote/backlog.h"

namespace pgrt::internal {

// A lane's progress through its table's changes. Stretches are fed in at one end, matched slice by
// slice at the other, and then held for as long as a backlog refers to them. For one thread at a
// time.
//
// While it is *attached*, it is fed from every read of the live log, so with nothing queued it is
// wherever `live` is. Otherwise it has pages read for itself, from `fed_to`.
class LaneQueue {
 public:
  // It starts at `start`, not attached. `live` must outlive it.
  LaneQueue(const Cursor& live, PositionRef start);

  // After all that has been matched.
  Cursor& cursor() { return cursor_; }
  PositionRef position() const { return cursor_.position(); }

  bool attached() const { return fed_to_ == nullptr; }
  // Null while attached.
  const PositionRef& fed_to() const { return fed_to_; }
  // Requires that it has been fed all that the live cursor has passed.
  void Attach();
  // Call before the live cursor moves on from `live`.
  void Detach(const PositionRef& live);

  // The stretch must begin where the one before ended, or where the live cursor is, and then be fed
  // before that moves. All that had committed at `complete_at` comes before it.
  void Feed(StretchRef stretch, Clock::time_point complete_at);

  bool empty() const { return queued_.empty(); }
  size_t queued_stretches() const { return queued_.size(); }
  size_t queued_bytes() const { return queued_bytes_; }
  // These require that it is not empty.
  const StretchRef& front() const { return queued_.front().stretch; }
  uint32_t next_event() const { return next_event_; }
  // Whether the front stretch has a gap, or rows with columns that the lane has not met before.
  bool front_shows_table_change() const { return queued_.front().shows_table_change; }
  // The front stretch's events from the next to `end`, which count as held while the result lives.
  std::shared_ptr<const Slice> Hold(uint32_t end, size_t hits);
  // Moves the cursor over those events.
  void Pass(const Slice& slice, uint32_t end);

  size_t held_slices() const { return held_.size(); }
  size_t held_bytes() const { return held_bytes_; }
  // All that had committed by then has been matched and is no longer held. kNever if nothing is
  // queued or held.
  Clock::time_point complete_at() const;

 private:
  struct Queued {
    StretchRef stretch;
    Clock::time_point complete_at;
    bool shows_table_change;
  };
  struct Held {
    Slice slice;
    Clock::time_point complete_at;
    size_t bytes;
  };

  bool NoteLayouts(const Page& page);

  Cursor cursor_;
  PositionRef fed_to_;
  std::deque<Queued> queued_;
  size_t queued_bytes_ = 0;
  uint32_t next_event_ = 0;
  std::list<Held> held_;
  size_t held_bytes_ = 0;
  // A hash of the column names of the latest rows.
  size_t layout_ = 0;
};

}  // namespace pgrt::internal

#endif  // PGRT_SCHEDULE_LANE_QUEUE_H_
