#ifndef PGRT_TESTS_SUPPORT_CHECK_H_
#define PGRT_TESTS_SUPPORT_CHECK_H_

#include <chrono>
#include <functional>
#include <ostream>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

// The support code reports a failure by throwing, which ends the test and shows the message.

namespace pgrt::test {

using Strings = std::vector<std::string>;
using std::chrono_literals::operator""ms;

// How long any wait lasts before it fails. Only a broken test waits this long.
inline constexpr std::chrono::seconds kPatience{60};

[[noreturn]] void Fail(const std::string& message);

// Fails unless the call succeeded.
void Must(const absl::Status& status, const char* file = __builtin_FILE(),
          int line = __builtin_LINE());
template <typename T>
T Must(absl::StatusOr<T> result, const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  Must(result.status(), file, line);
  return *std::move(result);
}

// Calls `done` until it is true.
void WaitUntil(const std::string& what, const std::function<bool()>& done);

bool Contains(const std::string& text, const std::string& part);

// Equals a status with this code whose message holds all of `words`:
//   CHECK(result.status() == Error{absl::StatusCode::kNotFound, {"no_such_table"}});
struct Error {
  absl::StatusCode code;
  Strings words = {};
};
bool operator==(const absl::Status& status, const Error& error);
std::ostream& operator<<(std::ostream& out, const Error& error);

}  // namespace pgrt::test

#endif  // PGRT_TESTS_SUPPORT_CHECK_H_
