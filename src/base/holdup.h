#ifndef PGRT_BASE_HOLDUP_H_
#define PGRT_BASE_HOLDUP_H_

#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "base/clock.h"
#include "pgrt/monitoring.h"

namespace pgrt::internal {

// Why some subscriptions get no changes at the moment. Immutable.
struct Holdup {
  int64_t age_ms() const {
    return std::chrono::duration_cast<Millis>(Clock::now() - since).count();
  }

  // For the subscriber and the operator, so it never quotes a row.
  std::string cause;
  Clock::time_point since = Clock::now();
};

using HoldupRef = std::shared_ptr<const Holdup>;

// A holdup that begins now or, if there is an `earlier` one, carries it on.
inline HoldupRef HeldUpBy(std::string cause, const HoldupRef& earlier = nullptr) {
  return std::make_shared<const Holdup>(
      Holdup{std::move(cause), earlier ? earlier->since : Clock::now()});
}

// Sums up by cause the holdups that have lasted long enough to report. For one thread at a time.
class HoldupTally {
 public:
  explicit HoldupTally(Millis lasting) : began_by_(Clock::now() - lasting) {}

  // `holdup` may be null.
  void Add(const HoldupRef& holdup, size_t subscriptions) {
    if (!holdup || holdup->since > began_by_ || subscriptions == 0) return;
    Delay& delay = by_cause_[holdup->cause];
    delay.subscriptions += static_cast<int64_t>(subscriptions);
    delay.for_ms = std::max(delay.for_ms, holdup->age_ms());
  }

  std::vector<Delay> delays() const {
    std::vector<Delay> all;
    all.reserve(by_cause_.size());
    for (const auto& entry : by_cause_) {
      all.push_back({entry.first, entry.second.subscriptions, entry.second.for_ms});
    }
    return all;
  }

 private:
  const Clock::time_point began_by_;
  std::map<std::string, Delay> by_cause_;
};

}  // namespace pgrt::internal

#endif  // PGRT_BASE_HOLDUP_H_
