#include "schedule/pump.h"

#include <algorithm>

#include "deliver/stream.h"

namespace pgrt::internal {
namespace {

// When no subscriber has room, waiting is cheaper than leaving them all behind and reading twice.
// But those with nothing to receive should not fall behind for long.
constexpr Millis kLongestWaitForRoom{1000};
// A lane stops matching while its backlogs hold more than this many pages' worth.
constexpr size_t kMostHeldPages = 4;
// How long those with no backlog wait for the others before the lane is divided.
constexpr Millis kLongestWaitForOthers{25};
constexpr Micros kQuickSlice{1000};
// A subscriber that waits no longer than this still counts as live.
constexpr Millis kMoment{100};

// Keeps the lane's holdup if it has this cause, and its age in any case.
void SetHoldup(Lane& lane, std::string cause) {
  HoldupRef& holdup = lane.pumping.holdup;
  if (holdup ? holdup->cause == cause : cause.empty()) return;
  holdup = cause.empty() ? nullptr : HeldUpBy(std::move(cause), holdup);
  lane.queue.cursor().SetHoldup(holdup);
}

std::string AwaitingPostgres(const Lane& lane) {
  return Cat("Postgres is judging changes of ", lane.table_name, " by a policy or a condition");
}

// For a lane that is free to match.
std::string WhyBehind(const Lane& lane, const Lanes& lanes) {
  if (lane.queue.attached() &&
      (lane.queue.empty() || lane.queue.front()->read_at > Clock::now() - kMoment)) {
    return "";
  }
  if (const HoldupRef outage = lanes.live_holdup()) return outage->cause;
  return lane.reading.holdup ? lane.reading.holdup->cause
                             : Cat("catching up with changes of ", lane.table_name);
}

}  // namespace

Clock::time_point Pump::Turn(std::span<Lane* const> lanes, Clock::duration budget) {
  const Clock::time_point deadline = Clock::now() + budget;
  next_due_ = kNever;
  std::vector<Lane*> slow;
  for (Lane* lane : lanes) {
    if (!Tend(*lane)) continue;
    if (lane->pumping.was_slow) {
      slow.push_back(lane);
      continue;
    }
    // Each turn may bring it another stretch, so with one a turn it would never catch up.
    const Clock::time_point until = Clock::now() + kQuickSlice;
    do {
      Match(*lane);
    } while (!lane->queue.empty() && lane->pumping.last_turn_at < until && Tend(*lane));
  }
  std::sort(slow.begin(), slow.end(), [](const Lane* a, const Lane* b) {
    return a->pumping.last_turn_at < b->pumping.last_turn_at;
  });
  for (size_t next = 0; next < slow.size(); ++next) {
    if (next > 0 && Clock::now() >= deadline) return {};
    Lane* const lane = slow[next];
    // Another lane's members may have been moved here since it was tended.
    if (!Tend(*lane)) continue;
    Match(*lane);
    if (!lane->queue.empty()) slow.push_back(lane);
  }
  return next_due_;
}

bool Pump::Tend(Lane& lane) {
  Audience& audience = lane.audience;
  reviewer_.Apply(lane);
  recaller_.Adopt(lane);
  while (!WaitsForRoom(lane) && !audience.answered.empty()) {
    // Sending takes a cohort off the set, unless the streams fill up first.
    for (Cohort* cohort : std::vector(audience.answered.begin(), audience.answered.end())) {
      if (WaitsForRoom(lane)) break;
      router_.SendAnswered(lane, *cohort);
    }
  }
  router_.HandleFaults(lane);
  if (audience.size() == 0) return false;
  if (lane.review.has_ending_shapes) reviewer_.Apply(lane);

  if (WaitsForRoom(lane)) {
    SetHoldup(lane, kQueueIsFull);
  } else if (IsCongested(lane)) {
    SetHoldup(lane, AwaitingPostgres(lane));
  } else if (!lane.queue.empty() && !reviewer_.Clears(lane)) {
    WakeBy(reviewer_.RetryAt(lane));
    const HoldupRef setback = reviewer_.HoldupOf(lane);
    SetHoldup(lane, setback ? Cat("cannot check access to ", lane.table_name, ": ", setback->cause)
                            : WhyBehind(lane, lanes_));
  } else {
    const bool full = lane.pumping.full_since != kNever;
    SetHoldup(lane, full ? kQueueIsFull : WhyBehind(lane, lanes_));
    return !lane.queue.empty() && !marker_.Holds(lane) && recaller_.Clears(lane);
  }
  return false;
}

bool Pump::WaitsForRoom(Lane& lane) {
  Clock::time_point& since = lane.pumping.full_since;
  if ((lane.queue.empty() && lane.audience.answered.empty()) ||
      !lane.audience.AllStreamsAreFull()) {
    since = kNever;
    return false;
  }
  const Clock::time_point now = Clock::now();
  since = std::min(since, now);
  if (now >= since + kLongestWaitForRoom) return false;
  WakeBy(since + kLongestWaitForRoom);
  return true;
}

bool Pump::IsCongested(Lane& lane) {
  Clock::time_point& since = lane.pumping.congested_since;
  if (lane.queue.held_bytes() <=
      kMostHeldPages * static_cast<size_t>(context_.options.read_chunk_bytes)) {
    since = kNever;
    return false;
  }
  const Clock::time_point now = Clock::now();
  since = std::min(since, now);
  if (now >= since + kLongestWaitForOthers) {
    Divide(lane);
    since = now;
  }
  WakeBy(since + kLongestWaitForOthers);
  return true;
}

void Pump::Divide(Lane& lane) {
  size_t waiting = 0;
  for (const Cohort* cohort : lane.audience.with_backlog) waiting += cohort->members;
  if (waiting == lane.audience.size()) return;
  const bool waiting_ones_leave = 2 * waiting < lane.audience.size();
  const auto leaves = [&](const Cohort& cohort) {
    return cohort.has_backlog() == waiting_ones_leave;
  };
  for (Member* member : lane.audience.Members(leaves)) roster_.Note(*member, Occasion::kReleased);
}

void Pump::Match(Lane& lane) {
  const Clock::time_point began = Clock::now();
  const PositionRef before = lane.queue.position();
  router_.MatchSlice(lane);
  lane.pumping.last_turn_at = Clock::now();
  lane.pumping.was_slow = lane.pumping.last_turn_at - began > kQuickSlice;
  lanes_.Regroup(lane, *before);
  if (!lane.queue.empty() || !lane.audience.answered.empty() || lane.review.has_ending_shapes) {
    WakeBy({});
  } else {
    SetHoldup(lane, WhyBehind(lane, lanes_));
  }
}

void Pump::Tally(Lane& lane, HoldupTally& tally) {
  const Clock::time_point a_moment_ago = Clock::now() - kMoment;

  size_t others = lane.audience.size();
  for (Cohort* cohort : lane.audience.with_backlog) {
    const Backlog& backlog = cohort->checked->backlog;
    const Stretch& oldest = *backlog.front().slice->stretch;
    if (!backlog.holdup() && backlog.front().open > 0 && oldest.read_at < a_moment_ago) {
      cohort->cursor.SetHoldup(
          std::make_shared<const Holdup>(Holdup{AwaitingPostgres(lane), oldest.read_at}));
    }
    tally.Add(cohort->cursor.holdup(), cohort->members);
    others -= cohort->members;
  }
  tally.Add(lane.queue.cursor().holdup(), others);
}

}  // namespace pgrt::internal
