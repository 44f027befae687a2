#ifndef PGRT_TESTS_SUPPORT_PROCESS_H_
#define PGRT_TESTS_SUPPORT_PROCESS_H_

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "support/check.h"

namespace pgrt::test {

// A new folder that the server's account owns. It is removed when the tests end, however they end.
std::filesystem::path NewScratchFolder();

// The `pgrt` command of this build.
std::string CliPath();

// Postgres and PgBouncer refuse to run as root, so root runs them as `nobody`.
enum class Account : uint8_t { kCaller, kServer };

// A child process. It ends with this object or with the thread that started it, so start it on the
// test's own thread.
class Process {
 public:
  explicit Process(const Strings& command, Account account = Account::kCaller);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  void Signal(int signal) const;
  bool Running();
  // The exit code, or 128 plus the signal that ended it. Keeps its output for `ReadLine`.
  int Wait();

  // The next whole line of standard output, if one comes in time.
  std::optional<std::string> ReadLine(std::chrono::milliseconds timeout);
  // What it wrote to standard output and `ReadLine` has not returned. Complete after `Wait`.
  const std::string& output() const { return output_; }
  std::string errors() const;

 private:
  bool ReadSome(std::chrono::milliseconds timeout);

  pid_t pid_ = 0;
  int output_fd_ = -1;
  std::string output_;
  std::filesystem::path errors_path_;
  std::optional<int> exit_code_;
};

// Runs a command that must succeed, and returns its standard output.
std::string RunCommand(const Strings& command, Account account = Account::kCaller);

}  // namespace pgrt::test

#endif  // PGRT_TESTS_SUPPORT_PROCESS_H_
