#ifndef PGRT_BENCH_HARNESS_LEDGER_H_
#define PGRT_BENCH_HARNESS_LEDGER_H_

#include <cstdint>
#include <vector>

#include "harness/failure.h"

// Ledgers fail on a wrong or repeated delivery. A reader waits for as many as are due, so one that
// is missing fails as well. Each is for one thread.

namespace bench {

// Rows with consecutive ids.
struct IdRange {
  int64_t end() const { return first + count; }

  int64_t first = 0;
  int64_t count = 0;
};

// Hands out ranges that never overlap, so a late repeat fails the next run.
class IdSource {
 public:
  IdRange Take(int64_t count) {
    last_ = {last_.end(), count};
    return last_;
  }

 private:
  IdRange last_;
};

// The one subscription that a row is meant for. The stride is a prime, so any `subscriptions`
// consecutive rows reach each subscription once, in a scattered order.
inline int64_t Addressee(int64_t id, int64_t subscriptions) {
  constexpr int64_t kStride = 15'485'863;
  return id * kStride % subscriptions;
}

// Each row reaches its addressee once, and nobody else.
class AddressedLedger {
 public:
  AddressedLedger(IdRange ids, int64_t subscriptions)
      : ids_(ids), subscriptions_(subscriptions), seen_(ids.count) {}

  void Record(int64_t subscription, int64_t id) {
    if (id < ids_.first || id >= ids_.end() || subscription != Addressee(id, subscriptions_)) {
      Fail("subscription ", subscription, " got row ", id, ", which is not due to it");
    }
    if (seen_[id - ids_.first]) Fail("subscription ", subscription, " got row ", id, " twice");
    seen_[id - ids_.first] = true;
  }

 private:
  IdRange ids_;
  int64_t subscriptions_;
  std::vector<bool> seen_;
};

// Each subscription gets every row once, in order.
class BroadcastLedger {
 public:
  BroadcastLedger(IdRange ids, int64_t subscriptions)
      : end_(ids.end()), next_(subscriptions, ids.first) {}

  void Record(int64_t subscription, int64_t id) {
    if (id >= end_ || id != next_.at(subscription)++) {
      Fail("subscription ", subscription, " got row ", id, " out of turn");
    }
  }

 private:
  int64_t end_;
  std::vector<int64_t> next_;
};

}  // namespace bench

#endif  // PGRT_BENCH_HARNESS_LEDGER_H_
