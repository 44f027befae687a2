#include "schedule/checkpoints.h"

#include "deliver/stream.h"

namespace pgrt::internal {

void Checkpoints::Add(Member& member, std::string row_id) {
  if (member.name) permanent_[&member] = {std::move(row_id)};
}

void Checkpoints::Remove(Member& member, bool cancelled) {
  if (!member.name) {
    if (!closing_) store_.RemoveRow(member.id());
    return;
  }
  const std::string row_id = std::move(permanent_.extract(&member).mapped().row_id);
  if (cancelled) {
    store_.RemoveRow(row_id);
  } else if (const PositionRef position = member.stream->PositionOf(member);
             position && !member.shared()) {
    store_.Put(nullptr, {{row_id, position}});
  }
  store_.Detach(member);
}

void Checkpoints::Save(const PositionRef& device, absl::FunctionRef<bool(const Member&)> is_live) {
  Store::Positions moved;
  for (auto& entry : permanent_) {
    const Member& member = *entry.first;
    // The lease keeper stores its positions.
    if (member.shared()) continue;
    PositionRef position = member.stream->PositionOf(member);
    if (!position || position->epoch != device->epoch) continue;
    // Those that are caught up share the device's position, and so cost no writes.
    if (is_live(member) && *position == *device) position = nullptr;
    if (std::exchange(entry.second.stored, position) == position) continue;
    moved[entry.second.row_id] = std::move(position);
  }
  store_.Put(device, std::move(moved));
}

void Checkpoints::BeginEpoch(const PositionRef& device) {
  for (auto& entry : permanent_) entry.second.stored.reset();
  store_.Put(device, {});
}

}  // namespace pgrt::internal
