#include "deliver/portion.h"

#include <algorithm>

namespace pgrt::internal {
namespace {

// Nothing for a crossing.
std::optional<uint32_t> PartitionOfChange(const Event& event, const Portion& portion) {
  if (portion.partitions == 1) return 0;
  if (!event.has_row()) return std::nullopt;
  const auto of = [&](const Image& row) {
    return PartitionOf(row, portion.key, portion.partitions);
  };
  if (!event.before.present()) return of(event.after);
  const uint32_t before = of(event.before);
  if (event.after.present() && of(event.after) != before) return std::nullopt;
  return before;
}

template <typename Test>
bool HoldsForAll(const std::map<uint32_t, PositionRef>& positions, const Test& test) {
  return std::all_of(positions.begin(), positions.end(),
                     [&](const auto& entry) { return entry.second && test(*entry.second); });
}

}  // namespace

// FNV-1a of the values' JSON, each followed by a zero byte. Its low bits depend only on the low
// bits of each byte, so a multiplication spreads it first.
uint32_t PartitionOf(const Image& row, const std::vector<std::string>& key, uint32_t partitions) {
  constexpr uint64_t kPrime = 0x100000001b3;
  uint64_t hash = 0xcbf29ce484222325;
  for (const std::string& column : key) {
    for (const char byte : row.Find(column)) hash = (hash ^ static_cast<uint8_t>(byte)) * kPrime;
    hash *= kPrime;
  }
  hash = (hash ^ (hash >> 32)) * 0x9e3779b97f4a7c15;
  return static_cast<uint32_t>(hash >> 32) % partitions;
}

PositionRef Portion::Start() const {
  PositionRef earliest = had.begin()->second;
  for (const auto& entry : had) {
    if (entry.second->Precedes(*earliest)) earliest = entry.second;
  }
  if (HoldsForAll(had, [&](const Position& own) { return own.Covers(*earliest); })) return earliest;

  Snapshot common = earliest->base;
  for (const auto& entry : had) {
    for (const uint64_t xid : entry.second->base.running) {
      if (common.Sees(xid))
        common.running.insert(std::ranges::upper_bound(common.running, xid), xid);
    }
  }
  return Share({.epoch = earliest->epoch, .base = std::move(common)});
}

Portion::Narrowed Portion::Narrow(const PayloadRef& payload) const {
  if (payload->kind != BatchKind::kEvents) {
    const auto has_had = [&](const Position& own) { return own.Covers(*payload->position); };
    return {HoldsForAll(had, has_had) ? nullptr : payload};
  }
  Narrowed narrowed;
  auto kept = std::make_shared<Payload>();
  kept->position = payload->position;
  kept->page = payload->page;
  kept->shape = payload->shape;
  kept->changed_at = payload->changed_at;
  for (const Payload::Item& item : payload->items) {
    const Event& event = payload->page->events[item.event];
    const auto has_had = [&](const Position& own) { return own.Has(event.xid, event.id); };
    if (const std::optional<uint32_t> partition = PartitionOfChange(event, *this)) {
      const auto own = had.find(*partition);
      if (own == had.end() || (own->second && has_had(*own->second))) continue;
    } else {
      if (HoldsForAll(had, has_had)) continue;
      narrowed.last_crossing = {event.xid, event.id};
      if (!narrowed.first_crossing) narrowed.first_crossing = narrowed.last_crossing;
      if (!whole()) return narrowed;
    }
    kept->items.push_back(item);
  }
  if (!kept->items.empty()) narrowed.payload = std::move(kept);
  return narrowed;
}

}  // namespace pgrt::internal
