#ifndef PGRT_CLI_COMMANDS_H_
#define PGRT_CLI_COMMANDS_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "flags.h"

namespace pgrt::cli {

enum class ExitCode : uint8_t { kSuccess = 0, kFailure = 1, kUnhealthy = 2 };

// An error is yet to be reported, and means `kFailure`.
using Outcome = absl::StatusOr<ExitCode>;

Outcome RunInstall(const Invocation& invocation);
Outcome RunUninstall(const Invocation& invocation);
Outcome RunSql(const Invocation& invocation);
Outcome RunStatus(const Invocation& invocation);
Outcome RunMaintain(const Invocation& invocation);
Outcome RunWatch(const Invocation& invocation);
Outcome RunIncludes(const Invocation& invocation);

// Prints a command's result. A reader that left early, such as `head`, is no failure.
Outcome Finish(std::string_view output, ExitCode code = ExitCode::kSuccess);

}  // namespace pgrt::cli

#endif  // PGRT_CLI_COMMANDS_H_
