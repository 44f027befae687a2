#ifndef PGRT_REGISTRY_LEASE_PLAN_H_
#define PGRT_REGISTRY_LEASE_PLAN_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/clock.h"
#include "deliver/replica.h"

namespace pgrt::internal {

// How many partitions are due to one replica. `holdings` is how many each has, in the order of
// their joining. Shares differ by one at most, and the larger go to those that hold more already.
uint32_t FairShare(uint32_t partitions, std::span<const uint32_t> holdings, size_t replica);

// A shared subscription as one replica last saw it in the database. A plain value type.
struct LeaseView {
  enum class Gatherer : uint8_t { kNobody, kThis, kAnother };

  uint32_t partitions = 1;
  // By this replica's latest claim, and by nobody.
  uint32_t held = 0;
  uint32_t free = 0;
  // Of the replicas that are alive, as for `FairShare`.
  std::vector<uint32_t> holdings = {0};
  size_t own_place = 0;
  // The replica that needs every partition, for a crossing or for the initial rows.
  Gatherer gatherer = Gatherer::kNobody;
  bool awaits_initial = false;
  // Until the first of the others' leases runs out, unless it is renewed.
  std::optional<Millis> next_expiry = {};
};

// Decides when one replica renews its leases, and when it changes which it holds. It knows nothing
// of databases, streams or clocks. For one thread at a time.
//
// Before any change the replica withholds its queue and waits until the consumer has settled what
// it took. So the next holder starts exactly where this one stopped, and after it has.
class LeasePlan {
 public:
  struct Timing {
    Millis renewal_interval;
    // How long a consumer may take to settle its batches, before they are given up.
    Millis patience;
  };
  // All but the first two go to the database, store the positions and renew the leases.
  enum class Action : uint8_t { kWait, kWithhold, kRenew, kClaim, kLeave };
  struct Step {
    Action action = Action::kWait;
    // Of kWait.
    Clock::time_point until = {};
    bool gathers = false;
    // Of kClaim: how many partitions to hold afterwards.
    uint32_t share = 0;
  };

  explicit LeasePlan(Timing timing) : timing_(timing) {}

  Step Next(const Progress& progress, Clock::time_point now);
  // The outcome of a step that went to the database.
  void NoteAnswer(const Step& step, LeaseView view, Clock::time_point now);
  void NoteFailure(Clock::time_point now);
  // Makes a renewal due, as something has changed in the database.
  void Hurry() { renew_at_ = {}; }

  // Whether the partitions that it holds in `view` are not those that it last claimed.
  bool HasLost(const LeaseView& view) const { return view.held != assigned_; }
  // Whether it delivers nothing until some replica has, or has had, every partition.
  bool AwaitsGathering() const;
  // Whether it would take a partition that another replica gave up.
  bool HasRoom() const { return view_ && assigned_ < view_->partitions; }

 private:
  bool WantsToGather(const Progress& progress, Clock::time_point now);
  uint32_t Share() const;
  bool NeedsClaim(const Progress& progress) const;
  // Stops delivery, and waits for the consumer. Nothing once that is done.
  std::optional<Step> WindDown(const Progress& progress, Clock::time_point now);

  Timing timing_;
  std::optional<LeaseView> view_;
  // How many partitions the stream was last given.
  uint32_t assigned_ = 0;
  bool asked_to_gather_ = false;
  Clock::time_point renew_at_;
  // Renewals in a row that found it waiting for other replicas, and that failed.
  int unsettled_ = 0;
  int failures_ = 0;
  Clock::time_point retry_at_;
  Clock::time_point winding_down_since_ = kNever;
  Clock::time_point crossing_owed_at_;
  Clock::time_point gathering_since_;
  // From then until a crossing had been acknowledged.
  std::optional<Clock::duration> gathering_took_;
  Clock::time_point yields_until_;
};

}  // namespace pgrt::internal

#endif  // PGRT_REGISTRY_LEASE_PLAN_H_
