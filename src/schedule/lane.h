#ifndef PGRT_SCHEDULE_LANE_H_
#define PGRT_SCHEDULE_LANE_H_

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "log/reader.h"
#include "schedule/audience.h"
#include "schedule/lane_queue.h"

namespace pgrt::internal {

// Only lanes of one kind share pages. Filters that must be tried on every change are kept apart, so
// that their cost does not delay those that the index finds. So is the overflow of very many that
// the index cannot tell apart, and so are feeds with marks, which wait for other tables.
struct LaneKind {
  auto operator<=>(const LaneKind&) const = default;

  int32_t table = 0;
  bool indexed = false;
  bool marks = false;
  bool overflow = false;
};

// The `mark` that is due to a member who has been sent something since its last one.
struct OwedMark {
  // It has been sent nothing beyond this.
  PositionRef sent;
  // It has missed a round of marks, and gets its own at the first chance.
  bool overdue = false;
};

// Subscribers of one table who move through its changes together. For the scheduler's thread alone.
struct Lane : std::enable_shared_from_this<Lane> {
  Lane(LaneKind kind, std::string table_name, const Cursor& live, PositionRef start)
      : kind(kind), table_name(std::move(table_name)), queue(live, std::move(start)) {}

  // Whether there is nothing to do for it until the live log brings a change.
  bool at_rest() const {
    return queue.attached() && queue.empty() && queue.held_slices() == 0 && !review.due &&
           !review.has_ending_shapes && audience.new_shapes.empty() && !audience.needs_sweep() &&
           audience.without_sight.empty() && audience.size() > 0 && !may_merge && !pumping.holdup &&
           owed_marks.empty();
  }

  const LaneKind kind;
  const std::string table_name;
  // The audience's backlogs hold slices of the queue, and so must be destroyed first.
  LaneQueue queue;
  Audience audience{queue.cursor()};

  // For `Lanes`: whether another lane of its kind may be able to take it in, and whether a member
  // may have had all that it is about to read.
  bool may_merge = false;
  bool may_have_members_ahead = false;

  // For whoever feeds it while it is not attached.
  struct {
    // Whether it has been attached, so that its delay counts as the device's lag.
    bool was_attached = false;
    // All that had committed by then has been fed. At first, when the lane was opened.
    Clock::time_point complete_at = Clock::now();
    // What follows is too much for a read that everybody waits for.
    bool crowded = false;
    bool under_way = false;
    int64_t pages = 0;
    // Of the window that it is in the middle of.
    WindowOutline outline;
    Clock::time_point window_opened_at;
    int failures = 0;
    Clock::time_point retry_at;
    HoldupRef holdup;
  } reading;

  // For `Marker`. `Roster` adds those who come, and removes those who go.
  absl::flat_hash_map<Member*, OwedMark> owed_marks;

  // For `Reviewer`.
  struct {
    // There are newer answers to hold all its shapes against.
    bool due = false;
    // The access of all its shapes still held at that time.
    Clock::time_point checked_at = kNever;
    // It matches nothing until `checked_at` has reached this.
    Clock::time_point needed_at;
    bool has_ending_shapes = false;
  } review;

  // For `Pump`.
  struct {
    Clock::time_point last_turn_at;
    bool was_slow = false;
    // Since when all its streams have been full, and its backlogs too long. kNever if they are not.
    Clock::time_point full_since = kNever;
    Clock::time_point congested_since = kNever;
    // Whether some cohort has any.
    bool has_faults = false;
    HoldupRef holdup;
  } pumping;

  bool congested() const { return pumping.congested_since != kNever; }
};

}  // namespace pgrt::internal

#endif  // PGRT_SCHEDULE_LANE_H_
