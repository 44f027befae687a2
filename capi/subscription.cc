#include "guard.h"
#include "handles.h"
#include "text.h"

namespace capi = pgrt::capi;

static_assert(static_cast<int>(pgrt::MatchMode::kIndexed) == PGRT_MATCH_INDEXED);
static_assert(static_cast<int>(pgrt::MatchMode::kScanned) == PGRT_MATCH_SCANNED);
static_assert(static_cast<int>(pgrt::MatchMode::kIndexedPostgres) == PGRT_MATCH_INDEXED_POSTGRES);
static_assert(static_cast<int>(pgrt::MatchMode::kPostgres) == PGRT_MATCH_POSTGRES);

const char* pgrt_match_mode_name(int32_t mode) { return capi::NameOf(pgrt::MatchModeName, mode); }

const char* pgrt_subscription_id(const pgrt_subscription* subscription) {
  return capi::Access(subscription, [&] {
    std::call_once(subscription->id_made,
                   [&] { subscription->id = subscription->subscription.id(); });
    return subscription->id.c_str();
  });
}

uint64_t pgrt_subscription_tag(const pgrt_subscription* subscription) {
  return capi::Access(subscription, [&] { return subscription->subscription.tag(); });
}

int32_t pgrt_subscription_pause(pgrt_subscription* subscription, pgrt_error** error) {
  return capi::Guard(error, {{"subscription", subscription}},
                     [&] { return subscription->subscription.Pause(); });
}

int32_t pgrt_subscription_resume(pgrt_subscription* subscription, pgrt_error** error) {
  return capi::Guard(error, {{"subscription", subscription}},
                     [&] { return subscription->subscription.Resume(); });
}

int32_t pgrt_subscription_cancel(pgrt_subscription* subscription, pgrt_error** error) {
  return capi::Guard(error, {{"subscription", subscription}},
                     [&] { return subscription->subscription.Cancel(); });
}

int32_t pgrt_subscription_position(const pgrt_subscription* subscription, char** position,
                                   pgrt_error** error) {
  capi::ClearOutput(position);
  return capi::Guard(error, {{"subscription", subscription}, {"position", position}}, [&] {
    const auto current = subscription->subscription.position();
    return current.ok() ? capi::StoreText(*current, position) : current.status();
  });
}

int32_t pgrt_subscription_match_mode(const pgrt_subscription* subscription, int32_t* mode,
                                     pgrt_error** error) {
  capi::ClearOutput(mode);
  return capi::Guard(error, {{"subscription", subscription}, {"mode", mode}}, [&] {
    const auto current = subscription->subscription.match_mode();
    if (current.ok()) *mode = static_cast<int32_t>(*current);
    return current.status();
  });
}

int32_t pgrt_subscription_statistics(const pgrt_subscription* subscription, char** json,
                                     pgrt_error** error) {
  capi::ClearOutput(json);
  return capi::Guard(error, {{"subscription", subscription}, {"json", json}}, [&] {
    return capi::StoreText(subscription->subscription.statistics().ToJson(), json);
  });
}

int32_t pgrt_subscription_mark(pgrt_subscription* subscription, uint64_t* request,
                               pgrt_error** error) {
  capi::ClearOutput(request);
  return capi::Guard(error, {{"subscription", subscription}, {"request", request}}, [&] {
    const auto number = subscription->subscription.Mark();
    *request = number.value_or(0);
    return number.status();
  });
}

int32_t pgrt_subscription_set_limit(pgrt_subscription* subscription, int64_t limit,
                                    pgrt_error** error) {
  return capi::Guard(error, {{"subscription", subscription}},
                     [&] { return subscription->subscription.SetLimit(limit); });
}

int32_t pgrt_subscription_dependencies(const pgrt_subscription* subscription, char** json,
                                       pgrt_error** error) {
  capi::ClearOutput(json);
  return capi::Guard(error, {{"subscription", subscription}, {"json", json}}, [&] {
    return capi::StoreText(capi::JsonArray(subscription->subscription.dependencies()), json);
  });
}

void pgrt_subscription_free(pgrt_subscription* subscription) { delete subscription; }
