// Publishes row changes to NATS JetStream.

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "common/process.h"
#include "nats/broker.h"
#include "nats/message.h"
#include "pgrt/device.h"

ABSL_FLAG(std::string, dsn, "", "A libpq connection string. Default: the PG* variables.");
ABSL_FLAG(
    std::string, device_id, "",
    "The device that holds the subscriptions. Default: nats, or a random id if all are shared.");
ABSL_FLAG(uint32_t, lease_timeout_ms, pgrt::DeviceOptions{}.lease_timeout_ms,
          "How soon other replicas take over if this one dies.");
ABSL_FLAG(std::string, nats_url, "nats://127.0.0.1:4222", "The NATS server.");
ABSL_FLAG(std::string, credentials, "", "A NATS .creds file.");
ABSL_FLAG(std::string, stream, "PGRT", "The JetStream stream, which is created if it is missing.");
ABSL_FLAG(std::string, prefix, "pgrt", "The first token of every subject.");
ABSL_FLAG(uint32_t, duplicate_window_s, 3600, "How long a stream created here remembers ids.");
ABSL_FLAG(uint32_t, timeout_ms, 5000, "How long to wait for the broker to confirm.");
ABSL_FLAG(bool, pipeline, false,
          "Send a batch without waiting for each message. Faster, but before NATS 2.12 it can stop "
          "mirrors of the stream.");

namespace bridge {
namespace {

using example::Log;
using pgrt::LogLevel;

constexpr char kUsage[] =
    "publishes row changes to NATS JetStream, as PREFIX.NAME.OP.\n"
    "  pgrt-nats [FLAG...] SPEC...\n"
    "Each SPEC is JSON with a name, such as {\"name\": \"orders\", \"table\": \"shop.orders\"}.";

bool IsSubjectToken(const std::string& text) {
  return !text.empty() && text.size() <= 100 && std::ranges::all_of(text, [](unsigned char c) {
    return absl::ascii_isalnum(c) || c == '_' || c == '-';
  });
}

absl::Status CheckToken(const std::string& what, const std::string& text) {
  if (IsSubjectToken(text)) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      what, " is part of subjects, so it needs 1 to 100 letters, digits, _ or -, not '", text,
      "'"));
}

absl::StatusOr<std::vector<pgrt::SubscriptionSpec>> ParseSpecs(
    const std::vector<std::string>& arguments) {
  if (arguments.empty()) return absl::InvalidArgumentError("give at least one SPEC: see --help");
  std::vector<pgrt::SubscriptionSpec> specs;
  for (const std::string& argument : arguments) {
    auto spec = pgrt::SubscriptionSpec::FromJson(argument);
    if (!spec.ok()) return spec.status();
    if (absl::Status status = CheckToken("a spec's name", spec->name); !status.ok()) return status;
    specs.push_back(*std::move(spec));
  }
  return specs;
}

// Returns when a signal comes, or with the reason why not every subscription can go on.
absl::Status Forward(pgrt::Device& device, pgrt::EventStream& stream, Broker& broker) {
  const std::string prefix = absl::GetFlag(FLAGS_prefix);
  absl::Status ended;
  // Success acknowledges the batch. A failure has it delivered again, after a backoff.
  const auto on_batch = [&](const pgrt::Batch& batch) {
    const std::string name = batch.subscription();
    if (batch.kind() == pgrt::BatchKind::kError) {
      ended.Update(absl::AbortedError(absl::StrCat(name, ": ", batch.error().message())));
    } else if (batch.kind() == pgrt::BatchKind::kClosed) {
      ended.Update(absl::AbortedError(name + ": the subscription was deleted"));
    }
    absl::Status status = broker.Publish(ToMessages(batch, prefix, broker.max_message_bytes()));
    if (absl::IsUnavailable(status)) {
      Log(LogLevel::kWarning, absl::StrCat(name, ": ", status.message(), "; will retry"));
    } else {
      ended.Update(status);
    }
    return status;
  };
  while (ended.ok() && !example::stop_requested) {
    const absl::Status polled = stream.Poll(on_batch, std::chrono::milliseconds(100)).status();
    ended.Update(polled);
    example::ForwardLogs(device);
  }
  return ended;
}

absl::Status Run(const std::vector<std::string>& arguments) {
  const auto specs = ParseSpecs(arguments);
  if (!specs.ok()) return specs.status();
  const std::string prefix = absl::GetFlag(FLAGS_prefix);
  if (absl::Status status = CheckToken("--prefix", prefix); !status.ok()) return status;
  if (absl::GetFlag(FLAGS_timeout_ms) == 0) {
    return absl::InvalidArgumentError("--timeout_ms must be above 0");
  }
  std::string device_id = absl::GetFlag(FLAGS_device_id);
  // Replicas that had one id would fence each other.
  if (device_id.empty() && !std::ranges::all_of(*specs, &pgrt::SubscriptionSpec::shared))
    device_id = "nats";

  const auto broker = Broker::Connect({
      .url = absl::GetFlag(FLAGS_nats_url),
      .credentials = absl::GetFlag(FLAGS_credentials),
      .stream = absl::GetFlag(FLAGS_stream),
      .subjects = prefix + ".>",
      .duplicate_window = std::chrono::seconds(absl::GetFlag(FLAGS_duplicate_window_s)),
      .timeout = std::chrono::milliseconds(absl::GetFlag(FLAGS_timeout_ms)),
      .pipeline = absl::GetFlag(FLAGS_pipeline),
  });
  if (!broker.ok()) return broker.status();
  const auto device =
      pgrt::Device::Open({.dsn = absl::GetFlag(FLAGS_dsn),
                          .device_id = device_id,
                          .lease_timeout_ms = absl::GetFlag(FLAGS_lease_timeout_ms)});
  if (!device.ok()) return device.status();
  const auto stream = (*device)->OpenStream({.retry_max_ms = 5000});
  if (!stream.ok()) return stream.status();

  std::vector<pgrt::Subscription> subscriptions;
  for (const pgrt::SubscriptionSpec& spec : *specs) {
    auto subscription = (*stream)->Subscribe(spec);
    if (!subscription.ok()) {
      return {subscription.status().code(),
              absl::StrCat(spec.name, ": ", subscription.status().message())};
    }
    subscriptions.push_back(*std::move(subscription));
  }

  example::HandleSignals();
  Log(LogLevel::kInfo, "publishing to stream " + absl::GetFlag(FLAGS_stream));
  absl::Status status = Forward(**device, **stream, **broker);
  status.Update((*device)->Close());
  return status;
}

}  // namespace
}  // namespace bridge

int main(int argc, char** argv) {
  const std::vector<std::string> arguments = example::ParseFlags(bridge::kUsage, argc, argv);
  return example::ExitCode(bridge::Run(arguments));
}
