#include "webhooks/endpoint.h"

#include <algorithm>
#include <random>
#include <utility>

#include "webhooks/message.h"

namespace webhooks {
namespace {

// Beyond this, changes wait in the database's log rather than in memory.
constexpr size_t kPauseAtBytes = 256 << 10;
constexpr std::chrono::seconds kLongestRetryAfter = std::chrono::hours(1);

// Spreads out the retries of endpoints that failed together.
std::chrono::milliseconds WithJitter(std::chrono::milliseconds delay) {
  static std::minstd_rand random(std::random_device{}());
  return delay + std::chrono::milliseconds(
                     std::uniform_int_distribution<int64_t>(0, delay.count() / 4)(random));
}

}  // namespace

Endpoint::Endpoint(pgrt::EventStream& stream, pgrt::Subscription subscription, Target target)
    : stream_(stream), subscription_(std::move(subscription)), target_(std::move(target)) {}

// Pausing, resuming and acknowledging fail only once the subscription has ended, and its last
// batch reports that.
void Endpoint::Enqueue(const pgrt::Batch& batch) {
  batches_.push_back({batch, batch.ToJson().size()});
  waiting_bytes_ += batches_.back().bytes;
  if (!paused_ && waiting_bytes_ > kPauseAtBytes) paused_ = subscription_.Pause().ok();
}

absl::Status Endpoint::SendNext(HttpClient& http) {
  if (busy_) return absl::OkStatus();
  // Batches that a handover has given up are for another replica to send, or will come again.
  const int64_t owed = subscription_.statistics().unacknowledged_batches;
  while (std::ssize(batches_) > owed) DropFirstBatch();
  while (!batches_.empty() && next_ == CountMessages(batches_.front().batch)) {
    stream_.Ack(batches_.front().batch).IgnoreError();
    DropFirstBatch();
  }
  if (batches_.empty()) {
    if (std::exchange(paused_, false)) subscription_.Resume().IgnoreError();
    return absl::OkStatus();
  }
  Message message = MakeMessage(batches_.front().batch, next_);
  const auto headers = SignedHeaders(message, target_.signing_keys);
  if (!headers.ok()) return headers.status();
  busy_ = true;
  return http.Post(subscription_.tag(), target_.url, *headers, std::move(message.body));
}

void Endpoint::DropFirstBatch() {
  waiting_bytes_ -= batches_.front().bytes;
  batches_.pop_front();
  next_ = 0;
}

void Endpoint::Advance() {
  ++next_;
  busy_ = false;
  backoff_ = {};
}

std::chrono::milliseconds Endpoint::BackOff(const RetryOptions& options,
                                            std::chrono::seconds retry_after) {
  backoff_ = std::clamp(backoff_ * 2, options.min, options.max);
  return std::max<std::chrono::milliseconds>(
      WithJitter(backoff_), std::clamp(retry_after, std::chrono::seconds(0), kLongestRetryAfter));
}

}  // namespace webhooks
