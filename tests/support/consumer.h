#ifndef PGRT_TESTS_SUPPORT_CONSUMER_H_
#define PGRT_TESTS_SUPPORT_CONSUMER_H_

#include <concepts>
#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "pgrt/device.h"
#include "support/connection.h"
#include "support/replica.h"

namespace pgrt::test {

// From JSON that must be valid.
SubscriptionSpec Spec(const std::string& json);

// Fails unless one comes.
Batch NextBatch(EventStream& stream);

// One subscription and all that it has received.
struct Feed {
  void Receive(const Batch& batch);

  size_t Count(BatchKind kind) const;
  bool ended() const;
  // OK unless it ended in `error`.
  absl::Status error() const;
  // "ready", "events", "gap expired" and so on, with each run of `events` as one.
  Strings Kinds() const;

  Subscription subscription;
  // If set, decides on each batch. One that it rejects is not received.
  std::function<bool(const Batch&)> accept;

  std::vector<Batch> batches;
  std::vector<Change> changes;
  Replica replica;
  // One line for each item (`insert {"id":1}`: its op and row), each gap ("gap schema") and the end
  // ("closed", "error not_found") that `Consumer::Take` has not returned yet.
  Strings untaken;
};

// A stream and its subscriptions. It polls on the caller's thread, and only inside these calls.
// It fails the test if a subscription gets `ready` twice, or anything after its last batch.
class Consumer {
 public:
  explicit Consumer(Device& device, const StreamOptions& options = {});

  EventStream& stream() { return *stream_; }

  // The spec must be accepted. The feed lives as long as the consumer.
  Feed& Subscribe(const SubscriptionSpec& spec);
  // A template, so that a braced spec is not ambiguous.
  Feed& Subscribe(const std::convertible_to<std::string> auto& json) {
    return Subscribe(Spec(json));
  }
  Feed& SubscribeAsync(const SubscriptionSpec& spec);
  // Why the JSON or the spec was refused. OK if it was accepted.
  absl::Status Refusal(const SubscriptionSpec& spec);
  absl::Status Refusal(const std::convertible_to<std::string> auto& json) {
    const absl::StatusOr<SubscriptionSpec> spec = SubscriptionSpec::FromJson(json);
    return spec.ok() ? Refusal(*spec) : spec.status();
  }

  // Handles what is queued, or arrives within `timeout`.
  void Poll(std::chrono::milliseconds timeout = 0ms);
  void PollUntil(const std::string& what, const std::function<bool()>& done);
  // Until the feed has `count` changes in all, or batches of that kind. Fails if it ends first.
  void WaitForChanges(const Feed& feed, size_t count);
  void WaitFor(const Feed& feed, BatchKind kind, size_t count = 1);
  absl::Status WaitForError(const Feed& feed);

  // Returns once every feed that is ready has all that committed before the call, so a test can
  // show that something was not delivered. It does not wait for those that are paused or reject.
  void Settle();
  // Waits until the feed has `at_least` new lines, settles, and returns all its new lines.
  Strings Take(Feed& feed, size_t at_least = 0);
  // Waits until the feed's replica equals `truth` (see `Connection::JsonRows`), settles, and
  // returns what is wrong, a gap or an end included: CHECK(consumer.Compare(…) == Strings{}).
  Strings Compare(const Feed& feed, const Strings& truth);

 private:
  Feed& Keep(Subscription subscription);

  Device& device_;
  std::unique_ptr<EventStream> stream_;
  // By tag.
  std::deque<Feed> feeds_;
};

}  // namespace pgrt::test

#endif  // PGRT_TESTS_SUPPORT_CONSUMER_H_
