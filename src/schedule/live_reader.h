#ifndef PGRT_SCHEDULE_LIVE_READER_H_
#define PGRT_SCHEDULE_LIVE_READER_H_

#include <span>

#include "base/thread.h"
#include "log/bell.h"
#include "log/reader.h"
#include "registry/context.h"
#include "schedule/epochs.h"
#include "schedule/lanes.h"
#include "schedule/recaller.h"

namespace pgrt::internal {

// Reads the live log for the attached lanes, and decides how often. These are the only reads that
// everybody waits for, so each is of a bounded size. For the scheduler's thread alone.
class LiveReader {
 public:
  LiveReader(const Context& context, const LogReader& reader, Connection& connection, Lanes& lanes,
             Epochs& epochs, Recaller& recaller)
      : context_(context),
        reader_(reader),
        connection_(connection),
        lanes_(lanes),
        epochs_(epochs),
        recaller_(recaller) {}

  Clock::time_point next_due() const;
  // How long the last read took.
  Clock::duration last_took() const { return last_took_; }
  // Polls soon and often for a while. Changes tend to follow a subscription closely.
  void ExpectChanges();

  // If the bell is armed, waits until it rings, the hub has news for the scheduler or the deadline
  // passes, and returns true.
  bool AwaitBell(Clock::time_point deadline);
  // Has the log read at once if it has rung.
  void HearBell();
  // Call after delivering, which should not wait for it.
  void TendBell();
  Clock::time_point bell_due() const { return bell_.next_due(); }

  // Any of these may find a new epoch, which destroys all lanes. They give kAborted if the device
  // has been fenced.
  absl::Status Poll();
  // Reads the last few changes for some lanes that are nearly caught up, and attaches them. A read
  // on the pool cannot do that, since the live position moves on meanwhile.
  absl::Status AttachNearLanes(std::span<Lane* const> lanes);

  // Whether it is for `AttachNearLanes` to feed the lane.
  bool IsNear(const Lane& lane) const;

 private:
  // Up to now, in the cheaper way if that has been working.
  absl::StatusOr<RecentWindow> ReadWindow(const PositionRef& from, bool after_failure);
  // False if the window is of another epoch, and so of no use.
  absl::StatusOr<bool> CheckEpoch(const RecentWindow& window, bool went_back);
  // Returns how many events the window has.
  size_t Count(const RecentWindow& window) const;

  const Context& context_;
  const LogReader& reader_;
  Connection& connection_;
  Lanes& lanes_;
  Epochs& epochs_;
  Recaller& recaller_;
  PageParser parser_;
  Bell bell_{connection_};
  Clock::time_point polled_at_;
  Clock::time_point next_poll_;
  Clock::time_point last_activity_;
  Clock::duration last_took_{0};
  Clock::time_point read_small_at_;
  // Only a real read can tell that all is well again.
  bool last_poll_failed_ = false;
};

}  // namespace pgrt::internal

#endif  // PGRT_SCHEDULE_LIVE_READER_H_
