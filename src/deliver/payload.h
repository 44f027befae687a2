#ifndef PGRT_DELIVER_PAYLOAD_H_
#define PGRT_DELIVER_PAYLOAD_H_

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "access/access.h"
#include "filter/hit.h"
#include "log/stretch.h"
#include "pgrt/batch.h"

namespace pgrt::internal {

// All of a batch but whom it is for, so that equal subscriptions share one. Immutable.
struct Payload {
  struct Item {
    // Its index in the page.
    uint32_t event;
    Op op;
  };

  BatchKind kind = BatchKind::kEvents;
  GapReason reason = GapReason::kNone;
  absl::Status error = {};
  PositionRef position = {};
  PageRef page = {};
  ShapeRef shape = {};
  absl::InlinedVector<Item, 2> items = {};
  // Of an ordered live query: each item's `index`.
  std::unique_ptr<const std::vector<uint32_t>> places = {};
  // Of `ready`, if it has one.
  std::unique_ptr<const std::string> warning = {};
  // When its first change was written, in microseconds since 1970. Zero if it stands for none.
  int64_t changed_at = 0;
  // Of a `mark` that was asked for: the latest request that it answers.
  uint64_t request = 0;
};

using PayloadRef = std::shared_ptr<const Payload>;

// A payload without items.
PayloadRef MakeSignal(BatchKind kind, PositionRef position, GapReason reason = GapReason::kNone,
                      absl::Status error = {});

PayloadRef MakeReady(PositionRef start, const Access& access);

// All of a page's events, as initial rows.
PayloadRef MakeInitial(PageRef page, ShapeRef shape);

// Turns one filter's hits into batches: one, unless gaps divide it. For one thread at a time.
class PayloadBuilder {
 public:
  // `end` is the position after the events that were matched.
  PayloadBuilder(const Stretch& stretch, PositionRef end)
      : stretch_(stretch), end_(std::move(end)) {}

  // `hits` are settled and in the page's order. Leaves out what `skip_through`, which may be null,
  // has had. A subscription that is `ending` gets no schema gap, as its error follows. The result
  // lasts until the next call.
  std::span<const PayloadRef> Build(const ShapeRef& shape, const Access& access,
                                    std::span<const Hit* const> hits,
                                    const PositionRef& skip_through, bool ending);

 private:
  const Stretch& stretch_;
  const PositionRef end_;
  const int64_t now_ = WallMicros();
  std::vector<PayloadRef> built_;
};

}  // namespace pgrt::internal

#endif  // PGRT_DELIVER_PAYLOAD_H_
