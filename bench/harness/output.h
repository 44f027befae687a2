#ifndef PGRT_BENCH_HARNESS_OUTPUT_H_
#define PGRT_BENCH_HARNESS_OUTPUT_H_

#include <string>

#include "harness/report.h"
#include "harness/settings.h"

namespace bench {

// What is needed to judge or repeat a run.
struct Circumstances {
  std::string workload;
  std::string hardware;
  std::string server_version;
  // As `name=value`, with commas between.
  std::string server_settings;
  double scale = 0;
  int repetitions = 0;
  double elapsed_seconds = 0;
};

// Asks the server for its version and settings.
Circumstances Survey(const std::string& workload, const Settings& settings);

// A section with tables of figures, targets and verdicts.
std::string ToMarkdown(const Circumstances& circumstances, const Report& report);
// One line, with every sample.
std::string ToJson(const Circumstances& circumstances, const Report& report);

}  // namespace bench

#endif  // PGRT_BENCH_HARNESS_OUTPUT_H_
