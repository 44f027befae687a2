// 1,000,000 subscriptions in one process.

#include <chrono>
#include <thread>

#include "absl/strings/str_cat.h"
#include "harness/rig.h"
#include "workloads/workloads.h"

namespace bench {
namespace {

Metric DrainWith(int64_t subscriptions) {
  return {absl::StrCat("Drain with ", Readable(subscriptions), " subscriptions"), "changes/s"};
}

}  // namespace

void Million(const Settings& settings, Report& report) {
  const int64_t many = settings.Scaled(1'000'000);
  const int64_t few = settings.Scaled(1000);
  const Metric subscribing{"Time to subscribe", "seconds"};
  const Metric resident{"Resident memory", "bytes per subscription"};
  const Metric idle{"Idle CPU, both", "% of a core"};
  const auto drain = [&](Rig& rig, int64_t subscriptions) {
    for (int i = 0; i < settings.repetitions; ++i) {
      report.Add(DrainWith(subscriptions), Side::kLibpgrt, rig.Drain(settings.Scaled(60'000)));
    }
  };

  {
    // Memory is measured first and once, before any freed memory could be reused.
    Rig rig(settings, Side::kLibpgrt, many);
    const double resident_before = ResidentBytes();
    const double heap_before = HeapBytes();
    report.Add(subscribing, Side::kLibpgrt, rig.AddReader());
    const auto count = static_cast<double>(many);
    report.Add(resident, Side::kLibpgrt, (ResidentBytes() - resident_before) / count);
    report.Add({"Heap in use", resident.unit}, Side::kLibpgrt, (HeapBytes() - heap_before) / count);

    for (int i = 0; i < settings.repetitions; ++i) {
      const CpuMeter cpu(rig.database().connection());
      std::this_thread::sleep_for(std::chrono::milliseconds(settings.Scaled(4000)));
      const double process = cpu.ThisProcessPercent();
      const double backends = cpu.DeviceBackendsPercent();
      report.Add({"Idle CPU, process", idle.unit}, Side::kLibpgrt, process);
      report.Add({"Idle CPU, database", idle.unit}, Side::kLibpgrt, backends);
      report.Add(idle, Side::kLibpgrt, process + backends);
    }
    drain(rig, many);
  }
  Rig rig(settings, Side::kLibpgrt, few);
  rig.AddReader();
  drain(rig, few);

  report.Judge("Seconds to subscribe", report.Median(subscribing), Bound::kAtMost, 60);
  report.Judge("Resident bytes per subscription", report.Median(resident), Bound::kAtMost, 500);
  report.Judge("Idle CPU, % of a core", report.Median(idle), Bound::kAtMost, 1);
  report.Judge(absl::StrCat(DrainWith(many).name, " ÷ with ", Readable(few)),
               report.Ratio(DrainWith(many), DrainWith(few)), Bound::kAtLeast, 0.5);
  report.AddPlot({"million", "Draining a backlog", {DrainWith(few), DrainWith(many)}});
}

}  // namespace bench
