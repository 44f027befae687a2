#ifndef PGRT_LOG_POSITION_H_
#define PGRT_LOG_POSITION_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace pgrt::internal {

// The set of transactions that had ended at some moment. A plain value type.
struct Snapshot {
  // Reads and writes the text form of pg_snapshot.
  static absl::StatusOr<Snapshot> Parse(std::string_view text);
  std::string ToText() const;

  bool Sees(uint64_t xid) const {
    return xid < xmax && !std::binary_search(running.begin(), running.end(), xid);
  }
  // Whether it sees all that `other` sees. Never true wrongly, even for a made-up snapshot.
  bool Covers(const Snapshot& other) const;
  bool operator==(const Snapshot&) const = default;

  uint64_t xmax = 1;
  // Ascending, and all below `xmax`.
  std::vector<uint64_t> running = {};
};

// The events that a snapshot sees, up to an id.
struct Step {
  bool operator==(const Step&) const = default;

  Snapshot snapshot;
  int64_t last_id = 0;
};

// The set of events that a reader has had: all that `base` sees, and those of each step. A reader
// in the middle of a window has one step; more arise when it joins another reader's window. A plain
// value type.
struct Position {
  // Reads and writes the public token: URL-safe, versioned and checksummed.
  static absl::StatusOr<Position> Decode(std::string_view token);
  std::string Encode() const;

  bool Has(uint64_t xid, int64_t id) const;
  bool Covers(const Step& step) const;
  // False across epochs.
  bool Covers(const Position& other) const;
  // A total order in which a position comes before those that cover it.
  bool Precedes(const Position& other) const;
  // The highest `xmax` in it.
  uint64_t Horizon() const;
  // Equal for all epochs of one installation, until it is restored elsewhere.
  int64_t lineage() const { return epoch >> 32; }
  bool operator==(const Position&) const = default;

  void Add(const Snapshot& snapshot);
  void Add(const Step& step);
  void Add(const Position& other);

  int64_t epoch = 0;
  Snapshot base = {};
  // By descending `last_id`, which is the order in which their windows are to be finished.
  std::vector<Step> steps = {};
};

using PositionRef = std::shared_ptr<const Position>;

inline PositionRef Share(Position position) {
  return std::make_shared<const Position>(std::move(position));
}

// What either has had. One of them may be null.
PositionRef Union(const PositionRef& a, const PositionRef& b);

}  // namespace pgrt::internal

#endif  // PGRT_LOG_POSITION_H_
