#ifndef PGRT_BASE_INBOX_H_
#define PGRT_BASE_INBOX_H_

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <iterator>
#include <limits>
#include <mutex>
#include <utility>
#include <vector>

#include "base/clock.h"

namespace pgrt::internal {

// Work for one thread, from any. Thread-safe.
template <typename Message>
class Inbox {
 public:
  // Once closed, returns false and leaves the message as it is.
  bool Post(Message&& message) {
    {
      const std::lock_guard lock(mutex_);
      if (closed_) return false;
      messages_.push_back(std::move(message));
    }
    changed_.notify_one();
    return true;
  }

  // Makes the waiting `Take`, or else the next one, return.
  void Wake() {
    {
      const std::lock_guard lock(mutex_);
      woken_ = true;
    }
    changed_.notify_one();
  }

  // Messages that were posted before can still be taken.
  void Close() {
    {
      const std::lock_guard lock(mutex_);
      closed_ = true;
    }
    changed_.notify_one();
  }

  bool closed() {
    const std::lock_guard lock(mutex_);
    return closed_;
  }

  // Waits for a message, `Wake`, `Close` or the deadline, and takes up to `most` messages.
  std::vector<Message> Take(Clock::time_point deadline = {},
                            size_t most = std::numeric_limits<size_t>::max()) {
    std::unique_lock lock(mutex_);
    if (deadline > Clock::now()) {
      changed_.wait_until(lock, deadline, [&] { return woken_ || closed_ || !messages_.empty(); });
    }
    woken_ = false;
    const auto end = messages_.begin() + std::min(most, messages_.size());
    std::vector<Message> taken(std::make_move_iterator(messages_.begin()),
                               std::make_move_iterator(end));
    messages_.erase(messages_.begin(), end);
    return taken;
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Message> messages_;
  bool woken_ = false;
  bool closed_ = false;
};

}  // namespace pgrt::internal

#endif  // PGRT_BASE_INBOX_H_
