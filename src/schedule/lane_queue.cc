#include "schedule/lane_queue.h"

#include <algorithm>

#include "absl/hash/hash.h"

namespace pgrt::internal {

LaneQueue::LaneQueue(const Cursor& live, PositionRef start)
    : cursor_(&live), fed_to_(std::move(start)) {
  cursor_.SetPosition(fed_to_);
}

void LaneQueue::Attach() {
  fed_to_ = nullptr;
  if (empty()) cursor_.SetPosition(nullptr);
}

void LaneQueue::Detach(const PositionRef& live) {
  fed_to_ = live;
  if (empty()) cursor_.SetPosition(live);
}

void LaneQueue::Feed(StretchRef stretch, Clock::time_point complete_at) {
  if (!attached()) fed_to_ = stretch->to;
  const Page& page = *stretch->page;
  if (empty()) cursor_.SetPosition(page.events.empty() ? fed_to_ : stretch->from);
  if (page.events.empty()) return;
  const bool has_gap = std::any_of(page.events.begin(), page.events.end(), [](const Event& event) {
    return event.type == Event::Type::kGap;
  });
  queued_bytes_ += page.bytes();
  queued_.push_back({std::move(stretch), complete_at, NoteLayouts(page) || has_gap});
}

bool LaneQueue::NoteLayouts(const Page& page) {
  bool changed = false;
  for (const auto& layout : page.layouts) {
    size_t hash = 0;
    for (const Layout::Field& field : layout->fields) hash = absl::HashOf(hash, field.name);
    changed = std::exchange(layout_, hash) != hash || changed;
  }
  return changed;
}

std::shared_ptr<const Slice> LaneQueue::Hold(uint32_t end, size_t hits) {
  const Stretch& stretch = *front();
  const std::vector<Event>& events = stretch.page->events;
  const PositionRef to =
      end == events.size() ? stretch.to : Share(stretch.After(events[end - 1].id));
  // A hit waits in a backlog's item and in one of its lines, and may have the item to itself.
  constexpr size_t kBytesPerHit = 4 * sizeof(Hit);
  const size_t bytes = sizeof(Held) + hits * kBytesPerHit +
                       stretch.page->bytes() * (end - next_event_) / events.size();
  held_bytes_ += bytes;
  const auto held =
      held_.insert(held_.end(), {{front(), position(), to}, queued_.front().complete_at, bytes});
  return {&held->slice, [this, held](const Slice*) {
            held_bytes_ -= held->bytes;
            held_.erase(held);
          }};
}

void LaneQueue::Pass(const Slice& slice, uint32_t end) {
  const Page& page = *front()->page;
  if (end < page.events.size()) {
    next_event_ = end;
    return cursor_.SetPosition(slice.to);
  }
  next_event_ = 0;
  queued_bytes_ -= page.bytes();
  queued_.pop_front();
  cursor_.SetPosition(empty() ? fed_to_ : front()->from);
}

Clock::time_point LaneQueue::complete_at() const {
  if (!held_.empty()) return held_.front().complete_at;
  return empty() ? kNever : queued_.front().complete_at;
}

}  // namespace pgrt::internal
