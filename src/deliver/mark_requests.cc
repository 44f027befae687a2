#include "deliver/mark_requests.h"

#include <memory>
#include <utility>

namespace pgrt::internal {

void MarkRequests::Add(uint64_t request, Clock::time_point made_at) {
  // The answer to a later one will do.
  if ((goal_ && request <= pursued_) || (!waiting_.empty() && request <= waiting_.back().number)) {
    return;
  }
  if (waiting_.size() == 2) waiting_.pop_back();
  waiting_.push_back({request, made_at});
}

void MarkRequests::Aim(const PositionRef& read, Clock::time_point read_at,
                       const PositionRef& sent) {
  if (sent->epoch != read->epoch || (goal_ && goal_->epoch == read->epoch)) return;
  // A goal in an earlier epoch can no longer be reached.
  bool has_request = goal_ != nullptr;
  while (!waiting_.empty() && waiting_.front().made_at <= read_at) {
    pursued_ = waiting_.front().number;
    waiting_.erase(waiting_.begin());
    has_request = true;
  }
  if (has_request) goal_ = Union(read, sent);
}

void MarkRequests::NoteSending(const PositionRef& position) {
  if (goal_ && position && position->epoch == goal_->epoch) goal_ = Union(goal_, position);
}

PayloadRef MarkRequests::TakeAnswer(const Position& sent) {
  if (!goal_) return nullptr;
  Position window_end{.epoch = sent.epoch, .base = sent.base};
  if (!window_end.Covers(*goal_)) return nullptr;
  goal_ = nullptr;
  auto mark = std::make_shared<Payload>();
  mark->kind = BatchKind::kMark;
  mark->position = Share(std::move(window_end));
  mark->request = pursued_;
  return mark;
}

}  // namespace pgrt::internal
