#ifndef PGRT_BASE_INBOX_H_
#define PGRT_BASE_INBOX_H_

#include <algorithm>
#include <deque>
#include <iterator>
#include <limits>
#include <utility>
#include <vector>

#include "base/clock.h"
#include "base/mutex.h"
#include "base/pipe.h"

namespace pgrt::internal {

// Work for one thread, from any. Thread-safe.
template <typename Message>
class Inbox {
 public:
  // Once closed, returns false and leaves the message as it is.
  bool Post(Message&& message) {
    {
      const Lock lock(mutex_);
      if (closed_) return false;
      messages_.push_back(std::move(message));
      RaisePipe();
    }
    changed_.NotifyOne();
    return true;
  }

  // Makes the waiting `Take`, or else the next one, return.
  void Wake() {
    {
      const Lock lock(mutex_);
      woken_ = true;
      RaisePipe();
    }
    changed_.NotifyOne();
  }

  // Messages that were posted before can still be taken.
  void Close() {
    {
      const Lock lock(mutex_);
      closed_ = true;
      RaisePipe();
    }
    changed_.NotifyOne();
  }

  bool closed() {
    const Lock lock(mutex_);
    return closed_;
  }

  // Waits for a message, `Wake`, `Close` or the deadline, and takes up to `most` messages.
  std::vector<Message> Take(Clock::time_point deadline = {},
                            size_t most = std::numeric_limits<size_t>::max()) {
    const Lock lock(mutex_);
    while (!woken_ && !closed_ && messages_.empty() && changed_.WaitUntil(mutex_, deadline)) {
    }
    woken_ = false;
    const auto end = messages_.begin() + std::min(most, messages_.size());
    std::vector<Message> taken(std::make_move_iterator(messages_.begin()),
                               std::make_move_iterator(end));
    messages_.erase(messages_.begin(), end);
    return taken;
  }

  // For a thread that waits for a socket as well. Calls `wait`, unless `Take` would return at once.
  // Whatever would end a `Take` meanwhile raises `pipe`.
  template <typename Wait>
  void WaitWith(const Pipe& pipe, const Wait& wait) {
    {
      const Lock lock(mutex_);
      if (woken_ || closed_ || !messages_.empty()) return;
      pipe_ = &pipe;
    }
    wait();
    const Lock lock(mutex_);
    if (std::exchange(pipe_, nullptr) == nullptr) pipe.Clear();
  }

 private:
  void RaisePipe() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (pipe_ != nullptr) std::exchange(pipe_, nullptr)->Raise();
  }

  Mutex mutex_;
  const Pipe* pipe_ ABSL_GUARDED_BY(mutex_) = nullptr;
  CondVar changed_;
  std::deque<Message> messages_ ABSL_GUARDED_BY(mutex_);
  bool woken_ ABSL_GUARDED_BY(mutex_) = false;
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace pgrt::internal

#endif  // PGRT_BASE_INBOX_H_
