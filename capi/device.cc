#include "guard.h"
#include "handles.h"
#include "text.h"

namespace capi = pgrt::capi;

int32_t pgrt_device_open(const pgrt_options* options, pgrt_device** device, pgrt_error** error) {
  capi::ClearOutput(device);
  return capi::Guard(error, {{"device", device}}, [&] {
    const auto settings = capi::OptionsAs<pgrt::DeviceOptions>(options);
    if (!settings.ok()) return settings.status();
    auto opened = pgrt::Device::Open(*settings);
    if (!opened.ok()) return opened.status();
    *device = new pgrt_device{*std::move(opened)};
    return absl::OkStatus();
  });
}

const char* pgrt_device_id(const pgrt_device* device) {
  return capi::Access(device, [&] { return device->device->id().c_str(); });
}

int32_t pgrt_device_make_subscribable(pgrt_device* device, const char* table,
                                      const pgrt_options* options, pgrt_error** error) {
  return capi::Guard(error, {{"device", device}, {"table", table}}, [&] {
    const auto capture = capi::OptionsAs<pgrt::CaptureOptions>(options);
    return capture.ok() ? device->device->MakeSubscribable(table, *capture) : capture.status();
  });
}

int32_t pgrt_device_remove_subscribable(pgrt_device* device, const char* table,
                                        pgrt_error** error) {
  return capi::Guard(error, {{"device", device}, {"table", table}},
                     [&] { return device->device->RemoveSubscribable(table); });
}

int32_t pgrt_device_list_permanent(pgrt_device* device, char** json, pgrt_error** error) {
  capi::ClearOutput(json);
  return capi::Guard(error, {{"device", device}, {"json", json}}, [&] {
    const auto specs = device->device->ListPermanent();
    return specs.ok() ? capi::StoreText(capi::JsonArray(*specs), json) : specs.status();
  });
}

int32_t pgrt_device_create_permanent(pgrt_device* device, const char* spec_json,
                                     const char* device_id, pgrt_error** error) {
  return capi::Guard(error, {{"device", device}, {"spec_json", spec_json}}, [&] {
    const auto spec = pgrt::SubscriptionSpec::FromJson(spec_json);
    if (!spec.ok()) return spec.status();
    return device->device->CreatePermanent(*spec, device_id == nullptr ? "" : device_id);
  });
}

int32_t pgrt_device_delete_permanent(pgrt_device* device, const char* name, pgrt_error** error) {
  return capi::Guard(error, {{"device", device}, {"name", name}},
                     [&] { return device->device->DeletePermanent(name); });
}

int32_t pgrt_device_statistics(const pgrt_device* device, char** json, pgrt_error** error) {
  capi::ClearOutput(json);
  return capi::Guard(error, {{"device", device}, {"json", json}},
                     [&] { return capi::StoreText(device->device->statistics().ToJson(), json); });
}

int32_t pgrt_device_prometheus(const pgrt_device* device, char** text, pgrt_error** error) {
  capi::ClearOutput(text);
  return capi::Guard(error, {{"device", device}, {"text", text}},
                     [&] { return capi::StoreText(device->device->ToPrometheus(), text); });
}

int32_t pgrt_device_take_logs(pgrt_device* device, char** json, pgrt_error** error) {
  capi::ClearOutput(json);
  return capi::Guard(error, {{"device", device}, {"json", json}}, [&] {
    return capi::StoreText(capi::JsonArray(device->device->TakeLogs()), json);
  });
}

int32_t pgrt_device_close(pgrt_device* device, pgrt_error** error) {
  return capi::Guard(error, {{"device", device}}, [&] { return device->device->Close(); });
}

void pgrt_device_free(pgrt_device* device) { delete device; }
