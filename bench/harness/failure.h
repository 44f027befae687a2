#ifndef PGRT_BENCH_HARNESS_FAILURE_H_
#define PGRT_BENCH_HARNESS_FAILURE_H_

#include <stdexcept>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

// The harness throws on a failure, and unwinding drops its databases.

namespace bench {

template <typename... Parts>
[[noreturn]] void Fail(const Parts&... parts) {
  throw std::runtime_error(absl::StrCat(parts...));
}

inline void Must(const absl::Status& status) {
  if (!status.ok()) Fail(status.ToString());
}

template <typename T>
T Must(absl::StatusOr<T> result) {
  Must(result.status());
  return *std::move(result);
}

}  // namespace bench

#endif  // PGRT_BENCH_HARNESS_FAILURE_H_
