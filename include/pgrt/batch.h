#ifndef PGRT_BATCH_H_
#define PGRT_BATCH_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "pgrt/export.h"
#include "pgrt/spec.h"

namespace pgrt {
namespace internal {
class Member;
struct Payload;
class Stream;
}  // namespace internal

// Later releases may add kinds and reasons. Ignore those that you do not know.
enum class BatchKind : uint8_t {
  kReady = 1,   // Sent once: after any initial rows, before any change.
  kEvents = 2,  // Has items.
  kGap = 3,     // The consumer's copy may be wrong, so refetch. Delivery goes on.
  kClosed = 4,  // The last batch of a subscription that was cancelled, dropped or shut down.
  kError = 5,   // The last batch of one that failed or was refused.
  kReset = 6,   // Only to a live query: forget your rows. They follow again, as initial rows.
  kMark = 7,    // No transaction is partly delivered at its position. See `marks` and `Mark`.
};

enum class GapReason : uint8_t {
  kNone = 0,
  kExpired = 1,     // The position is older than the log.
  kRewound = 2,     // A crash, promotion or restore may have taken back commits.
  kSchema = 3,      // The table, its capture settings or the role's access changed.
  kUnreadable = 4,  // Postgres could not parse a row image that had to be judged.
};

// The names used in JSON. The text is static and NUL-terminated.
PGRT_EXPORT std::string_view BatchKindName(BatchKind kind);
PGRT_EXPORT std::string_view GapReasonName(GapReason reason);

// Whether a position has all of a transaction. `txid` is what `pg_current_xact_id()` gave its
// writer. Fails for a garbled position, and for a `txid` of zero.
PGRT_EXPORT absl::StatusOr<bool> PositionIncludes(std::string_view position, uint64_t txid);

// One change, or one initial row. Borrows from its batch. Rows are JSON objects whose values are
// Postgres's `to_json` text; a part that the op does not carry is the empty string.
class PGRT_EXPORT Item {
 public:
  Op op() const;
  // Opaque and never reused, so safe to deduplicate on.
  std::string id() const;
  // As in SQL, with its schema.
  std::string_view table() const;
  // In a live query with `order_by`, of a row that arrives or changes: its place, from 0, once this
  // item is applied.
  std::optional<size_t> index() const;
  // The writer's transaction. Zero for an initial row, and in a live query.
  uint64_t txid() const;
  // When the row was written or loaded, in microseconds since 1970 UTC.
  int64_t time_micros() const;

  // The primary key; of an `update`, the key before the change. "null" if there is none.
  std::string key() const;
  std::string row() const;
  std::string old() const;
  // The columns that an `update` changed.
  std::string patch() const;
  // With the spec's `context`: the writer's settings, as a JSON object. Empty for an initial row.
  std::string context() const;

  // The JSON text of one column of `row`, or of `old`, without copying. Lives as long as the batch.
  std::optional<std::string_view> value(std::string_view column) const;
  std::optional<std::string_view> old_value(std::string_view column) const;

  std::string ToJson() const;

 private:
  friend class Batch;
  Item(const internal::Payload* payload, size_t index) : payload_(payload), index_(index) {}

  const internal::Payload* payload_;
  size_t index_;
};

// One subscription's share of one page of the log. Immutable and cheap to copy, so threads may
// share it. It may outlive its stream and its device.
class PGRT_EXPORT Batch {
 public:
  class Iterator {
   public:
    using value_type = Item;
    using difference_type = std::ptrdiff_t;

    Iterator() = default;
    Item operator*() const { return (*batch_)[index_]; }
    Iterator& operator++() {
      ++index_;
      return *this;
    }
    Iterator operator++(int) { return {batch_, index_++}; }
    bool operator==(const Iterator&) const = default;

   private:
    friend class Batch;
    Iterator(const Batch* batch, size_t index) : batch_(batch), index_(index) {}

    const Batch* batch_ = nullptr;
    size_t index_ = 0;
  };

  BatchKind kind() const;
  // The value given on subscribing.
  uint64_t tag() const;
  // The subscription's id: its name if it is permanent.
  std::string subscription() const;
  // Resuming from here delivers what follows this batch. Empty for initial rows, `closed` and
  // `error`.
  std::string position() const;
  GapReason reason() const;
  // Why the subscription ended. OK unless the kind is `kError`.
  absl::Status error() const;
  // Of `ready`: a limit on what this subscription can promise. Usually empty. Lives as long as the
  // batch.
  std::string_view warning() const;
  // Of a `mark` that `Subscription::Mark` asked for: the latest request that it answers, along with
  // the subscription's earlier ones. Otherwise zero.
  uint64_t request() const;

  size_t size() const;
  // Requires `index < size()`.
  Item operator[](size_t index) const { return {payload_.get(), index}; }
  Iterator begin() const { return {this, 0}; }
  Iterator end() const { return {this, size()}; }

  // One line, without a line break at its end.
  std::string ToJson() const;

 private:
  friend class internal::Stream;
  Batch(std::shared_ptr<internal::Member> member, std::shared_ptr<const internal::Payload> payload,
        uint64_t sequence)
      : member_(std::move(member)), payload_(std::move(payload)), sequence_(sequence) {}

  std::shared_ptr<internal::Member> member_;
  std::shared_ptr<const internal::Payload> payload_;
  uint64_t sequence_;
};

}  // namespace pgrt

#endif  // PGRT_BATCH_H_
