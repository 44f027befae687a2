#include "access/discretion.h"

#include "base/status.h"

namespace pgrt::internal {

absl::Status ExplainFault(const Access& access, const Backlog::Fault& fault, Millis timeout) {
  const bool by_policy = fault.stage == Verdict::kAskPolicy;
  const absl::Status& cause = fault.cause;
  const std::string culprit = by_policy ? Cat("a policy of ", access.table->name) : "the condition";
  if (absl::IsDeadlineExceeded(cause)) {
    return Restate(cause, cause.code(),
                   Cat(culprit, " timed out: it took longer than condition_timeout_ms (",
                       timeout.count(), " ms) for one change"));
  }
  return Restate(
      cause, by_policy ? absl::StatusCode::kPermissionDenied : absl::StatusCode::kInvalidArgument,
      access.restricted() ? Cat(culprit, " raised SQLSTATE ", SqlState(cause),
                                "; check the subscription's settings, and see the device's log")
                          : Cat(culprit, " raised: ", Message(cause)));
}

bool MayComeFromChangedAccess(const Backlog::Fault& fault) {
  // An unknown object or a missing privilege, and a role that does not exist.
  const std::string state = SqlState(fault.cause);
  return state.starts_with("42") || state == "22023" || state == "3F000";
}

std::string ExplainLoadSetback(const Access& access, const absl::Status& cause) {
  const std::string state = SqlState(cause);
  const std::string load = Cat("the initial load of ", access.table->name);
  if (state == "55P03") return Cat(load, " waits for a lock");
  if (!state.empty() && access.row_security) return Cat(load, " failed with SQLSTATE ", state);
  return Cat(load, " failed: ", Message(cause));
}

absl::Status ExplainQueryFailure(std::string_view table, bool guarded, const absl::Status& cause) {
  const std::string state = SqlState(cause);
  const std::string query = Cat("the live query on ", table);
  if (state == "55P03") return Restate(cause, cause.code(), Cat(query, " waits for a lock"));
  // Class 42 is about names and privileges, and never about a row.
  if (!guarded || state.empty() || state.starts_with("42")) {
    return Restate(cause, cause.code(), Cat(query, " failed: ", Message(cause)));
  }
  if (IsTransient(cause)) {
    return Restate(cause, cause.code(), Cat(query, " failed with SQLSTATE ", state));
  }
  return Restate(cause, absl::StatusCode::kPermissionDenied,
                 Cat(query, " failed: a policy or the query raised SQLSTATE ", state,
                     "; check the subscription's settings, and see the device's log"));
}

absl::Status ExplainLoadFailure(const Access& access, const absl::Status& cause) {
  const std::string sqlstate = SqlState(cause);
  if (access.row_security && !sqlstate.empty() && !IsTransient(cause) &&
      !absl::IsDeadlineExceeded(cause)) {
    return Restate(cause, absl::StatusCode::kPermissionDenied,
                   Cat("the initial load failed: a policy of ", access.table->name,
                       " or the condition raised SQLSTATE ", sqlstate, "; check the settings"));
  }
  return Restate(cause, cause.code(),
                 Cat("the initial load failed: ", Message(cause), "; subscribe again"));
}

}  // namespace pgrt::internal
