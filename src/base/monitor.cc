#include "base/monitor.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/json.h"

namespace pgrt {

std::string Delay::ToJson() const {
  return internal::JsonObject()
      .String("cause", cause)
      .Integer("subscriptions", subscriptions)
      .Integer("for_ms", for_ms)
      .Finish();
}

std::string SubscriptionStatistics::ToJson() const {
  return internal::JsonObject()
      .String("state", state)
      .String("delay", delay)
      .Integer("delayed_ms", delayed_ms)
      .Integer("unacknowledged_batches", unacknowledged_batches)
      .Integer("oldest_unacknowledged_ms", oldest_unacknowledged_ms)
      .String("level", level)
      .Raw("partitions", internal::Cat("[", internal::Join(partitions, ","), "]"))
      .Finish();
}

std::string Dependency::ToJson() const {
  return internal::JsonObject()
      .String("table", table)
      .String("through", through)
      .String("narrowed_by", narrowed_by)
      .Finish();
}

std::string Statistics::ToJson() const {
  return internal::JsonObject()
      .Bool("connected", connected)
      .Integer("lag_ms", lag_ms)
      .Integer("oldest_unacknowledged_ms", oldest_unacknowledged_ms)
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
      .Integer("wakeups", wakeups)
      .Raw("delays", internal::DelaysJson(delays))
      .Integer("live_queries", live_queries)
      .Integer("live_rows", live_rows)
      .Integer("live_bytes", live_bytes)
      .Integer("live_refreshes", live_refreshes)
      .Integer("live_lookups", live_lookups)
      .Integer("live_decisions", live_decisions)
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

std::string DelaysJson(const std::vector<Delay>& delays) {
  return Cat("[", Join(delays, ",", [](const Delay& delay) { return delay.ToJson(); }), "]");
}

void Monitor::Log(LogLevel level, std::string message) {
  constexpr size_t kKeptRecords = 1000;
  constexpr int64_t kQuietMicros = 10'000'000;
  const int64_t now = WallMicros();
  const Lock lock(mutex_);
  if (message == latest_.message && now - latest_.time_micros < kQuietMicros) return;
  latest_ = {now, level, std::move(message)};
  if (records_.size() == kKeptRecords) records_.pop_front();
  records_.push_back(latest_);
}

std::vector<LogRecord> Monitor::TakeLogs() {
  const Lock lock(mutex_);
  std::vector<LogRecord> taken(std::make_move_iterator(records_.begin()),
                               std::make_move_iterator(records_.end()));
  records_.clear();
  return taken;
}

void Monitor::SetDelays(std::vector<Delay> delays) {
  std::vector<Delay> earlier;
  {
    const Lock lock(mutex_);
    earlier = std::exchange(delays_, delays);
  }
  for (const Delay& delay : delays) {
    const auto same = [&](const Delay& known) { return known.cause == delay.cause; };
    if (std::any_of(earlier.begin(), earlier.end(), same)) continue;
    Log(LogLevel::kWarning, Cat(delay.subscriptions, " subscription(s) held back: ", delay.cause));
  }
  if (delays.empty() && !earlier.empty()) Log(LogLevel::kInfo, "no subscription is held back now");
}

Statistics Monitor::Read() const {
  const Lock lock(mutex_);
  const Clock::time_point read_until = std::min(caught_up_at.load(), queries_caught_up_at.load());
  return {
      .connected = connected,
      .lag_ms = std::chrono::duration_cast<Millis>(Clock::now() - read_until).count(),
      .subscriptions_behind = subscriptions_behind + queries_behind,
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
      .wakeups = wakeups,
      .delays = delays_,
      .live_queries = live_queries,
      .live_rows = live_rows,
      .live_bytes = live_bytes,
      .live_refreshes = live_refreshes,
      .live_lookups = live_lookups,
      .live_decisions = live_decisions,
  };
}

}  // namespace internal
}  // namespace pgrt
