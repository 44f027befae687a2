#ifndef PGRT_BASE_PIPE_H_
#define PGRT_BASE_PIPE_H_

#include <memory>

#include "absl/status/statusor.h"
#include "base/clock.h"

namespace pgrt::internal {

// A flag that `poll` can wait for. A pipe, because not every event loop can watch an eventfd.
// Thread-safe, and no call blocks.
class Pipe {
 public:
  static absl::StatusOr<std::unique_ptr<Pipe>> Create();

  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;
  ~Pipe();

  // Makes `fd` readable. Async-signal-safe.
  void Raise() const;
  void Clear() const;
  int fd() const { return read_fd_; }

 private:
  Pipe(int read_fd, int write_fd) : read_fd_(read_fd), write_fd_(write_fd) {}

  const int read_fd_;
  const int write_fd_;
};

// Waits until `fd` has one of the poll `events`, or `wake`, which may be null, is raised, or the
// deadline passes. Returns the events that `fd` has, -1 for `wake`, and 0 for the deadline.
int WaitFor(int fd, int events, const Pipe* wake, Clock::time_point deadline);

}  // namespace pgrt::internal

#endif  // PGRT_BASE_PIPE_H_
