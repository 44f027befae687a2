#include <algorithm>
#include <array>
#include <csignal>
#include <iostream>
#include <string>
#include <string_view>
#include <vector>

#include "absl/flags/parse.h"
#include "absl/strings/str_format.h"
#include "commands.h"
#include "flags.h"
#include "output.h"
#include "pgrt/admin.h"

namespace pgrt::cli {
namespace {

struct Command {
  std::string_view name;
  Outcome (*run)(const Invocation&);
  std::string_view summary;
  // Empty if it takes none.
  std::string_view arguments = {};
  std::string_view details = {};
};

constexpr std::string_view kWatchDetails = R"(
Each SPEC is a table name, spelled as in SQL, or a JSON spec:

  pgrt watch app.contacts
  pgrt watch '{"table": "app.contacts", "condition": {"org_id": "acme"}, "initial": true}'
  pgrt watch '{"table": "app.contacts", "order_by": [{"id": "desc"}], "limit": 3}'
  pgrt watch --device audit '{"table": "app.contacts", "name": "all-contacts"}' >> changes.jsonl

Prints readable lines on a terminal, and otherwise one batch of JSON on each line. A batch is
acknowledged once it is written, so a spec with a name goes on from there in the next run.
A refused spec gives an error batch while the others carry on. Exits with 1 once all have failed.
)";

constexpr auto kCommands = std::to_array<Command>({
    {"install", RunInstall, "Install or upgrade the schema postg_realtime"},
    {"uninstall", RunUninstall, "Drop the schema with its triggers, log and subscriptions"},
    {"sql", RunSql, "Print the install script, for migration tools"},
    {"status", RunStatus, "Show devices, lag, tables and problems; exit with 2 if unhealthy"},
    {"maintain", RunMaintain, "Rotate the log and remove dead devices, once"},
    {"watch", RunWatch, "Print changes as they commit", " SPEC...", kWatchDetails},
    {"includes", RunIncludes, "Print whether a position has all of a transaction",
     " POSITION TXID"},
});

const Command* FindCommand(std::string_view name) {
  for (const Command& command : kCommands) {
    if (command.name == name) return &command;
  }
  return nullptr;
}

std::string GeneralHelp() {
  std::string help =
      "Usage: pgrt COMMAND [FLAGS]\n\nDelivers Postgres row changes to filtered subscribers.\n\n"
      "Commands:\n";
  for (const Command& command : kCommands) {
    absl::StrAppendFormat(&help, "  %-10s %s\n", command.name, command.summary);
  }
  return help +
         "\nConnects by libpq's PG* variables or --dsn.\n"
         "See pgrt COMMAND --help for flags, and pgrt --version for the release.\n";
}

std::string CommandHelp(const Command& command) {
  const std::string flags = DescribeFlags(command.name);
  return absl::StrFormat("Usage: pgrt %s%s%s\n\n%s.\n%s%s%s", command.name,
                         flags.empty() ? "" : " [FLAGS]", command.arguments, command.summary,
                         command.details, flags.empty() ? "" : "\nFlags:\n", flags);
}

Outcome Dispatch(int argc, char** argv) {
  // Abseil's own help lists flags by source file and knows nothing of commands.
  const std::vector<std::string_view> words(argv + 1, argv + argc);
  const auto flags_end = std::find(words.begin(), words.end(), "--");
  const auto given = [&](std::string_view flag) {
    return std::find(words.begin(), flags_end, flag) != flags_end;
  };
  if (given("--help") || given("-h") || (!words.empty() && words.front() == "help")) {
    for (const std::string_view word : words) {
      if (const Command* command = FindCommand(word)) return Finish(CommandHelp(*command));
    }
    return Finish(GeneralHelp());
  }
  if (given("--version")) return Finish(absl::StrFormat("pgrt %s\n", Version()));

  const std::vector<char*> positional = absl::ParseCommandLine(argc, argv);
  if (positional.size() < 2) {
    std::cerr << GeneralHelp();
    return ExitCode::kFailure;
  }
  const Command* command = FindCommand(positional[1]);
  if (command == nullptr) {
    return absl::InvalidArgumentError(
        absl::StrFormat("unknown command \"%s\"; see pgrt --help", positional[1]));
  }
  if (positional.size() > 2 && command->arguments.empty()) {
    // The argument is not repeated, as it is likely a connection string with a password.
    return absl::InvalidArgumentError(absl::StrFormat(
        "%s takes no arguments, only flags; see pgrt %s --help", command->name, command->name));
  }
  auto invocation = ReadFlags(command->name);
  if (!invocation.ok()) return invocation.status();
  invocation->arguments.assign(positional.begin() + 2, positional.end());
  return command->run(*invocation);
}

}  // namespace
}  // namespace pgrt::cli

int main(int argc, char** argv) {
  pgrt::cli::ReserveStandardDescriptors();
  // A closed pipe becomes a failed write, after which the device still closes.
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  const pgrt::cli::Outcome outcome = pgrt::cli::Dispatch(argc, argv);
  if (!outcome.ok()) pgrt::cli::Complain(std::string(outcome.status().message()));
  return static_cast<int>(outcome.value_or(pgrt::cli::ExitCode::kFailure));
}
