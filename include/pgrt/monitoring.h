#ifndef PGRT_MONITORING_H_
#define PGRT_MONITORING_H_

#include <cstdint>
#include <string>
#include <vector>

#include "pgrt/export.h"

namespace pgrt {

// Something that has been keeping changes from some subscriptions. A plain value type.
struct PGRT_EXPORT Delay {
  // An object whose keys are these members' names.
  std::string ToJson() const;

  std::string cause = {};
  int64_t subscriptions = 0;
  // How long the one that has waited longest has.
  int64_t for_ms = 0;
};

// One subscription's state at one moment. A plain value type.
struct PGRT_EXPORT SubscriptionStatistics {
  // An object whose keys are these members' names.
  std::string ToJson() const;

  // "starting" until `ready` has been sent, then "live", "behind" or "paused", and last "ended".
  // A replica that holds no partition is "standby".
  std::string state = {};
  // What it is waiting for, and since how long. Empty if there is nothing.
  std::string delay = {};
  int64_t delayed_ms = 0;
  int64_t unacknowledged_batches = 0;
  // Of a live query: how it follows its own table at best. "refresh" runs it again, "narrow" asks
  // Postgres for the changed rows alone, and "in_process" mostly asks nothing.
  std::string level = {};
  // Of a shared subscription: the partitions that this replica holds, numbered from 0.
  std::vector<int64_t> partitions = {};
  // The age of the oldest change that has been read for it and not acknowledged. Zero if there is
  // none.
  int64_t oldest_unacknowledged_ms = 0;
};

// A table whose changes can alter a live query's result. A plain value type.
struct PGRT_EXPORT Dependency {
  // An object whose keys are these members' names.
  std::string ToJson() const;

  // As in SQL, with its schema.
  std::string table = {};
  // "query" if the spec names it, or else "policy" or "view".
  std::string through = {};
  // Which of its changes cost the query anything: those that meet its "condition", those that
  // "join" a row of the result, those that "concerns" ties to its identity, or all, for "nothing".
  // With "refresh_ms", its changes are not followed.
  std::string narrowed_by = {};
};

// A device's state at one moment. Counters run from its opening. A plain value type.
struct PGRT_EXPORT Statistics {
  // An object whose keys are these members' names.
  std::string ToJson() const;

  bool connected = false;
  // The age of the oldest change that may still be unread, give or take one poll.
  int64_t lag_ms = 0;
  int64_t subscriptions = 0;
  // Those that are paused, backing off, held by a full queue or catching up.
  int64_t subscriptions_behind = 0;
  int64_t queued_batches = 0;
  int64_t queued_items = 0;
  int64_t queued_bytes = 0;

  // Pages that held at least one change, live and catching up.
  int64_t pages_read = 0;
  int64_t catch_up_pages_read = 0;
  int64_t events_read = 0;
  // Put on streams.
  int64_t batches_delivered = 0;
  int64_t items_delivered = 0;
  // Queries that evaluated conditions, and policies, in Postgres.
  int64_t condition_queries = 0;
  int64_t policy_queries = 0;
  int64_t gaps = 0;
  int64_t errors = 0;
  int64_t rejections = 0;
  int64_t reconnects = 0;
  // How often a write has woken the device while it was idle.
  int64_t wakeups = 0;

  // What has lasted for five heartbeats, and for a second at least.
  std::vector<Delay> delays = {};

  // Distinct live queries, and the distinct rows that they hold.
  int64_t live_queries = 0;
  int64_t live_rows = 0;
  int64_t live_bytes = 0;
  // How often one was run whole, Postgres was asked for a few of its rows, and a change to it was
  // worked out in process.
  int64_t live_refreshes = 0;
  int64_t live_lookups = 0;
  int64_t live_decisions = 0;

  // The highest of its subscriptions'. Unlike `lag_ms`, it grows while a consumer hangs.
  int64_t oldest_unacknowledged_ms = 0;
};

enum class LogLevel : uint8_t { kInfo = 1, kWarning = 2, kError = 3 };

// Something that an operator may want to know. Never holds a password. A plain value type.
struct PGRT_EXPORT LogRecord {
  // {"time": "…Z", "level": "info" | "warning" | "error", "message": "…"}
  std::string ToJson() const;

  int64_t time_micros = 0;
  LogLevel level = LogLevel::kInfo;
  std::string message = {};
};

}  // namespace pgrt

#endif  // PGRT_MONITORING_H_
