#include "base/status.h"

#include <string>

#include "absl/strings/cord.h"

namespace pgrt {
namespace {

constexpr char kSqlStatePayload[] = "pgrt/sqlstate";

absl::StatusCode CodeOfSqlState(std::string_view sqlstate) {
  using Code = absl::StatusCode;
  // The first prefix that fits wins.
  static constexpr std::pair<std::string_view, Code> kCodes[] = {
      {"57014", Code::kDeadlineExceeded},
      {"55P03", Code::kUnavailable},
      {"42501", Code::kPermissionDenied},
      {"42P01", Code::kNotFound},
      {"42703", Code::kNotFound},
      {"3F000", Code::kNotFound},
      {"23505", Code::kAlreadyExists},
      {"25P03", Code::kUnavailable},
      {"08", Code::kUnavailable},
      {"40", Code::kUnavailable},
      {"53", Code::kUnavailable},
      {"57", Code::kUnavailable},
      {"58", Code::kUnavailable},
      {"28", Code::kPermissionDenied},
      {"25", Code::kFailedPrecondition},
      {"55", Code::kFailedPrecondition},
      {"XX", Code::kInternal},
  };
  for (const auto& entry : kCodes) {
    if (sqlstate.starts_with(entry.first)) return entry.second;
  }
  return Code::kInvalidArgument;
}

}  // namespace

std::string_view CodeName(absl::StatusCode code) {
  static constexpr std::string_view kNames[] = {
      "ok",
      "cancelled",
      "unknown",
      "invalid_argument",
      "deadline_exceeded",
      "not_found",
      "already_exists",
      "permission_denied",
      "resource_exhausted",
      "failed_precondition",
      "aborted",
      "out_of_range",
      "unimplemented",
      "internal",
      "unavailable",
      "data_loss",
      "unauthenticated",
  };
  const auto index = static_cast<size_t>(code);
  return index < std::size(kNames) ? kNames[index] : "unknown";
}

std::string SqlState(const absl::Status& status) {
  const auto payload = status.GetPayload(kSqlStatePayload);
  return payload ? std::string(*payload) : std::string();
}

namespace internal {

absl::Status FromSqlState(std::string_view sqlstate, std::string_view message) {
  absl::Status status(CodeOfSqlState(sqlstate), ToAbsl(message));
  status.SetPayload(kSqlStatePayload, absl::Cord(ToAbsl(sqlstate)));
  return status;
}

absl::Status Restate(const absl::Status& cause, absl::StatusCode code, std::string_view message) {
  absl::Status status(code, ToAbsl(message));
  if (auto payload = cause.GetPayload(kSqlStatePayload)) {
    status.SetPayload(kSqlStatePayload, *payload);
  }
  return status;
}

}  // namespace internal
}  // namespace pgrt
