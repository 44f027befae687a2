#include <cstdint>

#include "absl/strings/numbers.h"
#include "commands.h"
#include "pgrt/batch.h"

namespace pgrt::cli {

Outcome RunIncludes(const Invocation& invocation) {
  uint64_t txid = 0;
  if (invocation.arguments.size() != 2 || !absl::SimpleAtoi(invocation.arguments[1], &txid)) {
    return absl::InvalidArgumentError(
        "includes needs a batch's position, and then the number that pg_current_xact_id() gave");
  }
  const absl::StatusOr<bool> includes = PositionIncludes(invocation.arguments[0], txid);
  if (!includes.ok()) return includes.status();
  return Finish(*includes ? "true\n" : "false\n");
}

}  // namespace pgrt::cli
