#include "flags.h"

#include <array>
#include <cstdint>

#include "absl/flags/flag.h"
#include "absl/flags/reflection.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

ABSL_FLAG(std::string, dsn, "",
          "libpq connection string or URI; the PG* variables supply the rest");
ABSL_FLAG(std::string, subscribable_roles, "", "roles that may hold subscriptions, as A,B");
ABSL_FLAG(std::string, device, "",
          "the device's id, stable across restarts; needed by specs with a name");
ABSL_FLAG(std::string, specs, "", "file with one SPEC on each line, or - for standard input");
ABSL_FLAG(bool, json, false, "print JSON, even on a terminal");
ABSL_FLAG(bool, text, false, "print readable lines, even when piped");
ABSL_FLAG(bool, explain, false, "with `ready`, print a live query's level and the tables it reads");
ABSL_FLAG(bool, until_mark, false, "exit once all that had committed at the start is printed");
ABSL_FLAG(bool, prometheus, false, "print Prometheus's text format, and exit with 0 if that works");
ABSL_FLAG(std::string, prometheus_file, "",
          "keep the device's figures in this file, for Prometheus");
ABSL_FLAG(bool, install, pgrt::DeviceOptions{}.install, "install or upgrade the schema if need be");
ABSL_FLAG(bool, maintain, pgrt::DeviceOptions{}.maintain, "rotate the log and remove dead devices");
ABSL_FLAG(int64_t, network_timeout_ms, pgrt::DeviceOptions{}.network_timeout_ms,
          "how long the server may stay silent");
ABSL_FLAG(int64_t, poll_interval_ms, pgrt::DeviceOptions{}.poll_interval_ms,
          "longest wait between reads of an idle log");
ABSL_FLAG(int64_t, read_chunk_size, pgrt::DeviceOptions{}.read_chunk_size, "most rows in a page");
ABSL_FLAG(int64_t, read_chunk_bytes, pgrt::DeviceOptions{}.read_chunk_bytes,
          "most bytes in a page");
ABSL_FLAG(int64_t, heartbeat_interval_ms, pgrt::DeviceOptions{}.heartbeat_interval_ms,
          "how often to report in and look for changed tables");
ABSL_FLAG(int64_t, condition_timeout_ms, pgrt::DeviceOptions{}.condition_timeout_ms,
          "how long a condition or policy may take for one change");
ABSL_FLAG(int64_t, initial_timeout_ms, pgrt::DeviceOptions{}.initial_timeout_ms,
          "how long an initial load may stall");
ABSL_FLAG(int64_t, max_initial_loads, pgrt::DeviceOptions{}.max_initial_loads,
          "large initial loads that may run at once");
ABSL_FLAG(int64_t, pool_size, pgrt::DeviceOptions{}.pool_size,
          "connections for checks, catching up and small loads");
ABSL_FLAG(int64_t, max_live_rows, pgrt::DeviceOptions{}.max_live_rows,
          "most rows in one live query's result");
ABSL_FLAG(int64_t, max_live_bytes, pgrt::DeviceOptions{}.max_live_bytes,
          "most bytes in all live queries' results");
ABSL_FLAG(int64_t, live_level, pgrt::DeviceOptions{}.live_level,
          "highest level for live queries: 1 refresh, 2 narrow, 3 in process");
ABSL_FLAG(int64_t, lease_timeout_ms, pgrt::DeviceOptions{}.lease_timeout_ms,
          "how soon other replicas take over if this one dies");
ABSL_FLAG(bool, allow_where_sql, pgrt::DeviceOptions{}.allow_where_sql,
          "accept specs with where_sql, which has the login's rights");
ABSL_FLAG(int64_t, max_queued_items, pgrt::StreamOptions{}.max_queued_items,
          "most items waiting to be printed");
ABSL_FLAG(int64_t, max_queued_bytes, pgrt::StreamOptions{}.max_queued_bytes,
          "most bytes waiting to be printed");

namespace pgrt::cli {
namespace {

// A flag sets the device's or the stream's option of its name, or is the command's own.
enum class FlagTarget : uint8_t { kDevice, kStream, kCommand };

struct FlagUse {
  const absl::CommandLineFlag& flag() const { return *absl::FindCommandLineFlag(name); }
  bool AppliesTo(std::string_view command) const {
    return absl::StrFormat(" %s ", commands).find(absl::StrFormat(" %s ", command)) !=
           std::string::npos;
  }

  const char* name;
  FlagTarget target;
  // Separated by spaces.
  const char* commands;
};

constexpr const char* kConnectingCommands = "install uninstall status maintain watch";

// In the order of the help.
constexpr auto kFlagUses = std::to_array<FlagUse>({
    {"dsn", FlagTarget::kDevice, kConnectingCommands},
    {"subscribable_roles", FlagTarget::kDevice, "install watch"},
    {"device", FlagTarget::kCommand, "watch"},
    {"specs", FlagTarget::kCommand, "watch"},
    {"json", FlagTarget::kCommand, "status watch"},
    {"text", FlagTarget::kCommand, "watch"},
    {"explain", FlagTarget::kCommand, "watch"},
    {"until_mark", FlagTarget::kCommand, "watch"},
    {"prometheus", FlagTarget::kCommand, "status"},
    {"prometheus_file", FlagTarget::kCommand, "watch"},
    {"install", FlagTarget::kDevice, "watch"},
    {"maintain", FlagTarget::kDevice, "watch"},
    {"network_timeout_ms", FlagTarget::kDevice, kConnectingCommands},
    {"poll_interval_ms", FlagTarget::kDevice, "watch"},
    {"read_chunk_size", FlagTarget::kDevice, "watch"},
    {"read_chunk_bytes", FlagTarget::kDevice, "watch"},
    {"heartbeat_interval_ms", FlagTarget::kDevice, "watch"},
    {"condition_timeout_ms", FlagTarget::kDevice, "watch"},
    {"initial_timeout_ms", FlagTarget::kDevice, "watch"},
    {"max_initial_loads", FlagTarget::kDevice, "watch"},
    {"pool_size", FlagTarget::kDevice, "watch"},
    {"max_live_rows", FlagTarget::kDevice, "watch"},
    {"max_live_bytes", FlagTarget::kDevice, "watch"},
    {"live_level", FlagTarget::kDevice, "watch"},
    {"lease_timeout_ms", FlagTarget::kDevice, "watch"},
    {"allow_where_sql", FlagTarget::kDevice, "watch"},
    {"max_queued_items", FlagTarget::kStream, "watch"},
    {"max_queued_bytes", FlagTarget::kStream, "watch"},
});

}  // namespace

absl::StatusOr<Invocation> ReadFlags(std::string_view command) {
  Invocation invocation{.json = absl::GetFlag(FLAGS_json),
                        .text = absl::GetFlag(FLAGS_text),
                        .explain = absl::GetFlag(FLAGS_explain),
                        .until_mark = absl::GetFlag(FLAGS_until_mark),
                        .prometheus = absl::GetFlag(FLAGS_prometheus),
                        .prometheus_file = absl::GetFlag(FLAGS_prometheus_file),
                        .specs_file = absl::GetFlag(FLAGS_specs)};
  invocation.device.device_id = absl::GetFlag(FLAGS_device);
  for (const FlagUse& use : kFlagUses) {
    const std::string value = use.flag().CurrentValue();
    if (value == use.flag().DefaultValue()) continue;
    if (!use.AppliesTo(command)) {
      return absl::InvalidArgumentError(
          absl::StrFormat("%s does not take --%s; see pgrt %s --help", command, use.name, command));
    }
    absl::Status status;
    if (use.target == FlagTarget::kDevice) status = invocation.device.Set(use.name, value);
    if (use.target == FlagTarget::kStream) status = invocation.stream.Set(use.name, value);
    if (!status.ok()) return status;
  }
  if (invocation.json && invocation.text) {
    return absl::InvalidArgumentError("give --json or --text, not both");
  }
  if (invocation.json && invocation.prometheus) {
    return absl::InvalidArgumentError("give --json or --prometheus, not both");
  }
  return invocation;
}

std::string DescribeFlags(std::string_view command) {
  std::string description;
  for (const FlagUse& use : kFlagUses) {
    if (!use.AppliesTo(command)) continue;
    const absl::CommandLineFlag& flag = use.flag();
    const std::string initial = flag.DefaultValue();
    const std::string form = initial == "false"
                                 ? use.name
                                 : absl::StrCat(use.name, "=", initial.empty() ? "..." : initial);
    absl::StrAppendFormat(&description, "  --%-27s %s\n", form, flag.Help());
  }
  return description;
}

}  // namespace pgrt::cli
