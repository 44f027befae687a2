#include "registry/lease_plan.h"

#include <algorithm>

namespace pgrt::internal {
namespace {

using Gatherer = LeaseView::Gatherer;

// Acknowledgements wake nobody, so a plan that waits for one looks this often.
constexpr Millis kLookAtConsumer{5};
// Crossings come in bursts, so the replica that gathered keeps every partition this much longer,
// or as long as gathering took if that is more.
constexpr Millis kLingering{100};
// A turn is this many times as long as gathering took, so that handovers cost little of the time.
constexpr int kTurnPerGathering = 10;

}  // namespace

uint32_t FairShare(uint32_t partitions, std::span<const uint32_t> holdings, size_t replica) {
  size_t ahead = 0;
  for (size_t other = 0; other < holdings.size(); ++other) {
    const bool ties = holdings[other] == holdings[replica];
    if (ties ? other < replica : holdings[other] > holdings[replica]) ++ahead;
  }
  return static_cast<uint32_t>(partitions / holdings.size() +
                               (ahead < partitions % holdings.size() ? 1 : 0));
}

LeasePlan::Step LeasePlan::Next(const Progress& progress, Clock::time_point now) {
  Step step{.gathers = WantsToGather(progress, now), .share = Share()};
  const bool changing = progress.ended || NeedsClaim(progress);
  bool watching = step.gathers;
  if (changing || progress.phase == Phase::kFinishing) {
    const std::optional<Step> winding = WindDown(progress, now);
    if (!winding) step.action = progress.ended ? Action::kLeave : Action::kClaim;
    if (winding && winding->action == Action::kWithhold) return *winding;
    watching = true;
  } else {
    winding_down_since_ = kNever;
  }
  // A replica that is alone need not tell anybody at once.
  const bool has_news = step.gathers != asked_to_gather_ && view_ &&
                        (view_->holdings.size() > 1 || progress.phase != Phase::kServing);
  if (step.action == Action::kWait && (now >= renew_at_ || has_news)) step.action = Action::kRenew;
  if (now < retry_at_) return {.until = retry_at_};
  step.until = watching || progress.owes_crossing ? now + kLookAtConsumer : renew_at_;
  return step;
}

bool LeasePlan::WantsToGather(const Progress& progress, Clock::time_point now) {
  if (progress.ended || !view_) return false;
  if (view_->awaits_initial) return true;
  if (progress.owes_crossing) crossing_owed_at_ = now;
  if (now < yields_until_) return false;
  if (view_->gatherer != Gatherer::kThis) {
    return progress.owes_crossing && progress.phase != Phase::kFinishing;
  }
  if (progress.passed_crossing && !gathering_took_) gathering_took_ = now - gathering_since_;
  const Clock::duration took = gathering_took_.value_or(Clock::duration());
  // While crossings never cease only one can deliver, but the replicas take turns.
  const auto turn = std::max<Clock::duration>(timing_.renewal_interval, kTurnPerGathering * took);
  if (gathering_took_ && view_->holdings.size() > 1 && now >= gathering_since_ + turn) {
    yields_until_ = now + kLingering;
    return false;
  }
  return now < crossing_owed_at_ + std::max<Clock::duration>(kLingering, took);
}

uint32_t LeasePlan::Share() const {
  if (!view_) return 0;
  if (view_->gatherer == Gatherer::kThis) return view_->partitions;
  if (view_->gatherer == Gatherer::kAnother || view_->awaits_initial) return 0;
  return FairShare(view_->partitions, view_->holdings, view_->own_place);
}

bool LeasePlan::NeedsClaim(const Progress& progress) const {
  if (!view_) return false;
  const uint32_t held = view_->held;
  // It holds more than it knows of if the answer to a claim was lost.
  if (HasLost(*view_) || view_->holdings[view_->own_place] != held || held > Share()) return true;
  // Going on with some of the partitions would only lead to the same crossing.
  const bool could_go_on = view_->gatherer == Gatherer::kThis
                               ? held + view_->free >= view_->partitions
                               : !progress.owes_crossing;
  const bool idle = held > 0 && progress.phase == Phase::kWithholding;
  return could_go_on && (idle || (held < Share() && view_->free > 0));
}

std::optional<LeasePlan::Step> LeasePlan::WindDown(const Progress& progress,
                                                   Clock::time_point now) {
  winding_down_since_ = std::min(winding_down_since_, now);
  const bool patient = now < winding_down_since_ + timing_.patience;
  if (progress.phase == Phase::kWithholding) {
    return !progress.has_settled_all && patient ? std::optional(Step()) : std::nullopt;
  }
  const bool awaited = view_ && view_->gatherer == Gatherer::kAnother;
  if (progress.phase == Phase::kFinishing && !progress.has_taken_all && patient && !awaited) {
    return Step();
  }
  // What the consumer has taken gets the whole of the patience.
  winding_down_since_ = now;
  return Step{Action::kWithhold};
}

void LeasePlan::NoteAnswer(const Step& step, LeaseView view, Clock::time_point now) {
  failures_ = 0;
  asked_to_gather_ = step.gathers;
  const bool was_gathering = view_ && view_->gatherer == Gatherer::kThis;
  if (step.action == Action::kClaim) {
    assigned_ = view.held;
    winding_down_since_ = kNever;
    unsettled_ = 0;
  }
  if (!was_gathering) {
    gathering_since_ = now;
    gathering_took_.reset();
  }
  view_ = std::move(view);

  Millis wait = timing_.renewal_interval;
  if (view_->next_expiry) wait = std::min(wait, std::max(*view_->next_expiry, Millis(1)));
  if (view_->held < Share() || view_->gatherer == Gatherer::kAnother) {
    wait = std::min(wait, RetryDelay(unsettled_++));
  } else {
    unsettled_ = 0;
  }
  renew_at_ = now + wait;
}

void LeasePlan::NoteFailure(Clock::time_point now) {
  retry_at_ = now + std::min(timing_.renewal_interval, ReconnectDelay(failures_++));
  renew_at_ = retry_at_;
}

bool LeasePlan::AwaitsGathering() const {
  return view_ && view_->gatherer != Gatherer::kNobody && view_->held < view_->partitions;
}

}  // namespace pgrt::internal
