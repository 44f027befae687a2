#ifndef PGRT_EXAMPLES_WEBHOOKS_ENDPOINT_H_
#define PGRT_EXAMPLES_WEBHOOKS_ENDPOINT_H_

#include <chrono>
#include <cstddef>
#include <deque>

#include "absl/status/status.h"
#include "pgrt/event_stream.h"
#include "webhooks/http_client.h"
#include "webhooks/target.h"

namespace webhooks {

// The wait after a failure doubles between these bounds.
struct RetryOptions {
  std::chrono::milliseconds min{1000};
  std::chrono::milliseconds max{300000};
};

// Sends one subscription's messages, one at a time and in order. A batch is acknowledged once all
// its messages were accepted, so the database always knows what is still owed. For one thread.
// Destroying it detaches the subscription.
class Endpoint {
 public:
  Endpoint(pgrt::EventStream& stream, pgrt::Subscription subscription, Target target);

  void Enqueue(const pgrt::Batch& batch);

  // Posts the next message, under the subscription's tag, unless there is none or one is under way.
  absl::Status SendNext(HttpClient& http);
  // The posted message was accepted.
  void Advance();
  // It was not. Returns how long to wait before calling `Retry`.
  std::chrono::milliseconds BackOff(const RetryOptions& options, std::chrono::seconds retry_after);
  void Retry() { busy_ = false; }

 private:
  struct Waiting {
    pgrt::Batch batch;
    size_t bytes;
  };

  void DropFirstBatch();

  pgrt::EventStream& stream_;
  pgrt::Subscription subscription_;
  Target target_;
  std::deque<Waiting> batches_;
  // The first batch's next message.
  size_t next_ = 0;
  size_t waiting_bytes_ = 0;
  // A message is in flight or waits for its retry.
  bool busy_ = false;
  bool paused_ = false;
  std::chrono::milliseconds backoff_{0};
};

}  // namespace webhooks

#endif  // PGRT_EXAMPLES_WEBHOOKS_ENDPOINT_H_
