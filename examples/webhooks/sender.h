#ifndef PGRT_EXAMPLES_WEBHOOKS_SENDER_H_
#define PGRT_EXAMPLES_WEBHOOKS_SENDER_H_

#include <chrono>
#include <cstdint>
#include <future>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "pgrt/device.h"
#include "webhooks/endpoint.h"
#include "webhooks/http_client.h"

namespace webhooks {

// The `type` of the permanent subscriptions that are served.
inline constexpr char kSubscriptionType[] = "webhook";

struct SenderOptions {
  HttpOptions http;
  RetryOptions retry;
  // How often to look for subscriptions that were created or changed.
  std::chrono::milliseconds scan_interval{1000};
};

// Serves a device's webhook subscriptions and the shared ones, from one loop that never waits for
// any one endpoint or for the database. For one thread.
class Sender {
 public:
  Sender(pgrt::Device& device, pgrt::EventStream& stream, const SenderOptions& options);

  // Waits briefly for work, and does it. Fails if the device is fenced.
  absl::Status Step();

 private:
  using Clock = std::chrono::steady_clock;

  // A stored subscription, whether or not it is attached.
  struct Registration {
    std::string spec_json = {};
    // Zero once the last batch has come, and the name is free to be attached again.
    uint64_t tag = 0;
    // Subscribing would recreate one that was deleted, so only a scan begun after this may attach.
    Clock::time_point attach_after = {};
  };

  struct Attachment {
    std::string name;
    // Empty between detaching and the last batch.
    std::optional<Endpoint> endpoint = {};
  };

  Endpoint* FindEndpoint(uint64_t tag);
  void Scan();
  void Reconcile(const std::vector<pgrt::SubscriptionSpec>& specs);
  void Attach(const pgrt::SubscriptionSpec& spec, Registration& registration);
  absl::Status ReadBatches();
  void OnLastBatch(const pgrt::Batch& batch);
  absl::Status OnResponse(const Response& response);
  absl::Status StartDueRetries();

  pgrt::Device& device_;
  pgrt::EventStream& stream_;
  SenderOptions options_;
  HttpClient http_;

  std::map<std::string, Registration> registrations_;
  // By tag. Tags are never reused, so a late response or retry finds nothing.
  std::map<uint64_t, Attachment> attachments_;
  uint64_t last_tag_ = 0;
  std::multimap<Clock::time_point, uint64_t> retries_;

  std::future<absl::StatusOr<std::vector<pgrt::SubscriptionSpec>>> scan_;
  Clock::time_point scan_started_;
};

}  // namespace webhooks

#endif  // PGRT_EXAMPLES_WEBHOOKS_SENDER_H_
