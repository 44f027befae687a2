#include "guard.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/json.h"
#include "pgrt/error.h"

namespace pgrt::capi {
namespace {

// The header promises UTF-8, but libpq's messages repeat names in whatever bytes they came.
std::string AsUtf8(std::string message) {
  if (internal::IsStorableText(message)) return message;
  std::replace_if(
      message.begin(), message.end(), [](unsigned char byte) { return byte == 0 || byte >= 0x80; },
      '?');
  return message;
}

}  // namespace

pgrt_error DescribeError(const absl::Status& status) {
  return {.code = static_cast<int32_t>(status.code()),
          .message = AsUtf8(std::string(status.message())),
          .sqlstate = SqlState(status)};
}

int32_t Report(const absl::Status& status, pgrt_error** error) {
  if (!status.ok() && error != nullptr) {
    *error = new pgrt_error(DescribeError(status));
    (*error)->owned = true;
  }
  return static_cast<int32_t>(status.code());
}

int32_t ReportException(const char* what, pgrt_error** error) noexcept {
  try {
    return Report(absl::InternalError(absl::StrCat("unexpected C++ exception: ", what)), error);
  } catch (const std::exception&) {
    return ReportOutOfMemory(error);
  }
}

int32_t ReportOutOfMemory(pgrt_error** error) noexcept {
  // The message is short enough to be stored without allocating.
  static pgrt_error out_of_memory{.code = PGRT_RESOURCE_EXHAUSTED, .message = "out of memory"};
  if (error != nullptr) *error = &out_of_memory;
  return out_of_memory.code;
}

absl::Status NullArgumentError(const char* name) {
  return absl::InvalidArgumentError(absl::StrCat("the argument \"", name, "\" must not be NULL"));
}

}  // namespace pgrt::capi

const char* pgrt_code_name(int32_t code) {
  return pgrt::CodeName(static_cast<absl::StatusCode>(code)).data();
}

int32_t pgrt_error_code(const pgrt_error* error) { return error == nullptr ? 0 : error->code; }

const char* pgrt_error_message(const pgrt_error* error) {
  return error == nullptr ? nullptr : error->message.c_str();
}

const char* pgrt_error_sqlstate(const pgrt_error* error) {
  return error == nullptr ? nullptr : error->sqlstate.c_str();
}

void pgrt_error_free(pgrt_error* error) {
  if (error != nullptr && error->owned) delete error;
}
