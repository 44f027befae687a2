#include "base/monitor.h"

#include <iterator>
#include <utility>

#include "base/json.h"

namespace pgrt {

std::string Statistics::ToJson() const {
  return internal::JsonObject()
      .Bool("connected", connected)
      .Integer("lag_ms", lag_ms)
      .Integer("subscriptions", subscriptions)
      .Integer("subscriptions_behind", subscriptions_behind)
      .Integer("queued_batches", queued_batches)
      .Integer("queued_items", queued_items)
      .Integer("queued_bytes", queued_bytes)
      .Integer("pages_read", pages_read)
      .Integer("catch_up_pages_read", catch_up_pages_read)
      .Integer("events_read", events_read)
      .Integer("batches_delivered", batches_delivered)
      .Integer("items_delivered", items_delivered)
      .Integer("condition_queries", condition_queries)
      .Integer("policy_queries", policy_queries)
      .Integer("gaps", gaps)
      .Integer("errors", errors)
      .Integer("rejections", rejections)
      .Integer("reconnects", reconnects)
      .Finish();
}

std::string LogRecord::ToJson() const {
  const char* const severe = level == LogLevel::kWarning ? "warning" : "error";
  return internal::JsonObject()
      .String("time", internal::FormatMicros(time_micros))
      .String("level", level == LogLevel::kInfo ? "info" : severe)
      .String("message", message)
      .Finish();
}

namespace internal {

void Monitor::Log(LogLevel level, std::string message) {
  constexpr size_t kKeptRecords = 1000;
  constexpr int64_t kQuietMicros = 10'000'000;
  const int64_t now = WallMicros();
  const std::lock_guard lock(mutex_);
  if (message == latest_.message && now - latest_.time_micros < kQuietMicros) return;
  latest_ = {now, level, std::move(message)};
  if (records_.size() == kKeptRecords) records_.pop_front();
  records_.push_back(latest_);
}

std::vector<LogRecord> Monitor::TakeLogs() {
  const std::lock_guard lock(mutex_);
  std::vector<LogRecord> taken(std::make_move_iterator(records_.begin()),
                               std::make_move_iterator(records_.end()));
  records_.clear();
  return taken;
}

Statistics Monitor::Read() const {
  const Clock::time_point read_until = caught_up_at;
  return {
      .connected = connected,
      .lag_ms = std::chrono::duration_cast<Millis>(Clock::now() - read_until).count(),
      .subscriptions_behind = subscriptions_behind,
      .pages_read = pages_read,
      .catch_up_pages_read = catch_up_pages_read,
      .events_read = events_read,
      .batches_delivered = batches_delivered,
      .items_delivered = items_delivered,
      .condition_queries = condition_queries,
      .policy_queries = policy_queries,
      .gaps = gaps,
      .errors = errors,
      .rejections = rejections,
      .reconnects = reconnects,
  };
}

}  // namespace internal
}  // namespace pgrt
