// What a long-running example needs from its process: flags, a log, signals and descriptors.

#ifndef PGRT_EXAMPLES_COMMON_PROCESS_H_
#define PGRT_EXAMPLES_COMMON_PROCESS_H_

#include <sys/resource.h>

#include <atomic>
#include <csignal>
#include <iostream>
#include <string>
#include <utility>
#include <vector>

#include "absl/flags/parse.h"
#include "absl/flags/usage.h"
#include "absl/flags/usage_config.h"
#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "absl/time/clock.h"
#include "pgrt/device.h"

namespace example {

// Reads the flags, and returns the other arguments.
inline std::vector<std::string> ParseFlags(const char* usage, int argc, char** argv) {
  absl::SetProgramUsageMessage(usage);
  // By default, --help lists only the flags of a file that is named after the program.
  absl::FlagsUsageConfig config;
  config.contains_help_flags = [](auto file) { return absl::EndsWith(file, "main.cc"); };
  absl::SetFlagsUsageConfig(config);
  const std::vector<char*> arguments = absl::ParseCommandLine(argc, argv);
  return {arguments.begin() + 1, arguments.end()};
}

// Records are JSON lines on standard error, so no name or message can break out of its line.
inline void Log(const pgrt::LogRecord& record) { std::cerr << record.ToJson() + "\n"; }

inline void Log(pgrt::LogLevel level, std::string message) {
  Log({absl::ToUnixMicros(absl::Now()), level, std::move(message)});
}

inline void ForwardLogs(pgrt::Device& device) {
  for (const pgrt::LogRecord& record : device.TakeLogs()) Log(record);
}

// Logs a failure, and returns what `main` should.
inline int ExitCode(const absl::Status& status) {
  if (status.ok()) return 0;
  Log(pgrt::LogLevel::kError, std::string(status.message()));
  return 1;
}

inline std::atomic<bool> stop_requested = false;

// Makes SIGINT and SIGTERM set `stop_requested`.
inline void HandleSignals() {
  for (int number : {SIGINT, SIGTERM}) {
    (void)std::signal(number, [](int) { stop_requested = true; });
  }
  (void)std::signal(SIGPIPE, SIG_IGN);
}

// The usual soft limit, 1,024, is too low for a connection to each of many peers.
inline void RaiseDescriptorLimit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace example

#endif  // PGRT_EXAMPLES_COMMON_PROCESS_H_
