// Draining rows of kilobytes, beside the original.

#include <map>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "harness/rig.h"
#include "workloads/workloads.h"

namespace bench {

void WideRows(const Settings& settings, Report& report) {
  Plot plot{
      .file_stem = "wide_rows", .title = "Draining wide rows", .metrics = {}, .logarithmic = true};
  std::map<Side, Rig> rigs;
  for (const Side side : settings.Among({Side::kLibpgrt, Side::kOriginal})) {
    Rig& rig = rigs.try_emplace(side, settings, side, settings.Scaled(60'000)).first->second;
    rig.database().connection().Run("ALTER TABLE contacts ADD notes text");
    rig.AddReader();
  }
  for (const auto& [kilobytes, changes] : {std::pair(2, 30'000), std::pair(50, 2000)}) {
    const Metric rate{absl::StrCat("Drain of ", kilobytes, " kB rows"), "changes/s"};
    for (auto& [side, rig] : rigs) {
      // Digests, which hardly compress.
      Connection& connection = rig.database().connection();
      const std::string notes = connection.Text(absl::StrFormat(
          "SELECT left(string_agg(md5(n::text), ''), %d) FROM generate_series(1, 2000) n",
          1000 * kilobytes));
      connection.Run(absl::StrFormat("ALTER TABLE contacts ALTER notes SET DEFAULT '%s'", notes));
    }
    for (int i = 0; i < settings.repetitions; ++i) {
      for (auto& [side, rig] : rigs) report.Add(rate, side, rig.Drain(settings.Scaled(changes)));
    }
    if (kilobytes == 2) {
      report.Judge(rate.name + " ÷ original", report.Versus(rate, Side::kLibpgrt, Side::kOriginal),
                   Bound::kAtLeast, 10);
    }
    plot.metrics.push_back(rate);
  }
  report.AddPlot(plot);
}

}  // namespace bench
