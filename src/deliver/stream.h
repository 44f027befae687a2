#ifndef PGRT_DELIVER_STREAM_H_
#define PGRT_DELIVER_STREAM_H_

#include <atomic>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/pipe.h"
#include "deliver/payload.h"
#include "deliver/subscriber.h"
#include "pgrt/options.h"
#include "pgrt/subscription.h"

namespace pgrt::internal {

class Engine;

// The queue behind an `EventStream`, and the record of what each of its subscribers has been sent
// and has acknowledged. Thread-safe.
class Stream : public std::enable_shared_from_this<Stream> {
 public:
  static absl::StatusOr<std::shared_ptr<Stream>> Create(const StreamOptions& options,
                                                        std::shared_ptr<Hub> hub,
                                                        std::weak_ptr<Engine> engine);

  // ---- For the consumer. See `EventStream` and `Subscription`. ----

  absl::StatusOr<size_t> Poll(absl::FunctionRef<absl::Status(const Batch&)> on_batch,
                              Millis timeout);
  absl::StatusOr<std::optional<Batch>> Next(Millis timeout);
  absl::Status Settle(const Batch& batch, bool acknowledge);
  void Interrupt();
  int fd() const { return readable_->fd(); }
  std::shared_ptr<Engine> engine() const { return engine_.lock(); }

  std::string IdOf(const Subscriber& subscriber) const;
  absl::Status SetPaused(Subscriber& subscriber, bool paused);
  // Ends it with `closed`, dropping its queued batches.
  void Drop(Subscriber& subscriber, bool cancelled);
  // After everything acknowledged. Null until there is such a position.
  PositionRef PositionOf(const Subscriber& subscriber) const;
  std::optional<MatchMode> MatchModeOf(const Subscriber& subscriber) const;

  // ---- A subscriber's life. ----

  // It stays alive until `Forget`. An empty `name` makes it temporary.
  absl::StatusOr<SubscriberRef> Enroll(uint64_t tag, const std::string& name, bool silent);
  // False if it has ended without a last batch, so that the blocking call has to report that.
  bool Accept(Subscriber& subscriber, MatchMode mode);
  // Waits for room, and for the subscriber not to be paused.
  absl::Status SendInitial(Subscriber& subscriber, PayloadRef payload, Clock::time_point deadline);
  void SendReady(Subscriber& subscriber, const PositionRef& start);
  // Sends `error`, or `closed` for OK, after its queued batches. Does nothing a second time.
  void End(Subscriber& subscriber, const absl::Status& status);
  bool HasEnded(const Subscriber& subscriber) const;
  void Forget(Subscriber& subscriber);

  void EndTemporary(const absl::Status& status);
  // Ends every subscriber and refuses new ones. Readers get `final` once the queue is empty, which
  // with `discard` is at once.
  void Shutdown(const absl::Status& status, const absl::Status& final, bool discard);

  // ---- For the worker. ----

  struct Parcel {
    Subscriber* subscriber;
    PayloadRef payload;
  };
  // Queues one page's batches, which follow the position `before`. Adds to `refused` those who can
  // take none now, who must then rest before their cursor moves.
  void Deliver(std::vector<Parcel>& parcels, const PositionRef& before, size_t page_bytes,
               std::vector<Subscriber*>& refused);
  // Whether the queue has filled and not yet drained to half. The worker is woken when it has.
  bool full() const { return full_; }

  struct Wishes {
    bool ended;
    bool cancelled;
    bool paused;
    bool rewinding;
    // A rejection dropped a gap that the log will not bring back.
    bool owed_gap;
  };
  Wishes WishesOf(const Subscriber& subscriber) const;
  SubscriberRef Retain(const Subscriber& subscriber) const;
  void Follow(Subscriber& subscriber, const Cursor& cursor);
  // Leaves the cursor, keeping its position.
  void Rest(Subscriber& subscriber);

  // These require a subscriber at rest.
  // Moves it back to what it has acknowledged, and returns how long it should wait there.
  Millis Rewind(Subscriber& subscriber);
  // Drops what is outstanding, and moves it to `position`.
  void Reset(Subscriber& subscriber, const PositionRef& position);
  // Sends a gap and moves it to `position`, or leaves it where it is for null.
  void SendGap(Subscriber& subscriber, GapReason reason, PositionRef position);

  void AddTo(Statistics& statistics) const;

 private:
  struct Queued {
    Batch batch;
    // A page counts once, with the last batch that holds it.
    size_t bytes;
  };
  using Lock = std::unique_lock<std::mutex>;

  Stream(const StreamOptions& options, std::shared_ptr<Hub> hub, std::weak_ptr<Engine> engine)
      : options_(options), hub_(std::move(hub)), engine_(std::move(engine)) {}

  // Returns with a batch at the front, or false after a timeout or an interrupt.
  absl::StatusOr<bool> AwaitBatch(Lock& lock, Millis timeout);
  bool TakeInterrupt();

  // These require the mutex.
  void Push(Subscriber& subscriber, PayloadRef payload, size_t page_bytes = 0);
  void Announce();
  Batch Pop();
  bool SkipDropped();
  void SettleLocked(const Batch& batch, bool acknowledge);
  void EndLocked(Subscriber& subscriber, const absl::Status& status, bool drop_queued);
  static PositionRef PositionLocked(const Subscriber& subscriber);
  void Notify(const Subscriber& subscriber);

  const StreamOptions options_;
  const std::shared_ptr<Hub> hub_;
  const std::weak_ptr<Engine> engine_;
  std::unique_ptr<Pipe> readable_;
  std::unique_ptr<Pipe> interrupt_pipe_;
  std::atomic<bool> interrupted_ = false;
  std::atomic<bool> full_ = false;

  mutable std::mutex mutex_;
  // For initial loads: there is room, or a subscriber was resumed or has ended.
  std::condition_variable may_load_;
  std::deque<Queued> queue_;
  int64_t queued_items_ = 0;
  int64_t queued_bytes_ = 0;
  uint64_t popped_ = 0;
  bool raised_ = false;
  bool reading_ = false;
  std::vector<SubscriberRef> members_;
  int64_t active_members_ = 0;
  absl::Status final_;
};

}  // namespace pgrt::internal

#endif  // PGRT_DELIVER_STREAM_H_
