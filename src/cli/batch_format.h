#ifndef PGRT_CLI_BATCH_FORMAT_H_
#define PGRT_CLI_BATCH_FORMAT_H_

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "pgrt/batch.h"
#include "pgrt/monitoring.h"
#include "spec_input.h"

// The lines that `pgrt watch` prints. A batch's tag is the number of its spec, counted from 1.

namespace pgrt::cli {

// What --explain adds to a live query's `ready`. Empty for any other batch.
struct Explanation {
  std::string level = {};
  std::vector<Dependency> dependencies = {};
};

// The batch's JSON with the key "spec" added. Neither of these two ends in a line break.
std::string JsonBatch(const Batch& batch, const Explanation& explanation);
// An `error` batch for a spec that never became a subscription.
std::string JsonRefusal(size_t number, const absl::Status& error);

// One line for each item, or else one for the batch.
std::string ReadableLines(const Batch& batch, const SpecInput& input,
                          const Explanation& explanation);
std::string ReadableError(size_t number, const SpecInput& input, const absl::Status& error);

}  // namespace pgrt::cli

#endif  // PGRT_CLI_BATCH_FORMAT_H_
