#ifndef PGRT_SCHEDULE_SUBSCRIBER_STATE_H_
#define PGRT_SCHEDULE_SUBSCRIBER_STATE_H_

#include <cstdint>

#include "deliver/wishes.h"

namespace pgrt::internal {

// Where a subscriber is, from the acceptance of its spec to its end.
enum class SubscriberState : uint8_t {
  // Free to go on, and about to be put on a lane.
  kUnplaced,
  // On a lane, which sends it changes.
  kFollowing,
  // The loader has it, until it has been sent its initial rows and `ready`.
  kLoading,
  // The registrar has it, since its table or its role's access has changed.
  kRecompiling,
  // It rejected a batch, and waits before that is sent again.
  kBackingOff,
  // Its stream's queue is full.
  kAwaitingRoom,
  kPaused,
  kEnded,
};

// What the scheduler learns about a subscriber.
enum class Occasion : uint8_t {
  // Its consumer has paused, resumed, rejected or ended it, or it has been ended for an error.
  kWishesChanged,
  // What it was waiting for is over, or its lane has let it go.
  kReleased,
  kPlaced,
  kQueueFull,
  kTableChanged,
};

// All transitions. `wishes` are the subscriber's at this moment.
constexpr SubscriberState NextState(SubscriberState state, Occasion occasion, Wishes wishes) {
  using enum SubscriberState;
  if (state == kEnded || wishes.ended) return kEnded;
  if (occasion == Occasion::kTableChanged) return kRecompiling;
  // A wish that comes while another thread has it is looked at when that releases it.
  const bool with_another_thread = state == kLoading || state == kRecompiling;
  if (with_another_thread && occasion != Occasion::kReleased) return state;
  if (wishes.rewinding) return kBackingOff;
  if (state == kBackingOff && occasion != Occasion::kReleased) return state;
  if (wishes.paused) return kPaused;
  if (!wishes.ready) return kLoading;
  switch (occasion) {
    case Occasion::kPlaced:
      return kFollowing;
    case Occasion::kQueueFull:
      return kAwaitingRoom;
    case Occasion::kWishesChanged:
      return state == kPaused ? kUnplaced : state;
    default:
      return kUnplaced;
  }
}

}  // namespace pgrt::internal

#endif  // PGRT_SCHEDULE_SUBSCRIBER_STATE_H_
