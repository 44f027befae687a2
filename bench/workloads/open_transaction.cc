// Delivery before, and at the end of, a writer's long transaction.

#include <string>

#include "absl/strings/str_cat.h"
#include "harness/rig.h"
#include "workloads/workloads.h"

namespace bench {
namespace {

// What is measured at one moment.
struct Phase {
  explicit Phase(const std::string& when)
      : p50{"Latency p50, " + when, "ms"},
        p99{"Latency p99, " + when, "ms"},
        cpu{"Database CPU, " + when, "% of a core"},
        throughput{"Throughput, " + when, "changes/s"} {}

  Metric p50;
  Metric p99;
  Metric cpu;
  Metric throughput;
};

void MeasurePhase(const Settings& settings, Rig& rig, const Phase& phase, Report& report) {
  for (int i = 0; i < settings.repetitions; ++i) {
    const CpuMeter cpu(rig.database().connection());
    const LiveRun steady = rig.RunSteady(settings.Scaled(2 * Rig::kSteadyRate));
    report.Add(phase.cpu, Side::kLibpgrt, cpu.DeviceBackendsPercent());
    report.Add(phase.p50, Side::kLibpgrt, Quantile(steady.latencies_ms, 0.5));
    report.Add(phase.p99, Side::kLibpgrt, Quantile(steady.latencies_ms, 0.99));
    report.Add(phase.throughput, Side::kLibpgrt,
               rig.RunFlatOut(settings.Scaled(20'000)).changes_per_second);
  }
}

}  // namespace

void OpenTransaction(const Settings& settings, Report& report) {
  const Phase before("before");
  const Phase after(absl::StrCat("after ", settings.open_transaction_seconds, " s open"));
  Rig rig(settings, Side::kLibpgrt, settings.Scaled(1000));
  rig.AddReader();
  // Cold backends would flatter the comparison.
  rig.RunFlatOut(settings.Scaled(5000));
  MeasurePhase(settings, rig, before, report);
  rig.WithOpenTransaction([&] {
    const Stopwatch open;
    while (open.Seconds() < settings.open_transaction_seconds) {
      rig.RunSteady(settings.Scaled(Rig::kSteadyRate));
    }
    MeasurePhase(settings, rig, after, report);
  });
  // The margins allow for the spread between runs.
  report.Judge("Latency p50, after ÷ before", report.Ratio(after.p50, before.p50), Bound::kAtMost,
               1.1);
  report.Judge("Throughput, after ÷ before", report.Ratio(after.throughput, before.throughput),
               Bound::kAtLeast, 0.9);
  report.AddPlot({"open_transaction",
                  "Beside an open transaction, at 1,000 changes/s",
                  {before.p50, after.p50, before.p99, after.p99}});
}

}  // namespace bench
