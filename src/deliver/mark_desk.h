#ifndef PGRT_DELIVER_MARK_DESK_H_
#define PGRT_DELIVER_MARK_DESK_H_

#include <memory>
#include <set>
#include <vector>

#include "deliver/stream.h"

namespace pgrt::internal {

// Answers calls of `Mark` on behalf of a thread that reads the log: those of feeds, or those of
// live queries. For that thread alone.
class MarkDesk {
 public:
  MarkDesk(Hub& hub, bool live) : news_(hub.asking_for_marks[live ? 1 : 0]), live_(live) {}

  // True if there are new requests, for which the log should be read soon.
  bool TakeNews() {
    const std::vector<std::weak_ptr<Stream>> news = news_.Take();
    asking_.insert(news.begin(), news.end());
    return !news.empty();
  }

  // Call whenever the log has been read or members have moved, but not while either is under way.
  // All that had committed at `read_at` is in `read`.
  void Answer(const PositionRef& read, Clock::time_point read_at) {
    std::erase_if(asking_, [&](const std::weak_ptr<Stream>& known) {
      const std::shared_ptr<Stream> stream = known.lock();
      return !stream || !stream->AnswerMarkRequests(live_, read, read_at);
    });
  }

 private:
  Inbox<std::weak_ptr<Stream>>& news_;
  const bool live_;
  std::set<std::weak_ptr<Stream>, std::owner_less<>> asking_;
};

}  // namespace pgrt::internal

#endif  // PGRT_DELIVER_MARK_DESK_H_
