#include "schedule/reviewer.h"

#include <algorithm>
#include <map>
#include <set>

#include "access/review.h"

namespace pgrt::internal {
namespace {

// An idle table's access is looked at this many times less often than a busy one's.
constexpr int kIdleReviewFactor = 5;
// But a few that have had a change lately are kept checked, so that their next need not wait.
constexpr size_t kMostLanesKeptChecked = 16;
constexpr std::chrono::minutes kKeptCheckedFor{5};
constexpr Millis kShortestIntervalToKeepChecked{500};

}  // namespace

void Reviewer::TakeAnswers() {
  for (const int32_t table : watch_.TakeChecked()) {
    lanes_.ForEachOf(table, [](Lane& lane) { lane.review.due = true; });
  }
  const Clock::time_point now = Clock::now();
  const Millis interval = context_.heartbeat_interval();
  if (interval >= kShortestIntervalToKeepChecked && now - kept_checked_at_ >= interval / 16) {
    kept_checked_at_ = now;
    size_t kept = 0;
    lanes_.ForEach([&](const Lane& lane) {
      if (lane.pumping.last_turn_at + kKeptCheckedFor < now || ++kept > kMostLanesKeptChecked)
        return;
      if (lane.review.checked_at < now - interval * 3 / 4) Want(lane, false);
    });
  }
  if (now - swept_at_ < kIdleReviewFactor * interval) return;
  swept_at_ = now;
  lanes_.ForEach([&](const Lane& lane) {
    if (lane.review.checked_at < now - interval) Want(lane, false);
  });
}

bool Reviewer::Clears(Lane& lane) {
  const Clock::time_point read_at = lane.queue.front()->read_at;
  const Clock::duration interval = context_.heartbeat_interval();
  const bool cleared =
      lane.review.checked_at >=
      std::max(lane.review.needed_at,
               lane.queue.front_shows_table_change() ? read_at : read_at - interval);
  // A busy lane is checked a little early, so that it never has to wait.
  if (!cleared || lane.review.checked_at < read_at - interval * 7 / 8) Want(lane, true);
  return cleared;
}

Clock::time_point Reviewer::RetryAt(const Lane& lane) const {
  const Clock::time_point retry_at = watch_.RetryAt(lane.kind.table);
  return retry_at > Clock::now() ? retry_at : kNever;
}

void Reviewer::Want(const Lane& lane, bool urgent) {
  if (watch_.IsBusy(lane.kind.table) || lane.audience.shapes.empty()) return;
  std::set<std::string> roles;
  for (const auto& use : lane.audience.shapes) roles.insert(use.second.access->role);
  watch_.Want(lane.kind.table, roles, urgent);
}

void Reviewer::Apply(Lane& lane) {
  std::vector<const Shape*> shapes = std::exchange(lane.audience.new_shapes, {});
  if (std::exchange(lane.review.due, false)) {
    lane.review.checked_at = kNever;
    shapes.clear();
    for (const auto& use : lane.audience.shapes) shapes.push_back(use.first);
  }
  if (!shapes.empty()) ReviewShapes(lane, shapes);
  if (lane.review.has_ending_shapes) EndThoseCaughtUp(lane);
}

void Reviewer::ReviewShapes(Lane& lane, const std::vector<const Shape*>& shapes) {
  std::map<std::string_view, AccessCache::Known> known_of;
  absl::flat_hash_map<const Shape*, Review> to_act_on;
  for (const Shape* shape : shapes) {
    const auto found = lane.audience.shapes.find(shape);
    if (found == lane.audience.shapes.end()) continue;
    Audience::ShapeUse& use = found->second;
    const auto entry = known_of.try_emplace(use.access->role);
    AccessCache::Known& known = entry.first->second;
    if (entry.second) known = cache_.Get(lane.kind.table, use.access->role);
    lane.review.checked_at = std::min(lane.review.checked_at, known.checked_at);
    if (known.revision == 0 || std::exchange(use.revision, known.revision) == known.revision) {
      continue;
    }
    Review review = ReviewShape(*shape, *use.access, known.access);
    if (review.outcome == Review::Outcome::kEndAfterCatchingUp) {
      if (use.ending.ok()) use.ends_at = known.as_of;
      use.ending.Update(review.error);
      lane.review.has_ending_shapes = true;
    } else if (review.outcome != Review::Outcome::kCarryOn) {
      to_act_on[shape] = std::move(review);
    }
  }
  if (to_act_on.empty()) return;
  const auto concerned = [&](const Cohort& cohort) {
    return to_act_on.contains(cohort.shape.get());
  };
  for (Member* member : lane.audience.Members(concerned)) {
    const Group& group = lane.audience.group(roster_[*member].ticket.group);
    const Review& review = to_act_on.at(group.filter.shape.get());
    if (review.outcome == Review::Outcome::kEndNow) {
      roster_.End(*member, review.error);
    } else {
      roster_.Recompile(*member, review.access_changed);
    }
  }
  // A shape that stayed on record would not be reviewed for whoever comes with it next.
  lane.audience.Sweep();
}

void Reviewer::EndThoseCaughtUp(Lane& lane) {
  Audience& audience = lane.audience;
  lane.review.has_ending_shapes = false;
  const auto caught_up = [&](const Cohort& cohort) {
    const Audience::ShapeUse& use = audience.shapes.at(cohort.shape.get());
    if (use.ending.ok()) return false;
    lane.review.has_ending_shapes = true;
    return cohort.cursor.position()->base.Covers(use.ends_at);
  };
  for (Member* member : audience.Members(caught_up)) {
    const Group& group = audience.group(roster_[*member].ticket.group);
    roster_.End(*member, audience.shapes.at(group.filter.shape.get()).ending);
  }
}

}  // namespace pgrt::internal
