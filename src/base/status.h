#ifndef PGRT_BASE_STATUS_H_
#define PGRT_BASE_STATUS_H_

#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/text.h"
#include "pgrt/error.h"

#define PGRT_RETURN_IF_ERROR(expression)                              \
  do {                                                                \
    if (absl::Status pgrt_status = (expression); !pgrt_status.ok()) { \
      return pgrt_status;                                             \
    }                                                                 \
  } while (false)

#define PGRT_PASTE_INNER(a, b) a##b
#define PGRT_PASTE(a, b) PGRT_PASTE_INNER(a, b)
// NOLINTBEGIN(bugprone-macro-parentheses): the target may be a declaration.
#define PGRT_ASSIGN_OR_RETURN(target, expression)                                         \
  auto PGRT_PASTE(result_, __LINE__) = (expression);                                      \
  if (!PGRT_PASTE(result_, __LINE__).ok()) return PGRT_PASTE(result_, __LINE__).status(); \
  target = *std::move(PGRT_PASTE(result_, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)

namespace pgrt::internal {

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(Cat(parts...));
}

inline std::string_view Message(const absl::Status& status) { return ToStd(status.message()); }

// An error that Postgres reported, with the code that fits its SQLSTATE.
absl::Status FromSqlState(std::string_view sqlstate, std::string_view message);

// Another code and message for the same cause. Keeps the SQLSTATE.
absl::Status Restate(const absl::Status& cause, absl::StatusCode code, std::string_view message);

// Whether trying again later may succeed.
inline bool IsTransient(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsCancelled(status);
}

}  // namespace pgrt::internal

#endif  // PGRT_BASE_STATUS_H_
