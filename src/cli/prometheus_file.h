#ifndef PGRT_CLI_PROMETHEUS_FILE_H_
#define PGRT_CLI_PROMETHEUS_FILE_H_

#include <future>
#include <string>
#include <thread>

#include "absl/status/status.h"
#include "pgrt/device.h"

namespace pgrt::cli {

// Keeps a device's figures in a file, which is replaced whole each second and removed at the end.
// It has a thread of its own, since the figures matter most while printing is blocked.
class PrometheusFile {
 public:
  // `device` must outlive it.
  PrometheusFile(const Device& device, std::string path)
      : device_(device), path_(std::move(path)) {}
  PrometheusFile(const PrometheusFile&) = delete;
  PrometheusFile& operator=(const PrometheusFile&) = delete;
  ~PrometheusFile();

  // Fails if the file cannot be written now. Later failures are warnings.
  absl::Status Start();

 private:
  absl::Status Write() const;
  void Run(const std::future<void>& stop) const;

  const Device& device_;
  const std::string path_;
  std::promise<void> stop_;
  std::thread thread_;
};

}  // namespace pgrt::cli

#endif  // PGRT_CLI_PROMETHEUS_FILE_H_
