#ifndef PGRT_DELIVER_STREAM_H_
#define PGRT_DELIVER_STREAM_H_

#include <atomic>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/pipe.h"
#include "deliver/batch_queue.h"
#include "deliver/mark_requests.h"
#include "deliver/member.h"
#include "deliver/replica.h"
#include "pgrt/options.h"
#include "pgrt/subscription.h"

namespace pgrt::internal {

// What is behind an `EventStream`: one lock around a queue and its members' ledgers, and the
// signals to whoever waits for either. Thread-safe.
class Stream : public std::enable_shared_from_this<Stream> {
 public:
  static absl::StatusOr<std::shared_ptr<Stream>> Create(const StreamOptions& options,
                                                        std::shared_ptr<Hub> hub);

  const Hub& hub() const { return *hub_; }

  // ---- Taking batches: stream_reading.cc. See `EventStream`. ----

  absl::StatusOr<size_t> Poll(absl::FunctionRef<absl::Status(const Batch&)> on_batch,
                              Millis timeout);
  absl::StatusOr<std::optional<Batch>> Next(Millis timeout);
  absl::Status Settle(const Batch& batch, bool acknowledge);
  void Interrupt();
  int fd() const { return readable_->fd(); }

  // ---- Members: stream_members.cc. See `Subscription`. ----

  // It stays alive until `Forget`.
  absl::StatusOr<MemberRef> Enroll(uint64_t tag, const SubscriptionSpec& spec, bool silent);
  // False if it has ended without a last batch, so that the blocking call has to report that.
  bool Accept(Member& member, MatchMode mode);
  MemberRef Retain(const Member& member) const;
  void Forget(Member& member);

  absl::Status SetPaused(Member& member, bool paused);
  // Ends it with `closed`, dropping its queued batches.
  void Drop(Member& member, bool cancelled);
  // Sends `error`, or `closed` for OK, after its queued batches. Does nothing a second time.
  void End(Member& member, const absl::Status& status);
  void EndTemporary(const absl::Status& status);
  // Ends every member and refuses new ones. Readers get `final` once the queue is empty, which
  // with `discard` is at once.
  void Shutdown(const absl::Status& status, const absl::Status& final, bool discard);

  Wishes WishesOf(const Member& member) const;
  // After everything acknowledged. Null until there is such a position.
  PositionRef PositionOf(const Member& member) const;
  std::optional<MatchMode> MatchModeOf(const Member& member) const;
  // Why it waits while it follows no cursor. Null if it does not, or only briefly.
  void SetHoldup(const Member& member, HoldupRef holdup);
  SubscriptionStatistics StatisticsOf(const Member& member) const;
  void AddTo(Statistics& statistics);
  // Adds those who follow no cursor and have a holdup.
  void AddTo(HoldupTally& tally) const;

  // ---- Sending batches: stream_sending.cc. ----

  // Waits for room, and for the member not to be paused. Gives kDeadlineExceeded at `deadline`.
  absl::Status SendInitial(Member& member, PayloadRef rows, Clock::time_point deadline);
  void SendReady(Member& member, PayloadRef ready);

  struct Parcel {
    Member* member;
    PayloadRef payload;
  };
  // Queues batches for members whose cursors are at `from`. Adds to `refused` those who can take
  // none now, who must then leave their cursors before those move.
  void Deliver(std::span<Parcel> parcels, const PositionRef& from, std::vector<Member*>& refused);
  // Whether the queue has filled and not yet drained to half.
  bool full() const { return full_; }

  // First sends any gap that a rejection dropped. `cursor` must not be ahead of the member.
  void Follow(Member& member, const Cursor& cursor);
  // Leaves its cursor, keeping the position.
  void Leave(Member& member);

  // These require a member that follows no cursor.
  // Moves it back to what it has acknowledged, and returns how long it should wait there. A replica
  // that has been assigned partitions goes to their start instead.
  Millis Rewind(Member& member);
  // Drops what is outstanding, and moves it to `position`.
  void Restart(Member& member, const PositionRef& position);
  // Sends a gap and moves it to `position`, or leaves it where it is for null.
  void SendGap(Member& member, GapReason reason, PositionRef position);

  // ---- Marks on request: stream_marks.cc. See `MarkDesk`. ----

  absl::StatusOr<uint64_t> RequestMark(Member& member);
  // Sends the marks that are due to its feeds, or to its live queries. False if none of those has a
  // request left.
  bool AnswerMarkRequests(bool live, const PositionRef& read, Clock::time_point read_at);

  // ---- Live queries: stream_queries.cc. ----

  absl::Status SetLimit(Member& member, int64_t limit);
  // The spec's, or what `SetLimit` has made of it. Zero for none.
  int64_t LimitOf(const Member& member) const;
  void SetReport(const Member& member, std::shared_ptr<const QueryReport> report);
  std::vector<Dependency> DependenciesOf(const Member& member) const;
  // Whether the consumer has been handed `ready`, rather than it being dropped from the queue.
  bool HasTakenReady(const Member& member) const;
  // Queues all the batches that bring the member to `position`, or returns false if it can take
  // none now. It then follows `cursor`, which may be null, and must not be ahead of `position`.
  bool SendResult(Member& member, std::span<const PayloadRef> batches, const PositionRef& position,
                  const Cursor* cursor);
  // Wakes the consumer, which `SendResult` leaves to this unless it fills the queue.
  void AnnounceResults();
  // Requires that the member has been sent all up to the position of the mark, and no more. False
  // if it can take none now.
  bool SendMark(Member& member, PayloadRef mark);

  // ---- Members of shared subscriptions: stream_replicas.cc. ----

  // Sends `ready`, unless it has been sent or is to follow initial rows.
  void Welcome(Member& member, const PayloadRef& ready);
  // Requires that it withholds. Drops what is outstanding, and has it serve these partitions.
  void Assign(Member& member, Assignment assignment);
  // A batch that is still queued at that time makes it withhold.
  void ExtendLease(Member& member, Clock::time_point until);
  // Its consumer is handed no change until the next `Assign`.
  void Withhold(Member& member);
  Progress ProgressOf(const Member& member) const;

 private:
  struct QueryState {
    int64_t limit = 0;
    bool ordered = false;
    std::shared_ptr<const QueryReport> report = {};
    // It has rejected a batch, so its consumer's rows are unknown until it is sent them anew.
    bool starts_over = false;
  };

  // The last `mark` that a member was sent on request.
  struct SentAnswer {
    uint64_t request = 0;
    uint64_t batch = 0;
  };

  Stream(const StreamOptions& options, std::shared_ptr<Hub> hub)
      : options_(options),
        hub_(std::move(hub)),
        queue_(options.max_queued_items, options.max_queued_bytes) {}

  // The only way to a member's state, so that the compiler checks for the lock.
  Member::State& StateOf(Member& member) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return member.state_;
  }
  const Member::State& StateOf(const Member& member) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return member.state_;
  }
  static PositionRef CursorOf(const Member::State& state) {
    return state.cursor == nullptr ? nullptr : state.cursor->position();
  }

  // Returns with a batch at the front, or false after a timeout or an interrupt.
  absl::StatusOr<bool> AwaitBatch(Millis timeout) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<size_t> CallForEach(absl::FunctionRef<absl::Status(const Batch&)> on_batch,
                                     Millis timeout) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool TakeInterrupt();
  Batch Pop() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // False if that empties the queue.
  bool SkipDropped() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void SettleLocked(const Batch& batch, bool acknowledge) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  void EndLocked(Member& member, const absl::Status& status, bool drop_queued)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void NoteChangedWishes(const Member& member) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // The earliest of its members' `Ledger::oldest_change`. It lets go of the lock now and then.
  int64_t FindOldestChange() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  void AddMarkRequest(Member& member, uint64_t request, Clock::time_point made_at)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Whether its consumer will be at its position once it has taken what is queued.
  bool IsServed(const Member& member) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // False if none is due.
  bool SendAnswer(Member& member, MarkRequests& requests, const Position& sent)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // A busy feed may be at a window's end only for the moment before its next batch.
  void AnswerBefore(const Parcel& parcel, const PositionRef& from)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Call when batches have been acknowledged or dropped. A dropped answer is owed again.
  void ReviewAnswer(Member& member) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  void SendGapLocked(Member& member, GapReason reason, PositionRef position)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Push(Member& member, PayloadRef payload, uint64_t number)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Call after pushing.
  void Announce() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // All of these require a shared member.
  Replica::Tenure& TenureOf(Member& member) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return static_cast<Replica&>(member).tenure_;
  }
  const Replica::Tenure& TenureOf(const Member& member) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return static_cast<const Replica&>(member).tenure_;
  }
  void BeginAssignment(Member& member) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void WithholdLocked(Member& member) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // False if it can take no batch now. Otherwise the payload may have become null.
  bool NarrowToPortion(Parcel& parcel) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool IsWithheld(const Member& member, const Payload& payload) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Also looks at its lease.
  bool MayHandOver(Member& member, const Payload& payload) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void NoteTaken(Member& member, const Payload& payload, uint64_t number)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void NoteEnded(Member& member) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void AddTenure(const Member& member, SubscriptionStatistics& statistics) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const StreamOptions options_;
  const std::shared_ptr<Hub> hub_;
  std::unique_ptr<Pipe> readable_;
  std::unique_ptr<Pipe> interrupt_pipe_;
  std::atomic<bool> interrupted_ = false;
  // The queue's, for reading without the lock.
  std::atomic<bool> full_ = false;

  mutable Mutex mutex_;
  // For initial loads: there is room, or a member was resumed or has ended.
  CondVar may_load_;
  BatchQueue<MemberRef> queue_ ABSL_GUARDED_BY(mutex_);
  bool raised_ ABSL_GUARDED_BY(mutex_) = false;
  bool reading_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<MemberRef> members_ ABSL_GUARDED_BY(mutex_);
  int64_t active_members_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::flat_hash_map<const Member*, HoldupRef> holdups_ ABSL_GUARDED_BY(mutex_);
  // Apart from the members, so that feeds do not pay for it.
  absl::flat_hash_map<const Member*, QueryState> queries_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<Member*, MarkRequests> mark_requests_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<const Member*, SentAnswer> unsettled_answers_ ABSL_GUARDED_BY(mutex_);
  uint64_t last_mark_request_ ABSL_GUARDED_BY(mutex_) = 0;
  // What `FindOldestChange` last found, and until when that will do.
  int64_t oldest_change_ ABSL_GUARDED_BY(mutex_) = 0;
  Clock::time_point oldest_change_until_ ABSL_GUARDED_BY(mutex_);
  absl::Status final_ ABSL_GUARDED_BY(mutex_);
};

// Why subscriptions wait for a stream that is full.
inline constexpr char kQueueIsFull[] =
    "the stream's queue is full; poll it, or raise max_queued_items and max_queued_bytes";

}  // namespace pgrt::internal

#endif  // PGRT_DELIVER_STREAM_H_
