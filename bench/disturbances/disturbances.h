#ifndef PGRT_BENCH_DISTURBANCES_DISTURBANCES_H_
#define PGRT_BENCH_DISTURBANCES_DISTURBANCES_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "harness/bystander.h"
#include "harness/report.h"
#include "harness/settings.h"
#include "harness/stage.h"

// Things that some subscribers cause or suffer, and that should cost the others nothing. Each is
// written once, and measured in two ways: by the `bystander` and the `growth` workload.

namespace bench {

enum class Neighbour : uint8_t { kOtherTable, kOtherTenant };

// A stage that a workload observes. A disturbance sets it up, opens the device, calls `Measure`
// once, and fails unless its own subscriptions get what is due to them.
class Scene : public Stage {
 public:
  using Stage::Stage;
  virtual ~Scene() = default;

  // Runs the disturbance itself.
  virtual void Measure(absl::FunctionRef<void()> disturb) = 0;

  // Offers a bystander, before `Measure`. One of another table is there by default.
  virtual void SetBystander(Neighbour, const BystanderPlan&) {}
  // Tells how long an unrelated load of one row took during `Measure`.
  virtual void NoteSmallLoad(double /*milliseconds*/) {}

  // Offers a user of `org` 2 as a bystander on a table of `CreateTable`, with this role.
  void SetOtherTenant(const std::string& table, const std::string& role);
  // Sleeps for this long at full scale.
  void Hold(int64_t milliseconds) const;
  // Shortens the heartbeat as `Hold` shortens time, so that a hold spans as many.
  void ScaleHeartbeat();
};

// What `growth` measures of a disturbance. It always takes the first.
enum class Cost : uint8_t {
  kProcessCpu,
  kTime,
  kDatabaseLoad,
  kLogRowsRead,
  kLogins,
  kQueries,
  kPeakMemory,
};

struct Disturbance {
  const char* name = nullptr;
  void (*play)(Scene& scene, int64_t size) = nullptr;
  // At full scale, and what it counts.
  int64_t size = 0;
  const char* unit = nullptr;
  std::vector<Cost> costs = {};
};

// Those that the settings name, or else all. Fails on an unknown name.
std::vector<Disturbance> ChosenDisturbances(const Settings& settings);

// Calls `run` once for each repetition. A failure goes into the report, and ends only this call.
void RepeatDisturbance(const Disturbance& disturbance, const Settings& settings, Report& report,
                       absl::FunctionRef<void()> run);

// policies.cc
void SlowPolicy(Scene& scene, int64_t identities);
void ManyIdentities(Scene& scene, int64_t identities);
void LockedLookup(Scene& scene, int64_t rows);
void LockedLookupWithTimeout(Scene& scene, int64_t rows);

// tracker.cc
void BulkLabels(Scene& scene, int64_t links);

// log_scans.cc
void WideRowsInNoise(Scene& scene, int64_t rows);
void StatementTimeout(Scene& scene, int64_t changes);
void ResumingClients(Scene& scene, int64_t changes);

// initial_loads.cc
void WideningLoad(Scene& scene, int64_t rows);
void UnpolledLoads(Scene& scene, int64_t rows);
void LockedLoads(Scene& scene, int64_t rows);
void LoadsAtConnectionLimit(Scene& scene, int64_t loads);
void QueuedLoads(Scene& scene, int64_t loads);

// conditions.cc
void HangingCondition(Scene& scene, int64_t rows);
void RaisingCondition(Scene& scene, int64_t rows);
void RangeConditions(Scene& scene, int64_t subscriptions);
void IlikeConditions(Scene& scene, int64_t subscriptions);
void IlikeOnWideRow(Scene& scene, int64_t subscriptions);

// catalogs.cc
void RetypedColumn(Scene& scene, int64_t lists);
void IdleTables(Scene& scene, int64_t tables);
void NewRole(Scene& scene, int64_t roles);

}  // namespace bench

#endif  // PGRT_BENCH_DISTURBANCES_DISTURBANCES_H_
