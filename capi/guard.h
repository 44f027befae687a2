#ifndef PGRT_CAPI_GUARD_H_
#define PGRT_CAPI_GUARD_H_

#include <cstdint>
#include <exception>
#include <initializer_list>
#include <new>
#include <string>

#include "absl/status/status.h"
#include "pgrt/pgrt.h"

struct pgrt_error {
  int32_t code = PGRT_OK;
  std::string message = {};
  std::string sqlstate = {};
  // False for one that is static or lent by a batch, which `pgrt_error_free` leaves alone.
  bool owned = false;
};

namespace pgrt::capi {

pgrt_error DescribeError(const absl::Status& status);

// Each returns the code, and stores an error unless `error` is null.
int32_t Report(const absl::Status& status, pgrt_error** error);
int32_t ReportException(const char* what, pgrt_error** error) noexcept;
int32_t ReportOutOfMemory(pgrt_error** error) noexcept;

// A pointer that the caller must supply, under its name in the header.
struct Required {
  const char* name;
  const void* pointer;
};

absl::Status NullArgumentError(const char* name);

// The only way from C into the library: checks `arguments`, runs `body`, which returns a status,
// and lets no exception out.
template <typename Body>
int32_t Guard(pgrt_error** error, std::initializer_list<Required> arguments, Body body) noexcept {
  if (error != nullptr) *error = nullptr;
  try {
    for (const Required& argument : arguments) {
      if (argument.pointer == nullptr) return Report(NullArgumentError(argument.name), error);
    }
    return Report(body(), error);
  } catch (const std::bad_alloc&) {
    return ReportOutOfMemory(error);
  } catch (const std::exception& exception) {
    return ReportException(exception.what(), error);
  } catch (...) {
    return ReportException("unknown type", error);
  }
}

// For accessors: what `read` returns, or else null or zero if `handle` is null or `read` throws.
template <typename Read>
auto Access(const void* handle, Read read) noexcept {
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): to C, zero means none.
  decltype(read()) result{};
  if (handle == nullptr) return result;
  Guard(nullptr, {}, [&] {
    result = read();
    return absl::OkStatus();
  });
  return result;
}

// Out-parameters are cleared on entry, whatever fails afterwards.
template <typename T>
void ClearOutput(T* output) noexcept {
  if (output != nullptr) *output = T{};
}

}  // namespace pgrt::capi

#endif  // PGRT_CAPI_GUARD_H_
