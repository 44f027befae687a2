#include "pgrt/admin.h"

#include "base/json.h"
#include "guard.h"
#include "handles.h"
#include "text.h"

namespace capi = pgrt::capi;

const char* pgrt_version(void) { return pgrt::Version().data(); }

const char* pgrt_install_script(void) {
  const char* script = nullptr;
  capi::Guard(nullptr, {}, [&] {
    script = pgrt::InstallScript().data();
    return absl::OkStatus();
  });
  return script;
}

int32_t pgrt_install(const pgrt_options* options, char** warnings_json, pgrt_error** error) {
  capi::ClearOutput(warnings_json);
  return capi::Guard(error, {}, [&] {
    const auto device = capi::OptionsAs<pgrt::DeviceOptions>(options);
    if (!device.ok()) return device.status();
    const auto warnings = pgrt::Install(*device);
    if (!warnings.ok() || warnings_json == nullptr) return warnings.status();
    return capi::StoreText(pgrt::internal::JsonStrings(*warnings), warnings_json);
  });
}

int32_t pgrt_uninstall(const pgrt_options* options, pgrt_error** error) {
  return capi::Guard(error, {}, [&] {
    const auto device = capi::OptionsAs<pgrt::DeviceOptions>(options);
    return device.ok() ? pgrt::Uninstall(*device) : device.status();
  });
}

int32_t pgrt_maintain(const pgrt_options* options, pgrt_error** error) {
  return capi::Guard(error, {}, [&] {
    const auto device = capi::OptionsAs<pgrt::DeviceOptions>(options);
    return device.ok() ? pgrt::Maintain(*device) : device.status();
  });
}

int32_t pgrt_status(const pgrt_options* options, char** json, pgrt_error** error) {
  capi::ClearOutput(json);
  return capi::Guard(error, {{"json", json}}, [&] {
    const auto device = capi::OptionsAs<pgrt::DeviceOptions>(options);
    if (!device.ok()) return device.status();
    const auto status = pgrt::ReadStatus(*device);
    return status.ok() ? capi::StoreText(status->ToJson(), json) : status.status();
  });
}

int32_t pgrt_status_prometheus(const pgrt_options* options, char** text, pgrt_error** error) {
  capi::ClearOutput(text);
  return capi::Guard(error, {{"text", text}}, [&] {
    const auto device = capi::OptionsAs<pgrt::DeviceOptions>(options);
    if (!device.ok()) return device.status();
    const auto status = pgrt::ReadStatus(*device);
    return status.ok() ? capi::StoreText(status->ToPrometheus(), text) : status.status();
  });
}
