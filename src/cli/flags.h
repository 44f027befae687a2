#ifndef PGRT_CLI_FLAGS_H_
#define PGRT_CLI_FLAGS_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "pgrt/options.h"

namespace pgrt::cli {

// What the flags and arguments ask of one command.
struct Invocation {
  DeviceOptions device = {};
  StreamOptions stream = {};
  bool json = false;
  bool text = false;
  bool explain = false;
  bool until_mark = false;
  bool prometheus = false;
  std::string prometheus_file = {};
  std::string specs_file = {};
  std::vector<std::string> arguments = {};
};

// Call after `absl::ParseCommandLine`. Refuses a bad value, and a flag that `command` ignores.
absl::StatusOr<Invocation> ReadFlags(std::string_view command);

// The flags that `command` takes, for its help.
std::string DescribeFlags(std::string_view command);

}  // namespace pgrt::cli

#endif  // PGRT_CLI_FLAGS_H_
