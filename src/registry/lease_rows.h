#ifndef PGRT_REGISTRY_LEASE_ROWS_H_
#define PGRT_REGISTRY_LEASE_ROWS_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "pg/result.h"
#include "pg/statement.h"
#include "registry/lease_plan.h"

// Reading and writing `postg_realtime.replicas` and `postg_realtime.leases`.

namespace pgrt::internal {

// How the database knows one replica.
struct ReplicaRow {
  std::string id;
  std::string device_id;
  std::string name;
  std::string subscription_id;
  // How long a renewal lasts.
  Millis term;
  // The claim under which the stream's portion was assigned.
  int64_t claim = 0;
};

// Takes a step that goes to the database. `new_claim` is for kClaim, and must not have been used.
Transaction LeaseTransaction(const ReplicaRow& row, const LeasePlan::Step& step,
                             const std::map<uint32_t, PositionRef>& positions, int64_t new_claim);

struct LeaseAnswer {
  enum class Fate : uint8_t { kExists, kReplaced, kDeleted };

  Fate fate = Fate::kExists;
  int64_t epoch = 0;
  LeaseView view = {};
  // What the replica holds.
  Assignment assignment = {};
};

absl::StatusOr<LeaseAnswer> ParseLeaseAnswer(const absl::StatusOr<Result>& result);

}  // namespace pgrt::internal

#endif  // PGRT_REGISTRY_LEASE_ROWS_H_
