#include "registry/lease_plan.h"

#include <algorithm>
#include <list>
#include <numeric>

#include "unit/samples.h"

namespace pgrt::internal {
namespace {

constexpr Millis kBeat{1000};
constexpr LeasePlan::Timing kLeaseTiming{kBeat, 10 * kBeat};
using LeaseAction = LeasePlan::Action;

// Replicas with prompt consumers that follow their plans, on a clock of their own.
struct PlannedFleet {
  struct Pod {
    LeasePlan plan{kLeaseTiming};
    Progress progress;
    uint32_t held = 0;
    int claims = 0;
  };

  LeaseView ViewOf(const Pod& own) const {
    LeaseView view{.partitions = partitions, .held = own.held, .free = partitions, .holdings = {}};
    for (const Pod& pod : pods) {
      if (&pod == &own) view.own_place = view.holdings.size();
      view.holdings.push_back(pod.held);
      view.free -= pod.held;
    }
    return view;
  }

  void Run(Millis duration) {
    for (const auto end = now + duration; now < end; now += Millis(10)) {
      for (Pod& pod : pods) {
        const LeasePlan::Step step = pod.plan.Next(pod.progress, now);
        if (step.action == LeaseAction::kWithhold) pod.progress.phase = Phase::kWithholding;
        if (step.action == LeaseAction::kClaim) {
          REQUIRE(pod.progress.phase == Phase::kWithholding);
          pod.held = std::min(step.share, pod.held + ViewOf(pod).free);
          ++pod.claims;
          if (pod.held > 0) pod.progress.phase = Phase::kServing;
        }
        if (step.action >= LeaseAction::kRenew) pod.plan.NoteAnswer(step, ViewOf(pod), now);
      }
    }
  }

  uint32_t partitions;
  std::list<Pod> pods = {};
  Clock::time_point now = Clock::time_point() + std::chrono::hours(1);
};

TEST_CASE("fair shares add up, and leave an even split as it is") {
  ForEachSeed(200, [](Dice& dice) {
    const auto partitions = static_cast<uint32_t>(1 + dice.Below(20));
    std::vector<uint32_t> holdings(1 + dice.Below(6));
    for (uint32_t& held : holdings) held = static_cast<uint32_t>(dice.Below(5));
    std::vector<uint32_t> shares(holdings.size());
    for (size_t pod = 0; pod < shares.size(); ++pod)
      shares[pod] = FairShare(partitions, holdings, pod);
    CHECK(std::accumulate(shares.begin(), shares.end(), 0U) == partitions);
    CHECK(std::ranges::max(shares) - std::ranges::min(shares) <= 1);
    for (size_t pod = 0; pod < shares.size(); ++pod)
      CHECK(FairShare(partitions, shares, pod) == shares[pod]);
  });
}

TEST_CASE("partitions are even within five heartbeats of any arrivals and departures, and stay") {
  ForEachSeed(10, [](Dice& dice) {
    PlannedFleet fleet{static_cast<uint32_t>(1 + dice.Below(16))};
    for (int round = 0; round < 6; ++round) {
      std::erase_if(fleet.pods, [&](const auto&) { return dice.OneIn(3); });
      for (size_t count = 1 + dice.Below(3); count > 0; --count) {
        fleet.Run(Millis(dice.Below(700)));
        fleet.pods.emplace_back();
      }
      fleet.Run(5 * kBeat);
      const LeaseView view = fleet.ViewOf(fleet.pods.front());
      CHECK(view.free == 0);
      CHECK(std::ranges::max(view.holdings) - std::ranges::min(view.holdings) <= 1);
      for (PlannedFleet::Pod& pod : fleet.pods) pod.claims = 0;
      fleet.Run(2 * kBeat);
      for (const PlannedFleet::Pod& pod : fleet.pods) CHECK(pod.claims == 0);
    }
  });
}

TEST_CASE("a replica gives partitions up once its consumer has settled, or patience has run out") {
  PlannedFleet fleet{2};
  PlannedFleet::Pod& first = fleet.pods.emplace_back();
  fleet.Run(kBeat);
  first.progress.has_settled_all = false;
  fleet.pods.emplace_back();
  fleet.Run(9 * kBeat);
  CHECK((first.held == 2 && first.progress.phase == Phase::kWithholding));
  SUBCASE("settled") {
    first.progress.has_settled_all = true;
    fleet.Run(Millis(20));
  }
  SUBCASE("out of patience") { fleet.Run(3 * kBeat); }
  CHECK(first.held == 1);
}

TEST_CASE("a standby renews just when the holder's lease would run out") {
  LeasePlan plan(kLeaseTiming);
  const Clock::time_point now = Clock::now();
  plan.NoteAnswer({LeaseAction::kRenew},
                  {.holdings = {1, 0}, .own_place = 1, .next_expiry = Millis(70)}, now);
  const LeasePlan::Step step = plan.Next({}, now);
  CHECK((step.action == LeaseAction::kWait && step.until == now + Millis(70)));
}

TEST_CASE("a replica at a crossing empties its queue, gathers, and lets go after its turn") {
  using enum LeaseView::Gatherer;
  LeasePlan plan(kLeaseTiming);
  Clock::time_point now = Clock::now();
  const auto view = [](uint32_t held, uint32_t free, LeaseView::Gatherer gatherer) {
    return LeaseView{2, held, free, {held, 2 - held - free}, 0, gatherer};
  };
  plan.NoteAnswer({LeaseAction::kClaim}, view(1, 0, kNobody), now);
  Progress progress{.phase = Phase::kFinishing, .has_taken_all = false, .owes_crossing = true};
  CHECK(plan.Next(progress, now).action == LeaseAction::kWait);
  progress.has_taken_all = true;
  CHECK(plan.Next(progress, now).action == LeaseAction::kWithhold);

  progress.phase = Phase::kWithholding;
  LeasePlan::Step step = plan.Next(progress, now);
  CHECK((step.action == LeaseAction::kRenew && step.gathers));
  plan.NoteAnswer(step, view(1, 0, kThis), now);
  CHECK((plan.Next(progress, now).action == LeaseAction::kWait && plan.AwaitsGathering()));
  plan.NoteAnswer(step, view(1, 1, kThis), now);
  step = plan.Next(progress, now);
  CHECK((step.action == LeaseAction::kClaim && step.share == 2));
  plan.NoteAnswer(step, view(2, 0, kThis), now);

  // However long it takes, a turn is not over before one crossing has been acknowledged.
  progress.phase = Phase::kServing;
  now += 30 * kBeat;
  CHECK(plan.Next(progress, now).gathers);
  progress.passed_crossing = true;
  CHECK(plan.Next(progress, now + kBeat).gathers);
  now += 310 * kBeat;
  CHECK_FALSE(plan.Next(progress, now).gathers);
}

}  // namespace
}  // namespace pgrt::internal
