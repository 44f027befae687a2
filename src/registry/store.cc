#include "registry/store.h"

#include <algorithm>
#include <span>

#include "base/json.h"
#include "deliver/stream.h"

namespace pgrt::internal {

absl::Status Store::Attach(const MemberRef& member) {
  const std::string& name = *member->name;
  const Lock lock(mutex_);
  const MemberRef& holder =
      attached_.try_emplace(name, Attachment{member, {}}).first->second.member;
  if (holder == member) return absl::OkStatus();
  if (holder->stream->WishesOf(*holder).ended) {
    return absl::UnavailableError(Cat("subscription ", JsonString(name), " is still detaching"));
  }
  return absl::AlreadyExistsError(
      Cat("subscription ", JsonString(name), " is attached already; drop its handle first"));
}

void Store::Confirm(const Member& member, std::string row_id) {
  const Lock lock(mutex_);
  attached_.at(*member.name).row_id = std::move(row_id);
  ++attachments_;
}

void Store::Detach(const Member& member) {
  const Lock lock(mutex_);
  const auto found = attached_.find(*member.name);
  if (found != attached_.end() && found->second.member.get() == &member) {
    attached_.erase(found);
    ++attachments_;
  }
}

std::vector<std::pair<MemberRef, std::string>> Store::Attached() const {
  std::vector<std::pair<MemberRef, std::string>> confirmed;
  const Lock lock(mutex_);
  for (const auto& entry : attached_) {
    const Attachment& attachment = entry.second;
    if (!attachment.row_id.empty()) confirmed.emplace_back(attachment.member, attachment.row_id);
  }
  return confirmed;
}

void Store::Put(const PositionRef& device, Positions subscriptions) {
  const bool urgent = !subscriptions.empty();
  {
    const Lock lock(mutex_);
    if (device && device_ && device->epoch != device_->epoch) positions_.clear();
    if (device) device_ = device;
    for (auto& entry : subscriptions) {
      if (!entry.second || entry.second->epoch == device_->epoch) {
        positions_[entry.first] = std::move(entry.second);
      }
    }
  }
  if (urgent) wake.Wake();
}

void Store::RemoveRow(std::string row_id) {
  {
    const Lock lock(mutex_);
    removals_.push_back(std::move(row_id));
    if (removals_.size() > 1) return;
  }
  wake.Wake();
}

absl::Status Store::Flush(Connection& connection) {
  const Lock flushing(flush_mutex_);
  PositionRef device;
  Positions positions;
  std::vector<std::string> removals;
  {
    const Lock lock(mutex_);
    device = device_;
    positions.swap(positions_);
    removals.swap(removals_);
  }

  std::vector<Transaction> writes;
  const bool storing = device != stored_device_ || !positions.empty();
  if (storing) writes.push_back(Transaction::Write({StorePositions(*device, positions)}));
  constexpr size_t kRemovalsAtOnce = 20000;
  for (size_t first = 0; first < removals.size(); first += kRemovalsAtOnce) {
    const auto ids =
        std::span(removals).subspan(first, std::min(kRemovalsAtOnce, removals.size() - first));
    writes.push_back(Transaction::Write(
        {{"SET LOCAL lock_timeout = '2s'"},
         {"DELETE FROM postg_realtime.all_subscriptions WHERE id = ANY ($1::text[])",
          {Param::TextArray(std::vector<std::string_view>(ids.begin(), ids.end()))}}}));
  }
  absl::Status status;
  for (const auto& result : connection.RunAll(writes)) status.Update(result.status());
  if (status.ok()) {
    stored_device_ = device;
    return status;
  }

  const Lock lock(mutex_);
  // Keeps any that are newer.
  if (device_->epoch == device->epoch) positions_.merge(positions);
  removals_.insert(removals_.end(), removals.begin(), removals.end());
  return status;
}

Statement Store::StorePositions(const Position& device, const Positions& positions) const {
  std::vector<std::string> ids;
  std::vector<std::string> snapshots;
  std::vector<std::string> tokens;
  for (const auto& entry : positions) {
    ids.push_back(entry.first);
    snapshots.push_back(entry.second ? Cat("\"", entry.second->base.ToText(), "\"") : "NULL");
    tokens.push_back(entry.second ? entry.second->Encode() : "NULL");
  }
  return {
      "SELECT postg_realtime.store_positions($1, $2, $3, $4, $5, $6, $7, $8)",
      {context_.options.device_id, Param::Integer(context_.holder), Param::Integer(device.epoch),
       device.base.ToText(), device.Encode(), Param::TextArray(ids),
       Cat("{", Join(snapshots, ","), "}"), Cat("{", Join(tokens, ","), "}")}};
}

}  // namespace pgrt::internal
