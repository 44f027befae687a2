#include "schedule/reach_learner.h"

#include <algorithm>

namespace pgrt::internal {
namespace {

constexpr size_t kMostPupils = 512;
// What is lost sooner than this has hardly been worth learning.
constexpr Millis kWorthwhileLife{30'000};
// After a statement that takes longer, all wait several times as long.
constexpr Millis kSlowToLearn{10};
constexpr int kPauseFactor = 10;
constexpr Millis kPauseAfterFailure{500};

}  // namespace

void ReachLearner::Add(const std::shared_ptr<Sight>& sight) {
  Record& record = records_[sight.get()];
  // Another may have had its address.
  if (record.sight.expired()) record = {.sight = sight, .tried_at = {}};
  if (record.queued) return;
  const Clock::time_point now = Clock::now();
  record.short_lived = now < record.tried_at + kWorthwhileLife ? record.short_lived + 1 : 0;
  Queue(sight, now + Backoff(2 * record.short_lived, Millis(1), kWorthwhileLife * 2));
}

void ReachLearner::Queue(const std::shared_ptr<Sight>& sight, Clock::time_point due) {
  records_.at(sight.get()).queued = true;
  waiting_.emplace(due, sight);
}

void ReachLearner::Sweep() {
  absl::erase_if(records_, [](const auto& entry) { return entry.second.sight.expired(); });
  std::erase_if(waiting_, [](const auto& entry) { return entry.second.expired(); });
}

Clock::time_point ReachLearner::next_due() const {
  return waiting_.empty() ? kNever : std::max(waiting_.begin()->first, paused_until_);
}

ReachLearner::Lesson ReachLearner::Prepare(const SourceRef& source, const std::string& reach_sql) {
  const bool has_concerns = !source->concerns_sql.empty() && !source->concerns_read_tables;
  const Clock::time_point now = Clock::now();
  Lesson lesson;
  lesson.source = source;
  lesson.asks_reach = !reach_sql.empty();
  auto next = waiting_.begin();
  for (size_t seen = 0; seen < kMostPupils && next != waiting_.end() && next->first <= now;
       ++seen) {
    const std::shared_ptr<Sight> sight = next->second.lock();
    if (sight && !lesson.pupils.empty() &&
        sight->viewer()->identity.setting_names() != lesson.settings) {
      ++next;
      continue;
    }
    next = waiting_.erase(next);
    if (!sight) continue;
    const bool asks_concerns = has_concerns && !sight->has_concerns();
    if (!asks_concerns && reach_sql.empty()) {
      records_.at(sight.get()).queued = false;
      continue;
    }
    if (lesson.pupils.empty()) lesson.settings = sight->viewer()->identity.setting_names();
    lesson.pupils.push_back({sight, sight->NoteQuestion(), asks_concerns});
    if (asks_concerns) lesson.selection.Add(source, source->concerns_sql, sight->viewer());
    if (!reach_sql.empty()) lesson.selection.Add(source, reach_sql, sight->viewer());
  }
  return lesson;
}

void ReachLearner::Apply(const Lesson& lesson, const Selection::Outcome* outcome) {
  const Clock::time_point now = Clock::now();
  if (outcome == nullptr) paused_until_ = now + kPauseAfterFailure;
  const Selected unreached;
  size_t next = 0;
  for (const Lesson::Pupil& pupil : lesson.pupils) {
    bool reached = true;
    bool learned = true;
    const auto take_answer = [&]() -> const Selected* {
      const Selected& answer = outcome != nullptr ? outcome->requests[next++] : unreached;
      if (answer.took > kSlowToLearn) paused_until_ = now + kPauseFactor * answer.took;
      reached = reached && answer.reached;
      return answer.reached && answer.error.ok() ? &answer : nullptr;
    };
    Sight& sight = *pupil.sight;
    if (pupil.asks_concerns) {
      if (const Selected* answer = take_answer()) sight.LearnConcerns(answer->rows);
      learned = sight.has_concerns();
    }
    if (lesson.asks_reach) {
      const Selected* const answer = take_answer();
      learned = answer != nullptr && sight.LearnReach(pupil.question, answer->rows);
    }
    if (!reached) {
      Queue(pupil.sight, {});
      continue;
    }
    Record& record = records_.at(&sight);
    record.queued = false;
    record.tried_at = now;
    if (!learned) Add(pupil.sight);
  }
}

}  // namespace pgrt::internal
