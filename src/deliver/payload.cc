#include "deliver/payload.h"

#include <algorithm>
#include <optional>

namespace pgrt::internal {
namespace {

GapReason GapOf(const Hit& hit, const Event& event, const Table& table) {
  if (table.names_reused_at && table.names_reused_at->Sees(event.xid)) return GapReason::kSchema;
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

std::span<const PayloadRef> PayloadBuilder::Build(const ShapeRef& shape,
                                                  std::span<const Hit* const> hits,
                                                  const PositionRef& floor, bool doomed) {
  built_.clear();
  std::shared_ptr<Payload> open;
  for (const Hit* hit : hits) {
    const Event& event = reply_.page->events[hit->event];
    if (floor && floor->Has(event.xid, event.id)) continue;
    const GapReason gap = GapOf(*hit, event, *shape->table);
    const std::optional<Op> op = gap == GapReason::kNone ? OpOf(*hit, event, *shape) : std::nullopt;
    if (gap == GapReason::kNone ? !op : doomed && gap == GapReason::kSchema) continue;

    if (open && open->reason != gap) {
      open->position = Union(Share(reply_.After(event.id - 1)), floor);
      built_.push_back(std::exchange(open, nullptr));
    }
    if (!open) {
      open = std::make_shared<Payload>();
      open->kind = op ? BatchKind::kEvents : BatchKind::kGap;
      open->reason = gap;
      if (op) {
        open->page = reply_.page;
        open->shape = shape;
        open->items.reserve(hits.size());
      }
    }
    if (op) open->items.push_back({hit->event, *op});
  }
  if (open) {
    open->position = Union(end_, floor);
    built_.push_back(std::move(open));
  }
  return built_;
}

}  // namespace pgrt::internal
