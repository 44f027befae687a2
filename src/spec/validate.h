#ifndef PGRT_SPEC_VALIDATE_H_
#define PGRT_SPEC_VALIDATE_H_

#include "absl/status/statusor.h"
#include "pgrt/spec.h"
#include "spec/condition.h"

namespace pgrt::internal {

// Checks all that can be checked without a database, and returns the spec's condition.
absl::StatusOr<Condition> ValidateSpec(const SubscriptionSpec& spec);

}  // namespace pgrt::internal

#endif  // PGRT_SPEC_VALIDATE_H_
