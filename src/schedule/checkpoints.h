#ifndef PGRT_SCHEDULE_CHECKPOINTS_H_
#define PGRT_SCHEDULE_CHECKPOINTS_H_

#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "deliver/member.h"
#include "registry/store.h"

namespace pgrt::internal {

// Tells the store what to write about subscribers: where the permanent ones are, and which rows are
// to go. For the scheduler's thread alone.
class Checkpoints {
 public:
  explicit Checkpoints(Store& store) : store_(store) {}

  // `row_id` is empty for a temporary one.
  void Add(Member& member, std::string row_id);
  // Of one that has ended.
  void Remove(Member& member, bool cancelled);
  const std::string& RowId(Member& permanent) const { return permanent_.at(&permanent).row_id; }

  // Stores the device's position, and those of the permanent subscribers that have moved.
  void Save(const PositionRef& device, absl::FunctionRef<bool(const Member&)> is_live);
  // What was stored no longer holds.
  void BeginEpoch(const PositionRef& device);
  // Closing the device removes all temporary rows at once.
  void NoteClosing() { closing_ = true; }

 private:
  struct Permanent {
    std::string row_id;
    // What was last put in the store. A null position follows the device's.
    std::optional<PositionRef> stored = {};
  };

  Store& store_;
  absl::flat_hash_map<Member*, Permanent> permanent_;
  bool closing_ = false;
};

}  // namespace pgrt::internal

#endif  // PGRT_SCHEDULE_CHECKPOINTS_H_
