// What each disturbance costs at two sizes, ten times apart.

#include <array>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "disturbances/disturbances.h"
#include "harness/meters.h"
#include "workloads/workloads.h"

namespace bench {
namespace {

constexpr double kGrowthGoal = 12;
constexpr double kPeakMegabytesGoal = 100;

// In the order of `Cost`.
const std::array<Metric, 7> kCostMetrics = {{
    {"process CPU", "ms"},
    {"time", "ms"},
    {"database CPU", "% of a core"},
    {"log rows read", "rows"},
    {"logins", "logins"},
    {"condition and policy queries", "queries"},
    {"peak resident memory", "MB"},
}};

int64_t Logins(Connection& connection) {
  return connection.Integer(
      "SELECT sessions FROM pg_stat_database WHERE datname = current_database()");
}

int64_t LogRowsRead(Connection& connection) {
  return connection.Integer(R"(
    SELECT sum(seq_tup_read + coalesce(
      (SELECT sum(idx_tup_read) FROM pg_stat_all_indexes i WHERE i.relid = t.relid), 0))
    FROM pg_stat_all_tables t WHERE schemaname = 'postg_realtime' AND relname LIKE 'events\_%')");
}

// Measures a disturbance that has the device to itself.
class MeteredScene final : public Scene {
 public:
  explicit MeteredScene(const Settings& settings)
      : Scene(settings), logins_before_(Logins(connection())) {}

  void Measure(absl::FunctionRef<void()> disturb) override {
    const int64_t queries = Queries();
    const double database = DeviceBackendsCpuSeconds(connection());
    const double process = ProcessCpuSeconds();
    const Stopwatch running;
    disturb();
    const double seconds = running.Seconds();
    costs_[Cost::kTime] = 1000 * seconds;
    costs_[Cost::kProcessCpu] = 1000 * (ProcessCpuSeconds() - process);
    costs_[Cost::kDatabaseLoad] =
        100 * (DeviceBackendsCpuSeconds(connection()) - database) / seconds;
    costs_[Cost::kQueries] = static_cast<double>(Queries() - queries);
    costs_[Cost::kPeakMemory] = PeakResidentBytes() / 1e6;
  }

  // Closes the device, since only a backend that has ended is sure to have reported its counts.
  std::map<Cost, double> Finish() {
    CloseDevice();
    costs_[Cost::kLogins] = static_cast<double>(Logins(connection()) - logins_before_);
    costs_[Cost::kLogRowsRead] = static_cast<double>(LogRowsRead(connection()));
    return costs_;
  }

 private:
  int64_t Queries() {
    const pgrt::Statistics statistics = device().statistics();
    return statistics.condition_queries + statistics.policy_queries;
  }

  int64_t logins_before_;
  std::map<Cost, double> costs_;
};

std::string CostName(const Disturbance& disturbance, Cost cost) {
  return absl::StrCat(disturbance.name, ", ", kCostMetrics.at(static_cast<size_t>(cost)).name);
}

Metric CostAt(const Disturbance& disturbance, Cost cost, int64_t size) {
  return {absl::StrCat(CostName(disturbance, cost), ", ", Readable(size), " ", disturbance.unit),
          kCostMetrics.at(static_cast<size_t>(cost)).unit};
}

}  // namespace

void Growth(const Settings& settings, Report& report) {
  Plot plot{"growth", "Process CPU at ten times the size", {}};
  for (const Disturbance& disturbance : ChosenDisturbances(settings)) {
    const int64_t small = settings.Scaled(disturbance.size / 10);
    const int64_t large = 10 * small;
    std::vector<Cost> costs = disturbance.costs;
    costs.insert(costs.begin(), Cost::kProcessCpu);

    RepeatDisturbance(disturbance, settings, report, [&] {
      for (const int64_t size : {small, large}) {
        MeteredScene scene(settings);
        disturbance.play(scene, size);
        const std::map<Cost, double> measured = scene.Finish();
        for (const Cost cost : costs) {
          report.Add(CostAt(disturbance, cost, size), Side::kLibpgrt, measured.at(cost));
        }
      }
    });

    for (const Cost cost : costs) {
      const Figure* before = report.Find(CostAt(disturbance, cost, small), Side::kLibpgrt);
      const Figure* after = report.Find(CostAt(disturbance, cost, large), Side::kLibpgrt);
      if (before == nullptr || after == nullptr) continue;
      const std::string name = CostName(disturbance, cost);
      if (cost == Cost::kPeakMemory) {
        report.Judge(name + ", MB", after->Max(), Bound::kAtMost, kPeakMegabytesGoal);
        continue;
      }
      // A cost of nothing counts as one unit, so that growth from it is judged too.
      const double growth = after->Median() / (before->Median() > 0 ? before->Median() : 1);
      report.Judge(name + ", large ÷ small", growth, Bound::kAtMost, kGrowthGoal);
      if (cost != Cost::kProcessCpu) continue;
      plot.metrics.push_back({name + ", large ÷ small", "times"});
      report.Add(plot.metrics.back(), Side::kLibpgrt, growth);
    }
  }
  report.AddPlot(plot);
}

}  // namespace bench
