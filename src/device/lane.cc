#include "device/lane.h"

#include <algorithm>

#include "deliver/stream.h"

namespace pgrt::internal {

Lane::~Lane() {
  for (Subscriber* member : Members()) {
    member->stream->Rest(*member);
    member->group = nullptr;
  }
}

void Lane::MoveTo(PositionRef position, int64_t upper_id) {
  position_ = std::move(position);
  upper_id_ = upper_id;
  cursor_.Set(position_);
}

void Lane::Add(Subscriber& subscriber) {
  auto found = groups_.find(&subscriber.filter);
  if (found == groups_.end()) {
    auto group = std::make_unique<Group>();
    group->filter = &subscriber.filter;
    group->lane = this;
    filters_.Add(*group);
    found = groups_.insert(std::move(group)).first;
    const Shape& shape = *subscriber.filter.shape;
    if (shapes[&shape].groups++ == 0) reviewed_at.erase(shape.table->id);
  }
  Group& group = **found;
  subscriber.group = &group;
  subscriber.place_in_group = static_cast<uint32_t>(group.members.size());
  group.members.push_back(&subscriber);
  ++size_;
  ++members_by_stream_[subscriber.stream.get()];
  may_have_members_ahead = true;
  subscriber.stream->Follow(subscriber, cursor_);
}

void Lane::Remove(Subscriber& subscriber) {
  subscriber.stream->Rest(subscriber);
  --size_;
  if (--members_by_stream_[subscriber.stream.get()] == 0) {
    members_by_stream_.erase(subscriber.stream.get());
  }
  Group& group = *std::exchange(subscriber.group, nullptr);
  group.members.back()->place_in_group = subscriber.place_in_group;
  group.members[subscriber.place_in_group] = group.members.back();
  group.members.pop_back();
  if (!group.members.empty()) {
    group.filter = &group.members.front()->filter;
    return;
  }
  filters_.Remove(group);
  groups_.erase(groups_.find(&subscriber.filter));
  const Shape* shape = subscriber.filter.shape.get();
  if (--shapes[shape].groups == 0) shapes.erase(shape);
}

std::vector<Subscriber*> Lane::Members(const Shape* shape) const {
  std::vector<Subscriber*> members;
  for (const auto& group : groups_) {
    if (shape != nullptr && group->filter->shape.get() != shape) continue;
    members.insert(members.end(), group->members.begin(), group->members.end());
  }
  return members;
}

bool Lane::Blocked() const {
  return size_ > 0 && std::all_of(members_by_stream_.begin(), members_by_stream_.end(),
                                  [](const auto& entry) { return entry.first->full(); });
}

}  // namespace pgrt::internal
