#include "webhooks/sender.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/process.h"

namespace webhooks {
namespace {

using example::Log;
using pgrt::LogLevel;

// The longest that a finished scan or a stop signal goes unnoticed.
constexpr std::chrono::milliseconds kLongestWait{100};
// Reading on without limit would starve the requests in flight.
constexpr int kBatchesPerStep = 1000;
constexpr int kHttpGone = 410;

}  // namespace

Sender::Sender(pgrt::Device& device, pgrt::EventStream& stream, const SenderOptions& options)
    : device_(device), stream_(stream), options_(options), http_(options.http) {}

absl::Status Sender::Step() {
  Scan();
  std::chrono::milliseconds wait = kLongestWait;
  if (!retries_.empty()) {
    wait = std::clamp(std::chrono::ceil<decltype(wait)>(retries_.begin()->first - Clock::now()),
                      wait.zero(), kLongestWait);
  }
  const auto responses = http_.Wait(stream_.fd(), wait);
  if (!responses.ok()) return responses.status();
  absl::Status status = ReadBatches();
  for (const Response& response : *responses) status.Update(OnResponse(response));
  status.Update(StartDueRetries());
  return status;
}

Endpoint* Sender::FindEndpoint(uint64_t tag) {
  const auto found = attachments_.find(tag);
  if (found == attachments_.end()) return nullptr;
  std::optional<Endpoint>& endpoint = found->second.endpoint;
  return endpoint ? &*endpoint : nullptr;
}

// Listing waits for the database, so it runs on a thread of its own.
void Sender::Scan() {
  if (!scan_.valid()) {
    if (Clock::now() < scan_started_ + options_.scan_interval) return;
    scan_started_ = Clock::now();
    scan_ = std::async(std::launch::async, [this] { return device_.ListPermanent(); });
  } else if (scan_.wait_for(Clock::duration::zero()) == std::future_status::ready) {
    const auto specs = scan_.get();
    if (specs.ok()) {
      Reconcile(*specs);
    } else {
      Log(LogLevel::kWarning, absl::StrCat("cannot list webhooks: ", specs.status().message()));
    }
  }
}

void Sender::Reconcile(const std::vector<pgrt::SubscriptionSpec>& specs) {
  std::set<std::string> listed;
  for (const pgrt::SubscriptionSpec& spec : specs) {
    // The device's own comes before a shared one of the same name.
    if (spec.type != kSubscriptionType || !listed.insert(spec.name).second) continue;
    Registration& registration = registrations_[spec.name];
    if (std::string json = spec.ToJson(); json != registration.spec_json) {
      registration.spec_json = std::move(json);
      registration.attach_after = {};
      if (registration.tag != 0) attachments_.at(registration.tag).endpoint.reset();
    }
    if (registration.tag == 0 && registration.attach_after < scan_started_) {
      Attach(spec, registration);
    }
  }
  for (const auto& [name, registration] : registrations_) {
    if (registration.tag != 0 && !listed.contains(name)) {
      attachments_.at(registration.tag).endpoint.reset();
    }
  }
  std::erase_if(registrations_, [&](const auto& entry) {
    return entry.second.tag == 0 && !listed.contains(entry.first);
  });
}

void Sender::Attach(const pgrt::SubscriptionSpec& spec, Registration& registration) {
  absl::StatusOr<Target> target = Target::FromJson(spec.additional_data);
  if (!target.ok()) {
    Log(LogLevel::kError, absl::StrCat(spec.name, ": ", target.status().message()));
    registration.attach_after = Clock::time_point::max();
    return;
  }
  // This fails only if the device is fenced, which the stream reports too.
  auto subscription = stream_.SubscribeAsync(spec, ++last_tag_);
  if (!subscription.ok()) return;
  registration.tag = last_tag_;
  Attachment& attachment = attachments_[last_tag_];
  attachment.name = spec.name;
  attachment.endpoint.emplace(stream_, *std::move(subscription), *std::move(target));
}

absl::Status Sender::ReadBatches() {
  for (int count = 0; count < kBatchesPerStep; ++count) {
    const auto next = stream_.Next(std::chrono::milliseconds::zero());
    if (!next.ok()) return next.status();
    const std::optional<pgrt::Batch>& batch = *next;
    if (!batch) break;
    const pgrt::BatchKind kind = batch->kind();
    if (kind == pgrt::BatchKind::kClosed || kind == pgrt::BatchKind::kError) {
      OnLastBatch(*batch);
    } else if (Endpoint* endpoint = FindEndpoint(batch->tag())) {
      if (kind == pgrt::BatchKind::kReady) Log(LogLevel::kInfo, batch->subscription() + ": ready");
      endpoint->Enqueue(*batch);
      if (absl::Status status = endpoint->SendNext(http_); !status.ok()) return status;
    }
  }
  return absl::OkStatus();
}

void Sender::OnLastBatch(const pgrt::Batch& batch) {
  const auto attachment = attachments_.extract(batch.tag());
  const std::string& name = attachment.mapped().name;
  Registration& registration = registrations_.at(name);
  registration.tag = 0;
  Clock::time_point attach_after = Clock::now();
  if (batch.kind() == pgrt::BatchKind::kError) {
    Log(LogLevel::kError, absl::StrCat(name, ": ", batch.error().message()));
    attach_after += 10 * options_.scan_interval;
  } else {
    Log(LogLevel::kInfo, name + ": detached");
  }
  registration.attach_after = std::max(registration.attach_after, attach_after);
}

absl::Status Sender::OnResponse(const Response& response) {
  Endpoint* endpoint = FindEndpoint(response.tag);
  if (endpoint == nullptr) return absl::OkStatus();
  if (response.ok()) {
    endpoint->Advance();
    return endpoint->SendNext(http_);
  }
  Attachment& attachment = attachments_.at(response.tag);
  if (response.status == kHttpGone) {
    Log(LogLevel::kError, attachment.name + ": HTTP 410; disabled until its row changes");
    registrations_.at(attachment.name).attach_after = Clock::time_point::max();
    attachment.endpoint.reset();
    return absl::OkStatus();
  }
  const std::chrono::milliseconds delay = endpoint->BackOff(options_.retry, response.retry_after);
  retries_.emplace(Clock::now() + delay, response.tag);
  Log(LogLevel::kWarning, absl::StrCat(attachment.name, ": ", response.summary, "; retrying in ",
                                       delay.count(), " ms"));
  return absl::OkStatus();
}

absl::Status Sender::StartDueRetries() {
  absl::Status status;
  while (!retries_.empty() && retries_.begin()->first <= Clock::now()) {
    if (Endpoint* endpoint = FindEndpoint(retries_.extract(retries_.begin()).mapped())) {
      endpoint->Retry();
      status.Update(endpoint->SendNext(http_));
    }
  }
  return status;
}

}  // namespace webhooks
