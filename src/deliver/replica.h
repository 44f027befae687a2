#ifndef PGRT_DELIVER_REPLICA_H_
#define PGRT_DELIVER_REPLICA_H_

#include <cstdint>
#include <map>
#include <optional>

#include "deliver/member.h"
#include "deliver/portion.h"

namespace pgrt::internal {

// What a replica does with the partitions that it holds. They change only while it withholds, so
// all its outstanding batches are of one portion.
//
//   withholding ─▶ assigned ─▶ serving ─▶ finishing ─▶ withholding
enum class Phase : uint8_t {
  // It is sent nothing, and what is queued for it is thrown away. A standby stays like this.
  kWithholding,
  // It has a new portion, and the scheduler has yet to move it to that portion's start.
  kAssigned,
  kServing,
  // It has met a crossing or has ended. It is sent nothing more, but may take what is queued.
  kFinishing,
};

// The partitions that a replica has claimed. A plain value type.
struct Assignment {
  Portion portion = {};
  // It has every partition, and begins with the initial rows.
  bool loads = false;
  // Not zero if some partition was last stored in this earlier epoch, so that a gap is owed.
  int64_t rewound_from = 0;
};

// How far a replica's consumer has got. A plain value type.
struct Progress {
  Phase phase = Phase::kWithholding;
  bool ended = false;
  // The consumer has taken all changes that were queued, and has settled all that it took.
  bool has_taken_all = true;
  bool has_settled_all = true;
  // Whether it has met a crossing that it has not acknowledged, and has acknowledged any in
  // this portion.
  bool owes_crossing = false;
  bool passed_crossing = false;
  // By partition: what has been acknowledged, if that is known.
  std::map<uint32_t, PositionRef> positions = {};
};

// A member of a shared subscription. Other members do not pay for what it needs.
class Replica : public Member {
 public:
  using Member::Member;

 private:
  friend class Stream;
  struct Tenure {
    Phase phase = Phase::kWithholding;
    Assignment assignment = {};
    // Whether the ledger has been moved to this assignment.
    bool begun = false;
    // Until then, no other replica can have its partitions.
    Clock::time_point leased_until = {};
    // The last batch that the consumer was handed.
    uint64_t taken = 0;
    std::optional<Crossing> first_crossing = {};
    std::optional<Crossing> last_crossing = {};
  };

  // The stream's mutex guards it.
  Tenure tenure_;
};

}  // namespace pgrt::internal

#endif  // PGRT_DELIVER_REPLICA_H_
