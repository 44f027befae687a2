#ifndef PGRT_DELIVER_LEDGER_H_
#define PGRT_DELIVER_LEDGER_H_

#include <cstdint>

#include "log/position.h"
#include "pgrt/batch.h"

namespace pgrt::internal {

// What one subscription has been sent, and what it has acknowledged. Batches are numbered from 1.
//
// It has been sent every change that is in `skip_through` or in the cursor that it follows, if it
// follows one. So it can join a cursor that is behind it: it skips what it has had, and once the
// cursor has passed `skip_through`, that is no longer needed. A plain value type.
class Ledger {
 public:
  enum class Rejection : uint8_t {
    // The batch had been settled, or is of a kind that never comes again.
    kIgnored,
    // Its later batches are dropped, and it waits for `Rewind`.
    kRewinding,
    // There is no position to go back to.
    kOfInitialRows,
    // Only its last batch is left.
    kAfterEnd,
  };

  // Null before `ready`, and may be again while it follows a cursor.
  const PositionRef& skip_through() const { return skip_through_; }
  bool rewinding() const { return rewinding_; }
  bool ended() const { return ended_; }
  // Rejections since it last acknowledged a batch.
  int rejections() const { return rejections_; }
  uint64_t sent() const { return sent_; }
  uint64_t settled() const { return settled_; }
  uint64_t unacknowledged() const { return sent_ - settled_; }
  bool IsDropped(uint64_t batch) const { return batch <= dropped_through_; }
  // Whether a rejection dropped a gap that the log will not bring back.
  bool owes_gap() const { return loose_gap_ != 0 && IsDropped(loose_gap_); }

  // When the oldest change was written that it has not acknowledged, in microseconds since 1970 and
  // to the millisecond. Zero if there is none. Only one time is kept, so while the batch after an
  // acknowledged one is outstanding, this may be that acknowledged one's.
  int64_t oldest_change() const { return ended_ ? 0 : static_cast<int64_t>(oldest_ms_) * 1000; }

  // After everything acknowledged. Null until there is such a position. `cursor` is where the
  // cursor is that it follows, or null.
  PositionRef Acknowledged(const PositionRef& cursor) const;

  // These number the batches that are sent.
  uint64_t SendInitialRows() { return ++sent_; }
  uint64_t SendReady(const PositionRef& start);
  // Changes, or a gap in the log, that follow `cursor`.
  uint64_t SendChanges(const PositionRef& cursor);
  // Any other gap, which moves it to `position`, or leaves it where it is for null. Requires that
  // it follows no cursor. Zero if the gap has to wait, as the subscription is rewinding.
  uint64_t SendGap(PositionRef position);
  // A batch that brings a live query to `position`, or only part of the way for null.
  uint64_t SendResult(const PositionRef& cursor, const PositionRef& position);
  uint64_t SendMark(const PositionRef& cursor);
  uint64_t SendLast(const PositionRef& cursor, bool drop_outstanding);

  // These keep `oldest_change`. `changed_at` is as in `Payload`. Call the first for each batch that
  // has been numbered, and the second when the consumer is handed one.
  void NoteQueued(int64_t changed_at);
  void NoteTaken(uint64_t batch, int64_t changed_at);
  // A change found no room in the queue. It counts until the subscription is served again.
  void NoteNoRoom(int64_t changed_at);
  void NoteServedAgain();

  // `position` and `changed_at` are the batch's. The first may be null.
  void Acknowledge(uint64_t batch, const PositionRef& position, int64_t changed_at = 0);
  // One that `can_start_over` needs no position to go back to.
  Rejection Reject(uint64_t batch, BatchKind kind, const PositionRef& position,
                   bool can_start_over = false);

  // It stops following a cursor that is at this position.
  void Leave(const PositionRef& cursor) { skip_through_ = Union(cursor, skip_through_); }
  // A live query's result is the same there, so nothing has to be sent.
  void MoveTo(PositionRef position) { skip_through_ = std::move(position); }
  // These require that it follows none. The first goes back to what it has acknowledged.
  void Rewind();
  void Restart(const PositionRef& position);

 private:
  void DropOutstanding() { settled_ = dropped_through_ = sent_; }
  void ForgetSettledChanges();

  PositionRef skip_through_;
  // Where it is while batches are outstanding.
  PositionRef acknowledged_;
  uint64_t sent_ = 0;
  // Batches up to this one are acknowledged or dropped.
  uint64_t settled_ = 0;
  uint64_t dropped_through_ = 0;
  // An unacknowledged gap that reading the log again would not bring back.
  uint64_t loose_gap_ = 0;
  uint8_t rejections_ = 0;
  // How many of the last batches in a row stand for no change, as marks do.
  uint8_t trailing_signals_ = 0;
  // These fill up the word, as every subscription has a ledger.
  bool rewinding_ : 1 = false;
  bool ended_ : 1 = false;
  bool lacks_room_ : 1 = false;
  uint64_t oldest_ms_ : 45 = 0;
};

}  // namespace pgrt::internal

#endif  // PGRT_DELIVER_LEDGER_H_
