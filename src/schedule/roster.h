#ifndef PGRT_SCHEDULE_ROSTER_H_
#define PGRT_SCHEDULE_ROSTER_H_

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/slots.h"
#include "registry/registrar.h"
#include "schedule/checkpoints.h"
#include "schedule/lane.h"
#include "schedule/subscriber_state.h"

namespace pgrt::internal {

// Every subscriber's state, and what has to be done on entering each. All transitions go through
// here. For the scheduler's thread alone.
class Roster {
 public:
  // The scheduler's record of one member.
  struct Subscriber {
    // Null for a free slot. Its stream keeps it alive.
    Member* member = nullptr;
    ViewerRef viewer;
    // While it follows a lane, its group has the filter instead.
    Filter filter;
    Lane* lane = nullptr;
    Ticket ticket;
    SubscriberState state = SubscriberState::kUnplaced;
    // Its filter was slow, so Postgres is asked about it apart from others.
    bool isolated = false;
    // A policy has raised for it once, perhaps only because it had just been changed.
    bool had_second_chance = false;
    // It gets a gap once it has been compiled again.
    bool access_changed = false;
    // The spec's.
    bool marks = false;
  };

  Roster(Registrar& registrar, Checkpoints& checkpoints)
      : registrar_(registrar), checkpoints_(checkpoints) {}

  // Takes in a new subscriber, or one that has been compiled again.
  void Admit(Registration registration);
  // Does nothing for a member that has not been admitted, or has ended.
  void Note(Member& member, Occasion occasion);
  // Releases those whose wait for a retry, or for room, is over.
  void ReleaseDue();
  Clock::time_point next_due() const { return retries_.empty() ? kNever : retries_.begin()->first; }

  // Those who have entered these states since the last call, and are still in them.
  std::vector<Member*> TakeUnplaced() { return Take(unplaced_, SubscriberState::kUnplaced); }
  std::vector<Member*> TakeToLoad() { return Take(to_load_, SubscriberState::kLoading); }
  bool has_unplaced() const { return !unplaced_.empty(); }

  // Puts an unplaced member on a lane, or moves one from another. It must have had all that `lane`
  // has matched.
  void Place(Member& member, Lane& lane);
  void End(Member& member, const absl::Status& status);
  void Recompile(Member& member, bool access_changed);
  // Requires that all members have ended.
  void RetireAll();

  Subscriber& operator[](const Member& member) { return subscribers_[member.seat]; }
  // How many are ready, but on no lane.
  size_t resting() const { return resting_; }

 private:
  struct AwaitingRoom {
    std::shared_ptr<Stream> stream;
    std::vector<MemberRef> members;
  };

  void Enter(Subscriber& subscriber, SubscriberState state, Wishes wishes);
  void LeaveLane(Subscriber& subscriber);
  void Retire(Subscriber& subscriber, bool cancelled);
  bool IsIn(const Member& member, SubscriberState state) const;
  std::vector<Member*> Take(std::vector<uint32_t>& seats, SubscriberState state);

  Registrar& registrar_;
  Checkpoints& checkpoints_;
  Slots<Subscriber> subscribers_;
  size_t resting_ = 0;
  // These may also list some who have since gone on to another state.
  std::vector<uint32_t> unplaced_;
  std::vector<uint32_t> to_load_;
  std::multimap<Clock::time_point, MemberRef> retries_;
  absl::flat_hash_map<const Stream*, AwaitingRoom> awaiting_room_;
};

}  // namespace pgrt::internal

#endif  // PGRT_SCHEDULE_ROSTER_H_
