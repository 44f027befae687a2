#include <array>

#include "absl/strings/str_cat.h"
#include "guard.h"
#include "handles.h"

namespace capi = pgrt::capi;

absl::Status capi::WrongOptionsError(const pgrt_options& given, const pgrt_options& wanted) {
  static constexpr std::array kKinds = {"PGRT_OPTIONS_DEVICE", "PGRT_OPTIONS_STREAM",
                                        "PGRT_OPTIONS_CAPTURE"};
  return absl::InvalidArgumentError(absl::StrCat("this call takes options of the kind ",
                                                 kKinds.at(wanted.value.index()), ", not ",
                                                 kKinds.at(given.value.index())));
}

int32_t pgrt_options_new(int32_t kind, pgrt_options** options, pgrt_error** error) {
  capi::ClearOutput(options);
  return capi::Guard(error, {{"options", options}}, [&] {
    switch (kind) {
      case PGRT_OPTIONS_DEVICE:
        *options = new pgrt_options{pgrt::DeviceOptions{}};
        return absl::OkStatus();
      case PGRT_OPTIONS_STREAM:
        *options = new pgrt_options{pgrt::StreamOptions{}};
        return absl::OkStatus();
      case PGRT_OPTIONS_CAPTURE:
        *options = new pgrt_options{pgrt::CaptureOptions{}};
        return absl::OkStatus();
      default:
        return absl::InvalidArgumentError(
            absl::StrCat("unknown kind of options ", kind, "; pass a PGRT_OPTIONS_ constant"));
    }
  });
}

int32_t pgrt_options_set(pgrt_options* options, const char* name, const char* value,
                         pgrt_error** error) {
  return capi::Guard(error, {{"options", options}, {"name", name}, {"value", value}}, [&] {
    return std::visit([&](auto& held) { return held.Set(name, value); }, options->value);
  });
}

void pgrt_options_free(pgrt_options* options) { delete options; }
