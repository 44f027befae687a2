#ifndef PGRT_DELIVER_PAYLOAD_H_
#define PGRT_DELIVER_PAYLOAD_H_

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "log/reader.h"
#include "match/hit.h"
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
};

using PayloadRef = std::shared_ptr<const Payload>;

// A payload without items.
PayloadRef MakeSignal(BatchKind kind, PositionRef position, GapReason reason = GapReason::kNone,
                      absl::Status error = {});

// Turns one filter's hits into batches: one, unless gaps divide it. For one thread at a time.
class PayloadBuilder {
 public:
  // `end` is the position after the events that were matched.
  PayloadBuilder(const ReadReply& reply, PositionRef end) : reply_(reply), end_(std::move(end)) {}

  // `hits` are in the page's order. Leaves out what `floor`, which may be null, has had. A shape
  // that is `doomed` gets no schema gap, as its error follows. The result lasts until the next
  // call.
  std::span<const PayloadRef> Build(const ShapeRef& shape, std::span<const Hit* const> hits,
                                    const PositionRef& floor, bool doomed);

 private:
  const ReadReply& reply_;
  const PositionRef end_;
  std::vector<PayloadRef> built_;
};

}  // namespace pgrt::internal

#endif  // PGRT_DELIVER_PAYLOAD_H_
