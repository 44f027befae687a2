#ifndef PGRT_SCHEDULE_LOAD_JOBS_H_
#define PGRT_SCHEDULE_LOAD_JOBS_H_

#include <memory>
#include <vector>

#include "access/access.h"
#include "deliver/member.h"
#include "filter/filter.h"
#include "pg/pooled_session.h"
#include "pgrt/options.h"

namespace pgrt::internal {

// The part of an initial load that runs on the pool: selecting the rows, and sending them and
// `ready` to the member's stream.

// One member's load, with all that a job needs. Immutable.
struct Load {
  MemberRef member;
  Filter filter;
  ViewerRef viewer;
};
using LoadRef = std::shared_ptr<const Load>;

// How one try at a load went. A plain value type.
struct LoadOutcome {
  enum class Kind : uint8_t {
    // The member has been sent `ready`, or has ended.
    kDone,
    // In the other cases it has been sent nothing.
    kNotReached,
    // It has too many rows, or they take too long, to share a round trip.
    kLarge,
    // `cause` may pass, as a lock does.
    kSetback,
  };

  Kind kind = Kind::kNotReached;
  absl::Status cause = {};
};

// Tries all the loads in one round trip, and gives up early if that takes long. It never waits for
// a consumer.
std::vector<LoadOutcome> RunSmallLoads(Connection& connection, const std::vector<LoadRef>& loads,
                                       const DeviceOptions& options);
// Reads each page only when the consumer has room for it.
LoadOutcome RunLargeLoad(Connection& connection, const Load& load, const DeviceOptions& options);

}  // namespace pgrt::internal

#endif  // PGRT_SCHEDULE_LOAD_JOBS_H_
