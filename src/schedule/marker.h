#ifndef PGRT_SCHEDULE_MARKER_H_
#define PGRT_SCHEDULE_MARKER_H_

#include <span>

#include "schedule/lanes.h"

namespace pgrt::internal {

// Sends `mark` to the feeds that ask for it, which have lanes of their own. For the scheduler's
// thread alone.
//
// It works in rounds. A round's goal is the live position at its start, and those lanes match
// nothing beyond it. Once every lane has delivered all up to the goal, whoever was sent anything
// gets a mark there. A lane or a cohort that is late is not waited for: its members get their marks
// wherever they have finished a window.
class Marker {
 public:
  // A change that was read more than `patience` ago is late.
  Marker(Roster& roster, const Lanes& lanes, Millis patience)
      : roster_(roster), lanes_(lanes), patience_(patience) {}

  // Call before matching. Does nothing while a round is under way.
  void BeginRound();
  bool in_round() const { return goal_ != nullptr; }
  // Whether the lane has to wait for the next round.
  bool Holds(const Lane& lane) const;
  // Call after matching, with the lanes that are not at rest. Ends the round if there is nothing
  // left to wait for. Returns when there will be more to do, as far as time decides that.
  Clock::time_point EndRound(std::span<Lane* const> lanes);

  // Call before a member whose cursor is at `from` is sent batches that bring it to `to`.
  static void NoteSending(Lane& lane, Member& member, const Position& from, PositionRef to);

 private:
  // Until when the lane is worth waiting for. In the past if it has reached the goal, or is late.
  Clock::time_point WaitFor(const Lane& lane) const;
  void SendMarks(Lane& lane, const PayloadRef& at_goal);

  Roster& roster_;
  const Lanes& lanes_;
  const Millis patience_;
  // Null between rounds.
  PositionRef goal_;
  Clock::time_point began_at_;
};

}  // namespace pgrt::internal

#endif  // PGRT_SCHEDULE_MARKER_H_
