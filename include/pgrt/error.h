#ifndef PGRT_ERROR_H_
#define PGRT_ERROR_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "pgrt/export.h"

// The codes that calls and `error` batches use:
//   kInvalidArgument     a bad spec, option, value or position; a condition that raised
//   kNotFound            an unknown table, column, role or permanent subscription
//   kAlreadyExists       a name that is attached already, or taken by another spec
//   kPermissionDenied    a missing grant; a policy that refused or raised; a failed first login
//   kFailedPrecondition  a table that is not subscribable; an unsuitable server or schema; a
//                        position from another database; a second reader
//   kUnavailable         an unreachable or silent server; a lock that was not to be had
//   kDeadlineExceeded    a condition, policy or initial load that took too long
//   kAborted             a fenced or expired device; a replaced spec; rejected initial rows
//   kCancelled           a closed device
//   kResourceExhausted   no memory or descriptors
//   kInternal            anything else

namespace pgrt {

// The code as JSON spells it, such as "invalid_argument". The text is static and NUL-terminated.
PGRT_EXPORT std::string_view CodeName(absl::StatusCode code);

// The five-character SQLSTATE if Postgres reported the error, and otherwise empty.
PGRT_EXPORT std::string SqlState(const absl::Status& status);

}  // namespace pgrt

#endif  // PGRT_ERROR_H_
