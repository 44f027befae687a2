#ifndef PGRT_SCHEDULE_EPOCHS_H_
#define PGRT_SCHEDULE_EPOCHS_H_

#include <cstdint>
#include <vector>

#include "pg/connection.h"
#include "registry/context.h"
#include "schedule/lanes.h"

namespace pgrt::internal {

// What happens when a crash, a promotion or a restore may have changed history: positions of the
// epoch before mean nothing, so everybody gets a gap. For the scheduler's thread alone.
class Epochs {
 public:
  Epochs(const Context& context, Connection& connection, Lanes& lanes, Checkpoints& checkpoints)
      : context_(context),
        connection_(connection),

        lanes_(lanes),
        checkpoints_(checkpoints) {}

  // Asks the database for the epoch, and releases everybody if it is a new one. `rewound_epoch` is
  // as for `ReadNow`.
  absl::Status Sync(int64_t rewound_epoch = 0);
  // Gives those of the unplaced `members` who are in another epoch a gap, and a position in this
  // one. Removes any from the list that cannot go on now.
  absl::Status Relocate(std::vector<Member*>& members);

 private:
  bool IsInAnotherEpoch(const Member* member) const {
    return member->skip_through()->epoch != lanes_.live()->epoch;
  }

  const Context& context_;
  Connection& connection_;

  Lanes& lanes_;
  Checkpoints& checkpoints_;
};

}  // namespace pgrt::internal

#endif  // PGRT_SCHEDULE_EPOCHS_H_
