#ifndef PGRT_SUBSCRIPTION_H_
#define PGRT_SUBSCRIPTION_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "pgrt/export.h"
#include "pgrt/monitoring.h"

namespace pgrt {
namespace internal {
class Member;
}

// Where a subscription's condition is evaluated. The result is the same either way.
enum class MatchMode : uint8_t {
  kIndexed = 1,          // In process, only for changes that have its indexed values.
  kScanned = 2,          // In process, for every change of the table.
  kIndexedPostgres = 3,  // In Postgres, only for changes that have its indexed values.
  kPostgres = 4,         // In Postgres, for every change of the table.
};

// "indexed", "scanned", "indexed_postgres" or "postgres". The text is static and NUL-terminated.
PGRT_EXPORT std::string_view MatchModeName(MatchMode mode);

// A move-only handle on a subscription. Thread-safe, and may outlive its stream and device.
// No call waits for the database. Destroying the handle ends a temporary subscription and only
// detaches a permanent one; either way its last batch is `closed`.
class PGRT_EXPORT Subscription {
 public:
  // An empty handle, like one that was moved from. Its calls fail.
  Subscription() = default;
  Subscription(Subscription&& other) noexcept = default;
  Subscription& operator=(Subscription&& other) noexcept;
  ~Subscription();

  // As `Batch::subscription`.
  std::string id() const;
  uint64_t tag() const;

  // Stops delivery after the batches already queued. The log keeps what follows.
  absl::Status Pause();
  absl::Status Resume();
  // Ends the subscription, drops its queued batches and, if it is permanent, deletes it.
  // Does nothing if it has ended.
  absl::Status Cancel();

  // Asks for a `mark` that follows all that committed before this call, even if nothing matched.
  // Returns the request's number, which grows with each call. The answer is the first batch whose
  // `request()` is at least that. Fails for a shared subscription, and for one that has ended.
  absl::StatusOr<uint64_t> Mark();

  // Changes a live query's `limit`. Only the difference is sent.
  absl::Status SetLimit(int64_t limit);

  // The tables that a live query reads. Empty for a feed, and until the spec has been accepted.
  std::vector<Dependency> dependencies() const;
  // The position after everything acknowledged. It advances even while nothing matches.
  // Fails before the subscription is ready, and until `ready` is acknowledged after initial rows.
  absl::StatusOr<std::string> position() const;
  // Fails until the spec has been accepted.
  absl::StatusOr<MatchMode> match_mode() const;
  // Whether it is keeping up and, if not, why. An empty handle's state is "ended".
  SubscriptionStatistics statistics() const;

 private:
  friend class EventStream;
  explicit Subscription(std::shared_ptr<internal::Member> member) : member_(std::move(member)) {}

  std::shared_ptr<internal::Member> member_;
};

}  // namespace pgrt

#endif  // PGRT_SUBSCRIPTION_H_
