// `DatabaseStatus` for Prometheus. Its names begin with pgrt_database_, so that they can stand in
// one scrape with a device's.

#include <functional>

#include "base/prometheus.h"
#include "pgrt/admin.h"

namespace pgrt {
namespace internal {
namespace {

void AddDeviceRows(PrometheusText& text, std::vector<DatabaseStatus::DeviceRow> devices) {
  // Each run under a random id leaves such a row until maintenance removes it.
  std::erase_if(devices, [](const DatabaseStatus::DeviceRow& device) {
    return device.state == "stopped" && device.permanent_subscriptions == 0;
  });
  const auto for_each = [&](std::string_view name, std::string_view help, const auto& value_of) {
    text.Metric(name, help);
    for (const auto& device : devices) {
      text.Sample(std::invoke(value_of, device), PrometheusLabel("device", device.id));
    }
  };
  using Row = DatabaseStatus::DeviceRow;
  for_each("database_device_active", "1 if the device is running, 0 if it is silent or stopped.",
           [](const Row& device) { return device.state == "active" ? 1 : 0; });
  for_each("database_device_seen_age_seconds", "Time since the device last reported in.",
           &Row::seen_ms_ago);
  for_each("database_device_lag_seconds",
           "Age of the oldest change that the device or its permanent subscriptions need.",
           &Row::lag_ms);
  for_each("database_device_temporary_subscriptions", "Temporary subscriptions of the device.",
           &Row::temporary_subscriptions);
  for_each("database_device_permanent_subscriptions", "Permanent subscriptions of the device.",
           &Row::permanent_subscriptions);
}

void AddSharedRows(PrometheusText& text, const std::vector<DatabaseStatus::SharedRow>& rows) {
  text.Metric("database_shared_lag_seconds",
              "Age of the oldest change that the shared subscription needs.");
  for (const auto& row : rows) text.Sample(row.lag_ms, PrometheusLabel("subscription", row.name));
  text.Metric("database_shared_replicas", "Devices attached to the shared subscription.");
  for (const auto& row : rows) {
    text.Sample(std::ssize(row.devices), PrometheusLabel("subscription", row.name));
  }
}

}  // namespace
}  // namespace internal

std::string DatabaseStatus::ToPrometheus() const {
  internal::PrometheusText text;
  text.Metric("database_problems", "Problems that pgrt status lists. 0 is healthy.")
      .Sample(std::ssize(problems));
  text.Metric("database_schema_version", "Version of the schema postg_realtime.")
      .Sample(schema_version);
  text.Metric("database_log_bytes", "Size of the log with its indexes.").Sample(log_bytes);
  text.Metric("database_maintenance_age_seconds", "Time since maintenance last ran.")
      .Sample(maintained_ms_ago);
  text.Metric("database_tables", "Subscribable tables.").Sample(std::ssize(tables));
  text.Metric("database_unserved_subscriptions", "Permanent subscriptions that nobody serves.")
      .Sample(std::ssize(unserved_subscriptions));
  internal::AddDeviceRows(text, devices);
  internal::AddSharedRows(text, shared_subscriptions);
  return text.Finish();
}

}  // namespace pgrt
