#include "deliver/payload.h"

#include <algorithm>
#include <optional>

namespace pgrt::internal {
namespace {

GapReason GapOf(const Hit& hit, const Event& event, const Access& access) {
  if (!access.Governs(event.xid)) return GapReason::kSchema;
  const Verdict worst = std::max(hit.before, hit.after);
  if (worst == Verdict::kUnreadable) return GapReason::kUnreadable;
  return worst == Verdict::kLacking ? GapReason::kSchema : GapReason::kNone;
}

std::optional<Op> OpOf(const Hit& hit, const Event& event, const Shape& shape) {
  if (hit.settled_no()) return std::nullopt;
  if (event.type != Event::Type::kUpdate) return event.op();
  if (hit.before != hit.after) return hit.after == Verdict::kYes ? Op::kEnter : Op::kLeave;
  const auto changed = [&](const std::string& column) { return event.Changed(column); };
  if (!shape.fields.empty() && std::none_of(shape.fields.begin(), shape.fields.end(), changed)) {
    return std::nullopt;
  }
  return Op::kUpdate;
}

}  // namespace

PayloadRef MakeSignal(BatchKind kind, PositionRef position, GapReason reason, absl::Status error) {
  auto signal = std::make_shared<Payload>();
  signal->kind = kind;
  signal->position = std::move(position);
  signal->reason = reason;
  signal->error = std::move(error);
  return signal;
}

PayloadRef MakeReady(PositionRef start, const Access& access) {
  auto ready = std::make_shared<Payload>();
  ready->kind = BatchKind::kReady;
  ready->position = std::move(start);
  if (access.policy && !access.policy->warning.empty()) {
    ready->warning = std::make_unique<const std::string>(access.policy->warning);
  }
  return ready;
}

PayloadRef MakeInitial(PageRef page, ShapeRef shape) {
  auto initial = std::make_shared<Payload>();
  for (uint32_t row = 0; row < page->events.size(); ++row) {
    initial->items.push_back({row, Op::kInitial});
  }
  initial->page = std::move(page);
  initial->shape = std::move(shape);
  initial->changed_at = WallMicros();
  return initial;
}

std::span<const PayloadRef> PayloadBuilder::Build(const ShapeRef& shape, const Access& access,
                                                  std::span<const Hit* const> hits,
                                                  const PositionRef& skip_through, bool ending) {
  built_.clear();
  std::shared_ptr<Payload> open;
  for (const Hit* hit : hits) {
    const Event& event = stretch_.page->events[hit->event];
    if (skip_through && skip_through->Has(event.xid, event.id)) continue;
    const GapReason gap = GapOf(*hit, event, access);
    const std::optional<Op> op = gap == GapReason::kNone ? OpOf(*hit, event, *shape) : std::nullopt;
    if (gap == GapReason::kNone ? !op : ending && gap == GapReason::kSchema) continue;

    if (open && open->reason != gap) {
      open->position = Union(Share(stretch_.After(event.id - 1)), skip_through);
      built_.push_back(std::exchange(open, nullptr));
    }
    if (!open) {
      open = std::make_shared<Payload>();
      open->kind = op ? BatchKind::kEvents : BatchKind::kGap;
      open->reason = gap;
      // The server's clock may be ahead of ours.
      open->changed_at = std::min(event.time_micros, now_);
      if (op) {
        open->page = stretch_.page;
        open->shape = shape;
        open->items.reserve(hits.size());
      }
    }
    if (op) open->items.push_back({hit->event, *op});
  }
  if (open) {
    open->position = Union(end_, skip_through);
    built_.push_back(std::move(open));
  }
  return built_;
}

}  // namespace pgrt::internal
