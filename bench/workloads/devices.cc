// What each further device costs the database.

#include "absl/strings/str_cat.h"
#include "harness/rig.h"
#include "workloads/workloads.h"

namespace bench {

void Devices(const Settings& settings, Report& report) {
  Rig rig(settings, Side::kLibpgrt, settings.Scaled(1000));
  Plot plot{"devices", "Database CPU per device at 1,000 changes/s", {}, "devices"};
  int open = 0;
  for (const int devices : {1, 2, 4, 8}) {
    for (; open < devices; ++open) rig.AddReader();
    const std::string name = absl::StrCat(devices, devices == 1 ? " device, " : " devices, ");
    const Metric cpu_each{name + "database CPU for each", "% of a core"};
    for (int i = 0; i < settings.repetitions; ++i) {
      const CpuMeter cpu(rig.database().connection());
      const LiveRun run = rig.RunSteady(settings.Scaled(2 * Rig::kSteadyRate));
      report.Add(cpu_each, Side::kLibpgrt, cpu.DeviceBackendsPercent() / devices);
      report.Add({name + "latency p50", "ms"}, Side::kLibpgrt, Quantile(run.latencies_ms, 0.5));
      report.Add({name + "latency p99", "ms"}, Side::kLibpgrt, Quantile(run.latencies_ms, 0.99));
    }
    plot.metrics.push_back(cpu_each);
    plot.x.push_back(devices);
  }
  report.AddPlot(plot);
}

}  // namespace bench
