// A device's figures for Prometheus.

#include <algorithm>

#include "base/prometheus.h"
#include "deliver/stream.h"
#include "device/engine.h"
#include "pgrt/device.h"

namespace pgrt {
namespace internal {
namespace {

// A device may have far more permanent subscriptions than Prometheus should have series.
constexpr size_t kMostSubscriptionSeries = 1000;

struct DeviceMetric {
  std::string_view name;
  int64_t Statistics::* value;
  std::string_view help;
};

constexpr DeviceMetric kDeviceMetrics[] = {
    {"lag_seconds", &Statistics::lag_ms, "Age of the oldest change that may still be unread."},
    {"oldest_unacknowledged_seconds", &Statistics::oldest_unacknowledged_ms,
     "Age of the oldest change that has been read and not acknowledged."},
    {"subscriptions", &Statistics::subscriptions, "Subscriptions that have not ended."},
    {"subscriptions_behind", &Statistics::subscriptions_behind,
     "Subscriptions that are paused, backing off, held by a full queue or catching up."},
    {"queued_batches", &Statistics::queued_batches, "Batches that wait to be taken."},
    {"queued_items", &Statistics::queued_items, "Items that wait to be taken."},
    {"queued_bytes", &Statistics::queued_bytes, "Size of what waits to be taken."},
    {"pages_read_total", &Statistics::pages_read, "Pages of the live log that held a change."},
    {"wakeups_total", &Statistics::wakeups, "Times that a write woke the idle device."},
    {"catch_up_pages_read_total", &Statistics::catch_up_pages_read, "Pages read to catch up."},
    {"events_read_total", &Statistics::events_read, "Changes read from the log."},
    {"batches_delivered_total", &Statistics::batches_delivered, "Batches put on streams."},
    {"items_delivered_total", &Statistics::items_delivered, "Items put on streams."},
    {"condition_queries_total", &Statistics::condition_queries,
     "Queries that evaluated conditions in Postgres."},
    {"policy_queries_total", &Statistics::policy_queries,
     "Queries that evaluated policies in Postgres."},
    {"gaps_total", &Statistics::gaps, "Gaps sent."},
    {"errors_total", &Statistics::errors, "Subscriptions that ended in an error."},
    {"rejections_total", &Statistics::rejections, "Batches that consumers rejected."},
    {"reconnects_total", &Statistics::reconnects, "Connections that were made again."},
    {"live_queries", &Statistics::live_queries, "Distinct live queries."},
    {"live_rows", &Statistics::live_rows, "Distinct rows that live queries hold."},
    {"live_bytes", &Statistics::live_bytes, "Size of the rows that live queries hold."},
    {"live_refreshes_total", &Statistics::live_refreshes, "Live queries run whole."},
    {"live_lookups_total", &Statistics::live_lookups, "Lookups of a few rows of a live query."},
    {"live_decisions_total", &Statistics::live_decisions,
     "Changes to live queries that were worked out in process."},
};

void AddPermanentSeries(PrometheusText& text, const Store& store, const std::string& device_label) {
  std::vector<std::pair<int64_t, std::string>> ages;
  for (const auto& attached : store.Attached()) {
    const Member& member = *attached.first;
    ages.emplace_back(member.stream->StatisticsOf(member).oldest_unacknowledged_ms, member.id());
  }
  std::sort(ages.rbegin(), ages.rend());
  ages.resize(std::min(ages.size(), kMostSubscriptionSeries));
  text.Metric("subscription_oldest_unacknowledged_seconds",
              "Age of the oldest change that the permanent subscription has not acknowledged.");
  for (const auto& age : ages) {
    text.Sample(age.first, Cat(device_label, ",", PrometheusLabel("subscription", age.second)));
  }
}

}  // namespace
}  // namespace internal

std::string Device::ToPrometheus() const {
  const Statistics now = statistics();
  const std::string label = internal::PrometheusLabel("device", id());
  int64_t delayed = 0;
  for (const Delay& delay : now.delays) delayed += delay.subscriptions;

  internal::PrometheusText text;
  text.Metric("connected", "1 if the device can read the log.")
      .Sample(now.connected ? 1 : 0, label);
  for (const internal::DeviceMetric& metric : internal::kDeviceMetrics) {
    text.Metric(metric.name, metric.help).Sample(now.*metric.value, label);
  }
  text.Metric("subscriptions_delayed", "Subscriptions that have long been held back.")
      .Sample(delayed, label);
  internal::AddPermanentSeries(text, engine_->store(), label);
  return text.Finish();
}

}  // namespace pgrt
