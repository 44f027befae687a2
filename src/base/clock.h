#ifndef PGRT_BASE_CLOCK_H_
#define PGRT_BASE_CLOCK_H_

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <string>

#include "absl/time/time.h"

namespace pgrt::internal {

using Clock = std::chrono::steady_clock;
using Millis = std::chrono::milliseconds;
using Micros = std::chrono::microseconds;

inline constexpr Clock::time_point kNever = Clock::time_point::max();

inline int64_t WallMicros() {
  return std::chrono::duration_cast<Micros>(std::chrono::system_clock::now().time_since_epoch())
      .count();
}

// Such as 2026-01-05T10:00:00.123456Z.
inline std::string FormatMicros(int64_t micros) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%E6SZ", absl::FromUnixMicros(micros),
                          absl::UTCTimeZone());
}

// The wait after `failures` earlier failures in a row: `first`, doubling up to `longest`.
inline Millis Backoff(int failures, Millis first, Millis longest) {
  return std::min(first * (int64_t{1} << std::min(failures, 24)), longest);
}

// The wait before asking again, after so many setbacks in a row, such as a lock.
inline Millis RetryDelay(int setbacks) { return Backoff(setbacks, Millis(5), Millis(500)); }

// The wait before connecting again.
inline Millis ReconnectDelay(int failures) { return Backoff(failures, Millis(10), Millis(1000)); }

}  // namespace pgrt::internal

#endif  // PGRT_BASE_CLOCK_H_
