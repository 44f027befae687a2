#include "support/process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace pgrt::test {
namespace {

constexpr uid_t kNobody = 65534;

// Each child gets a session of its own, so that Ctrl-C reaches only the tests.
pid_t Spawn(Strings command, int input_fd, int output_fd, const std::string& errors_path) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (input_fd >= 0) {
    posix_spawn_file_actions_adddup2(&actions, input_fd, STDIN_FILENO);
  } else {
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  }
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, errors_path.c_str(),
                                   O_WRONLY | O_CREAT | O_APPEND, 0600);
  posix_spawn_file_actions_adddup2(&actions, output_fd >= 0 ? output_fd : STDERR_FILENO,
                                   STDOUT_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t all_signals;
  sigfillset(&all_signals);
  posix_spawnattr_setsigdefault(&attributes, &all_signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF);

  std::vector<char*> argv;
  for (std::string& argument : command) argv.push_back(argument.data());
  argv.push_back(nullptr);
  pid_t pid = 0;
  const int error =
      posix_spawnp(&pid, command[0].c_str(), &actions, &attributes, argv.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) Fail("cannot run " + command[0]);
  return pid;
}

std::array<int, 2> OpenPipe() {
  std::array<int, 2> ends = {};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) Fail("cannot open a pipe");
  return ends;
}

void GiveToServer(const std::filesystem::path& path) {
  if (geteuid() == 0 && chown(path.c_str(), kNobody, kNobody) != 0) {
    Fail("cannot hand over " + path.string());
  }
}

// A shell waits on a pipe that only this process holds open, and then removes the folder.
std::filesystem::path MakeScratchRoot() {
  std::string path = std::filesystem::temp_directory_path() / "pgrt-tests-XXXXXX";
  if (mkdtemp(path.data()) == nullptr) Fail("cannot create " + path);
  std::filesystem::permissions(path, std::filesystem::perms::others_exec,
                               std::filesystem::perm_options::add);
  const std::array<int, 2> lifeline = OpenPipe();
  Spawn({"sh", "-c", R"(read -r _; for _ in 1 2 3 4 5; do rm -rf "$0" && break; sleep 1; done)",
         path},
        lifeline[0], -1, "/dev/null");
  close(lifeline[0]);
  return path;
}

std::filesystem::path NewScratchPath() {
  static const std::filesystem::path root = MakeScratchRoot();
  static int count = 0;
  return root / absl::StrCat(++count);
}

}  // namespace

std::filesystem::path NewScratchFolder() {
  std::filesystem::path path = NewScratchPath();
  std::filesystem::create_directory(path);
  std::filesystem::permissions(path, std::filesystem::perms::owner_all);
  GiveToServer(path);
  return path;
}

std::string CliPath() { return PGRT_CLI_PATH; }

Process::Process(const Strings& command, Account account) : errors_path_(NewScratchPath()) {
  // SIGQUIT is Postgres's immediate shutdown, which also releases its shared memory.
  Strings wrapped = {"setpriv",
                     account == Account::kServer ? "--pdeathsig=QUIT" : "--pdeathsig=KILL"};
  if (account == Account::kServer && geteuid() == 0) {
    wrapped.insert(wrapped.end(),
                   {absl::StrCat("--reuid=", kNobody), absl::StrCat("--regid=", kNobody),
                    "--clear-groups", "env", "--chdir=/"});
  }
  wrapped.insert(wrapped.end(), command.begin(), command.end());
  const std::array<int, 2> ends = OpenPipe();
  output_fd_ = ends[0];
  pid_ = Spawn(wrapped, -1, ends[1], errors_path_);
  close(ends[1]);
}

Process::~Process() {
  if (Running()) {
    Signal(SIGKILL);
    waitpid(pid_, nullptr, 0);
  }
  close(output_fd_);
}

void Process::Signal(int signal) const {
  if (!exit_code_) kill(pid_, signal);
}

bool Process::Running() {
  int status = 0;
  if (!exit_code_ && waitpid(pid_, &status, WNOHANG) == pid_) {
    exit_code_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
  return !exit_code_;
}

int Process::Wait() {
  WaitUntil("a process to end", [this] {
    const bool ended = !Running();
    while (ReadSome(0ms)) {
    }
    return ended;
  });
  return exit_code_.value_or(-1);
}

bool Process::ReadSome(std::chrono::milliseconds timeout) {
  pollfd readable = {output_fd_, POLLIN, 0};
  if (poll(&readable, 1, static_cast<int>(timeout.count())) <= 0) return false;
  std::array<char, 65536> buffer = {};
  const ssize_t size = read(output_fd_, buffer.data(), buffer.size());
  if (size <= 0) return false;
  output_.append(buffer.data(), static_cast<size_t>(size));
  return true;
}

std::optional<std::string> Process::ReadLine(std::chrono::milliseconds timeout) {
  while (output_.find('\n') == std::string::npos) {
    if (!ReadSome(timeout)) return std::nullopt;
  }
  std::string line = output_.substr(0, output_.find('\n'));
  output_.erase(0, line.size() + 1);
  return line;
}

std::string Process::errors() const {
  std::ostringstream text;
  text << std::ifstream(errors_path_).rdbuf();
  return text.str();
}

std::string RunCommand(const Strings& command, Account account) {
  Process process(command, account);
  if (process.Wait() != 0) Fail(absl::StrJoin(command, " ") + " failed: " + process.errors());
  return process.output();
}

}  // namespace pgrt::test
