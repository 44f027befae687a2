#ifndef PGRT_DELIVER_PORTION_H_
#define PGRT_DELIVER_PORTION_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "deliver/payload.h"

namespace pgrt::internal {

// Which of so many partitions a row is in. Stored positions rely on this, so it can never change.
uint32_t PartitionOf(const Image& row, const std::vector<std::string>& key, uint32_t partitions);

// A change that concerns more than one partition: a truncation, or an update that moves a row's key
// from one to another. It has its place in the order of each, so only a replica that holds every
// partition may deliver it. A plain value type.
struct Crossing {
  bool IsIn(const PositionRef& position) const { return position && position->Has(xid, id); }

  uint64_t xid = 0;
  int64_t id = 0;
};

// The partitions of a shared subscription that one replica holds. It reads the log once for all of
// them, from where the one furthest behind is, and leaves out what the others have had. A plain
// value type.
struct Portion {
  struct Narrowed {
    // Null if nothing is left.
    PayloadRef payload;
    // The first and the last that it had. If the portion is not whole, `payload` is then null.
    std::optional<Crossing> first_crossing = {};
    std::optional<Crossing> last_crossing = {};
  };

  bool whole() const { return had.size() == partitions; }
  // What all its partitions have had. Requires that there is one, and that none has a null
  // position.
  PositionRef Start() const;
  // What is to be delivered of a batch of changes, or of a gap, that was made for the whole table.
  Narrowed Narrow(const PayloadRef& payload) const;

  uint32_t partitions = 1;
  std::vector<std::string> key = {};
  // By partition: its position when it was claimed, all in one epoch. Null before the initial rows.
  std::map<uint32_t, PositionRef> had = {};
};

}  // namespace pgrt::internal

#endif  // PGRT_DELIVER_PORTION_H_
