#ifndef PGRT_BASE_MONITOR_H_
#define PGRT_BASE_MONITOR_H_

#include <atomic>
#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/mutex.h"
#include "pgrt/monitoring.h"

namespace pgrt::internal {

// As a JSON array.
std::string DelaysJson(const std::vector<Delay>& delays);

// Where a device's threads leave counts and log records. Thread-safe.
class Monitor {
 public:
  // A record that repeats one of the last few seconds' is dropped.
  void Log(LogLevel level, std::string message);
  std::vector<LogRecord> TakeLogs();

  // Replaces the list, and logs each cause that is new to it.
  void SetDelays(std::vector<Delay> delays);

  // All but the figures that streams keep.
  Statistics Read() const;

  using Counter = std::atomic<int64_t>;
  std::atomic<bool> connected = true;
  // Every change that had committed by then has been read.
  std::atomic<Clock::time_point> caught_up_at = Clock::now();
  Counter subscriptions_behind = 0;
  Counter pages_read = 0;
  Counter catch_up_pages_read = 0;
  Counter wakeups = 0;
  Counter events_read = 0;
  Counter batches_delivered = 0;
  Counter items_delivered = 0;
  Counter condition_queries = 0;
  Counter policy_queries = 0;
  Counter gaps = 0;
  Counter errors = 0;
  Counter rejections = 0;
  Counter reconnects = 0;
  Counter live_queries = 0;
  Counter live_rows = 0;
  Counter live_bytes = 0;
  Counter live_refreshes = 0;
  Counter live_lookups = 0;
  Counter live_decisions = 0;
  // As `caught_up_at` and `subscriptions_behind`, for live queries. kNever while there are none.
  std::atomic<Clock::time_point> queries_caught_up_at = kNever;
  Counter queries_behind = 0;

 private:
  mutable Mutex mutex_;
  std::deque<LogRecord> records_ ABSL_GUARDED_BY(mutex_);
  LogRecord latest_ ABSL_GUARDED_BY(mutex_);
  std::vector<Delay> delays_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace pgrt::internal

#endif  // PGRT_BASE_MONITOR_H_
