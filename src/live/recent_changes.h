#ifndef PGRT_LIVE_RECENT_CHANGES_H_
#define PGRT_LIVE_RECENT_CHANGES_H_

#include <deque>
#include <map>
#include <vector>

#include "log/stretch.h"

namespace pgrt::internal {

// The changes that were read while queries ran at snapshots of their own, so that those can make up
// for what they missed. For one thread at a time.
class RecentChanges {
 public:
  void Add(const StretchRef& stretch) {
    stretches_.push_back(stretch);
    bytes_ += stretch->page->bytes();
  }

  // Forgets what was read before `time`, and more if it holds too much.
  void Trim(Clock::time_point time) {
    while (!stretches_.empty() && (stretches_.front()->read_at < time || bytes_ > kMostBytes)) {
      forgotten_ = stretches_.front()->to;
      bytes_ -= stretches_.front()->page->bytes();
      stretches_.pop_front();
    }
  }

  // Whether it has all that `position` lacks.
  bool ReachesBackTo(const Position& position) const {
    return !forgotten_ || position.Covers(*forgotten_);
  }

  // The row changes that `position` lacks, by table. They are valid until the next `Trim`.
  std::map<int32_t, std::vector<Event>> After(const Position& position) const {
    std::map<int32_t, std::vector<Event>> missed;
    for (const StretchRef& stretch : stretches_) {
      if (position.Covers(*stretch->to)) continue;
      for (const Event& event : stretch->page->events) {
        if (event.has_row() && !position.base.Sees(event.xid))
          missed[event.table_id].push_back(event);
      }
    }
    return missed;
  }

 private:
  static constexpr size_t kMostBytes = 32 << 20;

  std::deque<StretchRef> stretches_;
  size_t bytes_ = 0;
  PositionRef forgotten_;
};

}  // namespace pgrt::internal

#endif  // PGRT_LIVE_RECENT_CHANGES_H_
