#include "schedule/recaller.h"

#include <algorithm>

#include "base/status.h"

namespace pgrt::internal {
namespace {

// Finding out what a policy depends on costs about as much as so many questions.
constexpr size_t kQuestionsWorthSaving = 16;
// With fewer viewers, forgetting is better than having their table wait for a check.
constexpr size_t kViewersWorthHolding = 64;
// A policy whose verdicts do not last may come to, as when its tables are made subscribable.
constexpr Millis kDescribeAgainAfter{60'000};
constexpr Millis kDescribeAfterSetback{500};
// So that learning all reaches again takes a few percent of the time at most.
constexpr Millis kTrustPerViewer{6};
constexpr Millis kLookAtQuestionsEvery{20};
constexpr Millis kSweepSightsEvery{5000};
constexpr size_t kMostErrands = 2;

}  // namespace

void Recaller::Adopt(Lane& lane) {
  if (lane.audience.without_sight.empty()) return;
  for (Cohort* cohort : std::exchange(lane.audience.without_sight, {})) {
    const AccessRef& access = cohort->viewer->access;
    if (access->policy->current_only) continue;
    PolicyRef& policy = policies_[access.get()];
    if (!policy) {
      policy = std::make_shared<Policy>(access);
      policy->cache_doubts = cache_.Get(access->table->id, access->role).doubts;
    }
    cohort->sight = policy->memory.SightOf(cohort->viewer);
    lane.audience.FollowSight(*cohort);
  }
  next_due_ = std::min(next_due_, next_look_);
}

bool Recaller::Clears(const Lane& lane) {
  if (policies_.empty() || !lane.audience.has_cohort_that_always_asks()) return true;
  NoteChangedDefinitions();
  const Clock::time_point now = Clock::now();
  if (now >= next_look_) next_due_ = {};
  if (std::any_of(holding_.begin(), holding_.end(), [&](const Policy* policy) {
        return policy->memory.access().table->id == lane.kind.table;
      })) {
    return false;
  }
  // A lane that catches up can be ahead of the live read, and so of what that has made us forget.
  const bool is_ahead =
      !readers_.empty() && !lanes_.live()->base.Covers(lane.queue.front()->target);
  needs_read_ = needs_read_ || is_ahead;
  return !is_ahead;
}

void Recaller::AddWatchedTables(std::vector<int32_t>& tables) const {
  if (readers_.empty()) return;
  for (const auto& readers : readers_) tables.push_back(readers.first);
  std::sort(tables.begin(), tables.end());
  tables.erase(std::unique(tables.begin(), tables.end()), tables.end());
}

void Recaller::NoteWindow(const RecentWindow& window, bool expired) {
  if (readers_.empty()) return;
  // What was not read may hold a gap, after which the table need no longer be captured.
  std::vector<int32_t> unsure = window.crowded_tables;
  if (expired) AddWatchedTables(unsure);
  for (const StretchRef& stretch : window.stretches) {
    const std::vector<Event>& events = stretch->page->events;
    const auto readers = readers_.find(events.front().table_id);
    if (readers == readers_.end()) continue;
    if (!std::ranges::all_of(events, &Event::has_row)) unsure.push_back(readers->first);
    for (Policy* policy : readers->second) {
      policy->memory.NoteChanges(readers->first, events);
      TakeBlind(*policy);
    }
  }
  for (const int32_t table : unsure) {
    while (readers_.contains(table)) Stop(**readers_.at(table).begin());
  }
}

void Recaller::NoteChangedDefinitions() {
  if (std::exchange(epoch_, lanes_.live()->epoch) != epoch_) {
    for (const auto& policy : policies_) Stop(*policy.second);
  }
  if (std::exchange(cache_doubts_, cache_.doubts()) == cache_doubts_) return;
  for (const auto& entry : policies_) {
    Policy& policy = *entry.second;
    const uint64_t doubts = cache_.Get(entry.first->table->id, entry.first->role).doubts;
    if (std::exchange(policy.cache_doubts, doubts) == doubts) continue;
    policy.describe_at = {};
    Doubt(policy);
  }
}

void Recaller::Doubt(Policy& policy) {
  if (policy.memory.size() < kViewersWorthHolding && policy.memory.started()) return Stop(policy);
  ++policy.doubted;
  policy.in_doubt = policy.source != nullptr;
  if (policy.memory.started()) holding_.insert(&policy);
  next_due_ = {};
}

void Recaller::Stop(Policy& policy) {
  if (!policy.source) return;
  for (const TableRead& read : policy.source->reads) {
    readers_[read.table_id].erase(&policy);
    if (readers_[read.table_id].empty()) readers_.erase(read.table_id);
  }
  holding_.erase(&policy);
  policy.source = nullptr;
  policy.in_doubt = false;
  policy.questions = 0;
  policy.memory.Stop();
  TakeBlind(policy);
  next_due_ = {};
}

void Recaller::TakeBlind(Policy& policy) {
  for (const std::shared_ptr<Sight>& sight : policy.memory.TakeBlind()) {
    FollowSight(policy, *sight);
    policy.learner.Add(sight);
    next_due_ = {};
  }
}

void Recaller::FollowSight(const Policy& policy, const Sight& sight) {
  lanes_.ForEachOf(policy.memory.access().table->id,
                   [&](Lane& lane) { lane.audience.FollowSight(*sight.viewer()); });
}

void Recaller::Sweep() {
  absl::erase_if(policies_, [&](const auto& entry) {
    Policy& policy = *entry.second;
    policy.memory.Sweep();
    policy.learner.Sweep();
    if (policy.memory.size() > 0 || policy.checking || policy.learning) return false;
    Stop(policy);
    return true;
  });
}

Clock::time_point Recaller::Dispatch() {
  if (policies_.empty()) return kNever;
  const Clock::time_point now = Clock::now();
  if (now >= next_sweep_) {
    next_sweep_ = now + kSweepSightsEvery;
    Sweep();
  }
  if (now < next_due_) return next_due_;
  NoteChangedDefinitions();
  next_look_ = now + kLookAtQuestionsEvery;
  Clock::time_point next_due = kNever;
  for (const auto& policy : policies_) next_due = std::min(next_due, Dispatch(policy.second));
  return next_due_ = next_due;
}

Clock::time_point Recaller::Dispatch(const PolicyRef& policy) {
  const Millis trusted_for = std::max<Millis>(
      kLongestTrust, kTrustPerViewer * static_cast<int64_t>(policy->memory.size()));
  if (Clock::now() > policy->reaches_doubted_at + trusted_for) {
    policy->reaches_doubted_at = Clock::now();
    policy->memory.DoubtReaches();
  }
  TakeBlind(*policy);
  policy->questions += policy->memory.TakeQuestionCount();
  if (policy->checking) return kNever;
  // A lane may be waiting for it.
  if (policy->in_doubt) Check(policy);
  // The end of an errand brings another turn.
  if (policy->in_doubt || policy->learning || errands_out_ >= kMostErrands) return kNever;
  const bool is_described = policy->source != nullptr;
  if (!is_described && policy->questions + policy->memory.size() < kQuestionsWorthSaving) {
    return kNever;
  }
  const Clock::time_point due = is_described ? policy->learner.next_due() : policy->describe_at;
  if (due > Clock::now()) return due;
  is_described ? Learn(policy) : Describe(policy);
  return policy->checking || policy->learning ? kNever : policy->learner.next_due();
}

void Recaller::Describe(const PolicyRef& policy) {
  const Access& access = policy->memory.access();
  policy->checking = true;
  ++errands_out_;
  errands_.Run(
      {static_cast<uint64_t>(access.table->id), Pace::kSlow},
      [table = access.table->id, role = access.role](Session& session) {
        return DescribeAsSource(session.connection(), table, role);
      },
      [this, policy](const absl::StatusOr<SourceRef>& source) {
        policy->checking = false;
        --errands_out_;
        next_due_ = {};
        const bool lasts = source.ok() && (*source)->verdicts_last;
        policy->describe_at =
            Clock::now() + (lasts || !source.ok() ? kDescribeAfterSetback : kDescribeAgainAfter);
        if (!lasts) return;
        // A table may have ceased to be captured before the watch begins, so a check comes next.
        policy->source = *source;
        for (const TableRead& read : (*source)->reads) readers_[read.table_id].insert(policy.get());
        Doubt(*policy);
      });
}

void Recaller::Check(const PolicyRef& policy) {
  policy->checking = true;
  errands_.Run(
      {static_cast<uint64_t>(policy->memory.access().table->id), Pace::kQuick},
      [source = policy->source](Session& session) -> absl::StatusOr<bool> {
        PGRT_ASSIGN_OR_RETURN(
            const Result fingerprint,
            session.connection().Run(Transaction::Read({SelectFingerprints({&source, 1})})));
        return OutdatedAmong({&source, 1}, fingerprint).empty();
      },
      [this, policy, doubted = policy->doubted](const absl::StatusOr<bool>& unchanged) {
        policy->checking = false;
        next_due_ = {};
        if (!unchanged.value_or(false)) Stop(*policy);
        if (!policy->source || policy->doubted != doubted) return;
        policy->in_doubt = false;
        holding_.erase(policy.get());
        const Source& source = *policy->source;
        policy->memory.Start({source.reads, !source.concerns_read_tables, source.plans_last});
      });
}

void Recaller::Learn(const PolicyRef& policy) {
  constexpr Millis kBudget{25};
  constexpr Millis kTimeout{250};
  constexpr int64_t kMostBytes = 4 << 20;
  const auto lesson = std::make_shared<const ReachLearner::Lesson>(
      policy->learner.Prepare(policy->source, policy->memory.reach_sql()));
  if (lesson->pupils.empty()) return;
  policy->learning = true;
  ++errands_out_;
  errands_.Run(
      {static_cast<uint64_t>(policy->memory.access().table->id), Pace::kSlow, lesson->settings},
      [lesson, kBudget, kTimeout](Session& session) {
        return lesson->selection.Run(session.connection(), {"", kBudget, kTimeout, kMostBytes});
      },
      [this, policy, lesson](const absl::StatusOr<Selection::Outcome>& outcome) {
        policy->learning = false;
        --errands_out_;
        next_due_ = {};
        if (outcome.ok() && !outcome->outdated.empty()) Stop(*policy);
        const bool holds = outcome.ok() && policy->source == lesson->source;
        policy->learner.Apply(*lesson, holds ? &*outcome : nullptr);
        for (const auto& pupil : lesson->pupils) FollowSight(*policy, *pupil.sight);
        for (size_t next = 0; outcome.ok() && next < outcome->requests.size(); ++next) {
          context_.monitor().policy_queries += outcome->requests[next].reached ? 1 : 0;
        }
      });
}

}  // namespace pgrt::internal
