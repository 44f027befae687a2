#ifndef PGRT_CLI_SPEC_INPUT_H_
#define PGRT_CLI_SPEC_INPUT_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "pgrt/spec.h"

namespace pgrt::cli {

// One SPEC of `pgrt watch`: a table name or a JSON spec.
struct SpecInput {
  // Where the user wrote it, such as "specs.txt:3".
  std::string origin;
  absl::StatusOr<SubscriptionSpec> spec;
};

// The arguments' specs, and then those of `file`, unless that is empty. A malformed spec is a
// result like any other; only a file that cannot be read fails the call.
absl::StatusOr<std::vector<SpecInput>> ReadSpecs(const std::vector<std::string>& arguments,
                                                 const std::string& file);

}  // namespace pgrt::cli

#endif  // PGRT_CLI_SPEC_INPUT_H_
