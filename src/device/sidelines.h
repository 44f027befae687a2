#ifndef PGRT_DEVICE_SIDELINES_H_
#define PGRT_DEVICE_SIDELINES_H_

#include <map>
#include <vector>

#include "deliver/subscriber.h"

namespace pgrt::internal {

// Subscribers that are off the lanes until there is room, or until some time. For the worker alone.
class Sidelines {
 public:
  // Takes a subscriber off its lane, if it is on one, and adds a hold.
  static SubscriberRef Park(Subscriber& subscriber, uint8_t hold);

  void AwaitRoom(Subscriber& subscriber);
  void AwaitRetry(Subscriber& subscriber, Clock::time_point at);
  // Has the worker look at it again on its next turn.
  void Reconsider(Subscriber& subscriber);

  // Adds a notice for each subscriber whose wait is over.
  void TakeDue(std::vector<Notice>& notices);
  // When the next is due, as far as time decides that.
  Clock::time_point next_due() const;

 private:
  std::map<const Stream*, std::vector<SubscriberRef>> awaiting_room_;
  std::multimap<Clock::time_point, SubscriberRef> awaiting_retry_;
  std::vector<SubscriberRef> to_reconsider_;
};

}  // namespace pgrt::internal

#endif  // PGRT_DEVICE_SIDELINES_H_
