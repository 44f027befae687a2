#ifndef PGRT_DELIVER_CURSOR_H_
#define PGRT_DELIVER_CURSOR_H_

#include <utility>

#include "base/holdup.h"
#include "base/mutex.h"
#include "log/position.h"

namespace pgrt::internal {

// How far many subscribers have been served, so that moving them all costs one write. While it has
// no position of its own, it is where its leader is. One thread moves it and any may read it.
class Cursor {
 public:
  // `leader` may be null, and must outlive it.
  explicit Cursor(const Cursor* leader) : leader_(leader) {}

  // These hold the lock while they ask the leader, which so cannot be seen to have moved on after
  // this cursor stopped following it.
  PositionRef position() const {
    const Lock lock(mutex_);
    return position_ || leader_ == nullptr ? position_ : leader_->position();
  }
  HoldupRef holdup() const {
    const Lock lock(mutex_);
    return holdup_ || leader_ == nullptr ? holdup_ : leader_->holdup();
  }

  void SetPosition(PositionRef position) {
    const Lock lock(mutex_);
    position_ = std::move(position);
  }
  void SetHoldup(HoldupRef holdup) {
    const Lock lock(mutex_);
    holdup_ = std::move(holdup);
  }

 private:
  const Cursor* const leader_;
  mutable Mutex mutex_;
  PositionRef position_ ABSL_GUARDED_BY(mutex_);
  HoldupRef holdup_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace pgrt::internal

#endif  // PGRT_DELIVER_CURSOR_H_
