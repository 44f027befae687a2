#include "device/sidelines.h"

#include "deliver/stream.h"
#include "device/lane.h"

namespace pgrt::internal {

SubscriberRef Sidelines::Park(Subscriber& subscriber, uint8_t hold) {
  if (subscriber.group != nullptr) subscriber.group->lane->Remove(subscriber);
  subscriber.holds |= hold;
  return subscriber.stream->Retain(subscriber);
}

void Sidelines::AwaitRoom(Subscriber& subscriber) {
  awaiting_room_[subscriber.stream.get()].push_back(Park(subscriber, kHeldForRoom));
}

void Sidelines::AwaitRetry(Subscriber& subscriber, Clock::time_point at) {
  awaiting_retry_.emplace(at, Park(subscriber, kHeldForRetry));
}

void Sidelines::Reconsider(Subscriber& subscriber) {
  to_reconsider_.push_back(Park(subscriber, 0));
}

void Sidelines::TakeDue(std::vector<Notice>& notices) {
  for (SubscriberRef& subscriber : std::exchange(to_reconsider_, {})) {
    notices.push_back({std::move(subscriber)});
  }
  for (auto waiting = awaiting_room_.begin(); waiting != awaiting_room_.end();) {
    if (waiting->first->full()) {
      ++waiting;
      continue;
    }
    for (SubscriberRef& subscriber : waiting->second) {
      notices.push_back({std::move(subscriber), kHeldForRoom});
    }
    waiting = awaiting_room_.erase(waiting);
  }
  while (!awaiting_retry_.empty() && awaiting_retry_.begin()->first <= Clock::now()) {
    notices.push_back({std::move(awaiting_retry_.begin()->second), kHeldForRetry});
    awaiting_retry_.erase(awaiting_retry_.begin());
  }
}

Clock::time_point Sidelines::next_due() const {
  const auto has_room = [](const auto& waiting) { return !waiting.first->full(); };
  if (!to_reconsider_.empty() ||
      std::any_of(awaiting_room_.begin(), awaiting_room_.end(), has_room)) {
    return {};
  }
  return awaiting_retry_.empty() ? kNever : awaiting_retry_.begin()->first;
}

}  // namespace pgrt::internal
