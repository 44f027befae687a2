#ifndef PGRT_DEVICE_WORKER_H_
#define PGRT_DEVICE_WORKER_H_

#include <atomic>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "device/context.h"
#include "device/lanes.h"
#include "device/page_pump.h"
#include "device/sidelines.h"
#include "device/store.h"
#include "log/reader.h"

namespace pgrt::internal {

// The thread that reads the log. It owns the lanes, and so decides where every subscriber is. Other
// threads change a subscriber under its stream's mutex and post a notice.
class Worker {
 public:
  Worker(const Context& context, const PositionRef& now, Store& store, Registrar& registrar,
         Trials& trials);

  // Thread-safe.
  void Stop();

  // Returns after `Stop`.
  void Run();

  // Once no thread runs and every subscriber has ended: leaves their last positions in the store.
  void Finish();

 private:
  Clock::time_point NextWake();
  void Reconcile(const std::vector<Notice>& notices);
  void Reconcile(const SubscriberRef& subscriber);
  void Retire(Subscriber& subscriber, bool cancelled);

  absl::Status Turn();
  absl::Status PlaceWaiting();
  // Gives subscribers of another epoch their gap, and a position in this one.
  absl::Status Relocate(const std::vector<Subscriber*>& strangers);
  absl::Status SyncEpoch(int64_t rewound_epoch);
  // Returns how many events the page had.
  absl::StatusOr<size_t> ReadFor(Lane& lane);
  void SkipExpired(Lane& lane, const ReadReply& reply);
  absl::Status ReadLive();
  void Checkpoint();
  void NoteOutcome(const absl::Status& status);

  const Context& context_;
  Store& store_;
  std::atomic<bool> stopping_ = false;
  // Apart, so that a page can be read ahead while the one before is being matched.
  Connection log_connection_;
  Connection check_connection_;
  LogReader reader_;
  Lanes lanes_;
  Sidelines sidelines_;
  PagePump pump_;

  // At rest, and free to be put on a lane when last looked at.
  std::vector<SubscriberRef> waiting_;
  // Those that have started and not finished.
  size_t started_ = 0;
  absl::flat_hash_set<Subscriber*> permanent_;

  Clock::time_point next_poll_;
  Clock::time_point last_activity_;
  Clock::time_point window_opened_at_;
  Clock::time_point next_checkpoint_;
  // Since when the live lane has waited for room, or kNever.
  Clock::time_point blocked_since_ = kNever;
  Clock::time_point retry_at_;
  int failures_ = 0;
  bool more_behind_ = false;
};

}  // namespace pgrt::internal

#endif  // PGRT_DEVICE_WORKER_H_
