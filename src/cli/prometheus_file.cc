#include "prometheus_file.h"

#include <pthread.h>
#include <sys/stat.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <fstream>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "output.h"

namespace pgrt::cli {

PrometheusFile::~PrometheusFile() {
  if (!thread_.joinable()) return;
  stop_.set_value();
  thread_.join();
  // Figures that no longer change would pass for those of a healthy device.
  static_cast<void>(std::remove(path_.c_str()));
}

absl::Status PrometheusFile::Start() {
  if (struct stat found = {}; lstat(path_.c_str(), &found) == 0 && !S_ISREG(found.st_mode)) {
    return absl::InvalidArgumentError(
        absl::StrCat("--prometheus_file would replace ", path_, ", which is not a regular file"));
  }
  if (absl::Status status = Write(); !status.ok()) return status;
  // Signals have to interrupt the thread that prints.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  thread_ = std::thread([this, stop = stop_.get_future()] { Run(stop); });
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return absl::OkStatus();
}

absl::Status PrometheusFile::Write() const {
  const std::string draft = path_ + ".tmp";
  std::ofstream file(draft);
  if (file) file << device_.ToPrometheus();
  file.close();
  if (file && std::rename(draft.c_str(), path_.c_str()) == 0) return absl::OkStatus();
  const std::string cause = std::generic_category().message(errno);
  static_cast<void>(std::remove(draft.c_str()));
  return absl::InvalidArgumentError(absl::StrCat("cannot write ", path_, ": ", cause));
}

void PrometheusFile::Run(const std::future<void>& stop) const {
  bool failing = false;
  while (stop.wait_for(std::chrono::seconds(1)) == std::future_status::timeout) {
    const absl::Status status = Write();
    if (!std::exchange(failing, !status.ok()) && failing) {
      Complain(absl::StrCat("warning: ", status.message()));
    }
  }
}

}  // namespace pgrt::cli
