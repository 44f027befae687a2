#include "disturbances/disturbances.h"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <exception>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "harness/failure.h"
#include "harness/meters.h"

namespace bench {
namespace {

std::vector<Disturbance> AllDisturbances() {
  using enum Cost;
  // Those that last a fixed time have no `kTime`. The one with `kPeakMemory` comes first, because
  // a process's peak never falls.
  return {
      {"widening_load", WideningLoad, 2000, "wide rows", {kTime, kPeakMemory}},
      {"slow_policy", SlowPolicy, 200, "identities", {kTime, kQueries}},
      {"many_identities", ManyIdentities, 5000, "identities", {kTime, kQueries}},
      {"bulk_labels", BulkLabels, 5000, "links", {kTime, kQueries}},
      {"locked_lookup", LockedLookup, 100, "inserts", {kQueries, kLogins}},
      {"locked_lookup_timeout", LockedLookupWithTimeout, 100, "inserts", {kQueries, kLogins}},
      {"wide_rows_in_noise", WideRowsInNoise, 2000, "wide rows", {kTime, kLogRowsRead}},
      {"statement_timeout", StatementTimeout, 1'500'000, "changes", {kTime, kLogRowsRead}},
      {"resuming_clients", ResumingClients, 1'500'000, "changes", {kTime, kLogRowsRead}},
      {"unpolled_loads", UnpolledLoads, 200'000, "rows", {kLogins}},
      {"locked_loads", LockedLoads, 10'000, "rows", {kLogins}},
      {"loads_at_connection_limit", LoadsAtConnectionLimit, 1000, "loads", {kTime, kLogins}},
      {"queued_loads", QueuedLoads, 50'000, "loads", {kTime, kLogins}},
      {"hanging_condition", HangingCondition, 100, "inserts", {kTime, kQueries, kLogins}},
      {"raising_condition", RaisingCondition, 100, "inserts", {kTime, kQueries, kLogins}},
      {"range_conditions", RangeConditions, 10'000, "subscriptions", {kTime}},
      {"ilike_conditions", IlikeConditions, 10'000, "subscriptions", {kTime}},
      {"ilike_on_wide_row", IlikeOnWideRow, 1000, "subscriptions", {kTime}},
      {"retyped_column", RetypedColumn, 30'000, "column lists", {kTime}},
      {"idle_tables", IdleTables, 1000, "tables", {kDatabaseLoad}},
      {"new_role", NewRole, 2000, "roles", {kDatabaseLoad}},
  };
}

}  // namespace

void Scene::SetOtherTenant(const std::string& table, const std::string& role) {
  pgrt::SubscriptionSpec spec = UserSpec(table, /*org=*/2, /*user=*/-1);
  spec.role = role;
  SetBystander(Neighbour::kOtherTenant,
               {spec, absl::StrCat("INSERT INTO ", table, " VALUES ($1, 2, 0, 'hello')")});
}

void Scene::Hold(int64_t milliseconds) const {
  std::this_thread::sleep_for(std::chrono::milliseconds(settings().Scaled(milliseconds)));
}

void Scene::ScaleHeartbeat() {
  int64_t& interval = options().heartbeat_interval_ms;
  interval = std::max<int64_t>(20, settings().Scaled(interval));
}

std::vector<Disturbance> ChosenDisturbances(const Settings& settings) {
  std::vector<Disturbance> all = AllDisturbances();
  std::vector<std::string> names;
  names.reserve(all.size());
  for (const Disturbance& disturbance : all) names.emplace_back(disturbance.name);
  const std::vector<std::string>& chosen = settings.disturbances;
  for (const std::string& name : chosen) {
    if (std::find(names.begin(), names.end(), name) == names.end()) {
      Fail("unknown disturbance \"", name, "\"; choose from ", absl::StrJoin(names, ", "));
    }
  }
  if (chosen.empty()) return all;
  std::erase_if(all, [&chosen](const Disturbance& disturbance) {
    return std::find(chosen.begin(), chosen.end(), disturbance.name) == chosen.end();
  });
  return all;
}

void RepeatDisturbance(const Disturbance& disturbance, const Settings& settings, Report& report,
                       absl::FunctionRef<void()> run) {
  const Stopwatch running;
  std::string failure;
  try {
    for (int i = 0; i < settings.repetitions; ++i) run();
  } catch (const std::exception& error) {
    failure = error.what();
  }
  std::fprintf(stderr, "  %s: %.1f s %s\n", disturbance.name, running.Seconds(), failure.c_str());
  report.AddVerdict({disturbance.name, failure});
}

}  // namespace bench
