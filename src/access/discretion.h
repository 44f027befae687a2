#ifndef PGRT_ACCESS_DISCRETION_H_
#define PGRT_ACCESS_DISCRETION_H_

#include "absl/status/status.h"
#include "access/access.h"
#include "remote/backlog.h"

// What a subscriber is told when Postgres fails on its behalf. Postgres's own message could quote a
// row or a column that the role may not see.

namespace pgrt::internal {

// For a condition or a policy that raised, or took longer than `timeout`.
absl::Status ExplainFault(const Access& access, const Backlog::Fault& fault, Millis timeout);

absl::Status ExplainLoadFailure(const Access& access, const absl::Status& cause);
// For a live query on `table`, whose sources have row-level security if it is `guarded`. A
// transient cause stays one.
absl::Status ExplainQueryFailure(std::string_view table, bool guarded, const absl::Status& cause);

// For an initial load that will be tried again.
std::string ExplainLoadSetback(const Access& access, const absl::Status& cause);

// Whether the fault could be that the table, the role or a policy is no longer as it was described.
bool MayComeFromChangedAccess(const Backlog::Fault& fault);

}  // namespace pgrt::internal

#endif  // PGRT_ACCESS_DISCRETION_H_
