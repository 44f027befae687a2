// Sends row changes as signed webhooks.

#include <curl/curl.h>

#include <chrono>
#include <cstdint>
#include <iostream>
#include <sstream>
#include <string>
#include <vector>

#include "absl/flags/flag.h"
#include "common/process.h"
#include "pgrt/device.h"
#include "webhooks/sender.h"
#include "webhooks/target.h"

ABSL_FLAG(std::string, dsn, "", "A libpq connection string. Default: the PG* variables.");
ABSL_FLAG(std::string, device_id, "webhooks", "The device whose subscriptions are served.");
ABSL_FLAG(bool, replica, false, "Run as one of several replicas, under a random device id.");
ABSL_FLAG(uint32_t, lease_timeout_ms, pgrt::DeviceOptions{}.lease_timeout_ms,
          "How soon other replicas take over if this one dies.");
ABSL_FLAG(bool, allow_private_addresses, false, "Also send to loopback and private networks.");
ABSL_FLAG(uint32_t, timeout_ms, 15000, "How long one request may take.");
ABSL_FLAG(uint32_t, retry_min_ms, 1000, "The wait after a first failure.");
ABSL_FLAG(uint32_t, retry_max_ms, 300000, "The wait doubles with each failure, up to this.");
ABSL_FLAG(uint32_t, scan_interval_ms, 1000, "How often to look for new or changed subscriptions.");

namespace webhooks {
namespace {

constexpr char kUsage[] =
    "sends row changes as signed webhooks.\n"
    "  pgrt-webhooks [FLAG...]             serve the device's and the shared subscriptions\n"
    "  pgrt-webhooks [FLAG...] add < SPEC  store a subscription for it";

absl::StatusOr<SenderOptions> OptionsFromFlags() {
  using std::chrono::milliseconds;
  const SenderOptions options = {
      .http = {milliseconds(absl::GetFlag(FLAGS_timeout_ms)),
               absl::GetFlag(FLAGS_allow_private_addresses)},
      .retry = {milliseconds(absl::GetFlag(FLAGS_retry_min_ms)),
                milliseconds(absl::GetFlag(FLAGS_retry_max_ms))},
      .scan_interval = milliseconds(absl::GetFlag(FLAGS_scan_interval_ms)),
  };
  if (options.http.timeout.count() == 0 || options.retry.min.count() == 0 ||
      options.scan_interval.count() == 0) {
    return absl::InvalidArgumentError(
        "--timeout_ms, --retry_min_ms and --scan_interval_ms must be above 0");
  }
  if (options.retry.min > options.retry.max) {
    return absl::InvalidArgumentError("--retry_min_ms must not be above --retry_max_ms");
  }
  return options;
}

absl::Status Serve() {
  const auto options = OptionsFromFlags();
  if (!options.ok()) return options.status();
  // A batch is what a crash may send again, so pages are kept small.
  const auto device = pgrt::Device::Open(
      {.dsn = absl::GetFlag(FLAGS_dsn),
       .device_id = absl::GetFlag(FLAGS_replica) ? "" : absl::GetFlag(FLAGS_device_id),
       .read_chunk_size = 500,
       .lease_timeout_ms = absl::GetFlag(FLAGS_lease_timeout_ms)});
  if (!device.ok()) return device.status();
  const auto stream = (*device)->OpenStream();
  if (!stream.ok()) return stream.status();

  example::HandleSignals();
  example::RaiseDescriptorLimit();
  example::Log(pgrt::LogLevel::kInfo, "serving device " + (*device)->id());
  Sender sender(**device, **stream, *options);
  absl::Status status;
  while (status.ok() && !example::stop_requested) {
    status = sender.Step();
    example::ForwardLogs(**device);
  }
  status.Update((*device)->Close());
  return status;
}

// The spec holds a secret, so it comes on standard input, where `ps` does not show it.
absl::Status Add() {
  std::ostringstream input;
  input << std::cin.rdbuf();
  auto spec = pgrt::SubscriptionSpec::FromJson(input.str());
  if (!spec.ok()) return spec.status();
  spec->type = kSubscriptionType;
  if (const auto target = Target::FromJson(spec->additional_data); !target.ok()) {
    return target.status();
  }
  // Opening the sender's own id would fence it.
  const auto device = pgrt::Device::Open({.dsn = absl::GetFlag(FLAGS_dsn)});
  if (!device.ok()) return device.status();
  // With `replace`, a shared one also takes the place of that device's own.
  const bool has_device = !spec->shared || spec->replace;
  return (*device)->CreatePermanent(*spec, has_device ? absl::GetFlag(FLAGS_device_id) : "");
}

absl::Status RunCommand(const std::vector<std::string>& arguments) {
  if (absl::GetFlag(FLAGS_device_id).empty()) {
    return absl::InvalidArgumentError("--device_id must not be empty");
  }
  if (arguments.empty()) return Serve();
  if (arguments == std::vector<std::string>{"add"}) return Add();
  return absl::InvalidArgumentError("the only command is add, which reads standard input");
}

}  // namespace
}  // namespace webhooks

int main(int argc, char** argv) {
  const std::vector<std::string> arguments = example::ParseFlags(webhooks::kUsage, argc, argv);
  if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
    return example::ExitCode(absl::InternalError("libcurl could not start"));
  }
  return example::ExitCode(webhooks::RunCommand(arguments));
}
