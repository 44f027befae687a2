#include "deliver/stream.h"

#include <algorithm>
#include <utility>

#include "base/prefetch.h"
#include "base/status.h"

namespace pgrt::internal {

absl::StatusOr<std::shared_ptr<Stream>> Stream::Create(const StreamOptions& options,
                                                       std::shared_ptr<Hub> hub,
                                                       std::weak_ptr<Engine> engine) {
  std::shared_ptr<Stream> stream(new Stream(options, std::move(hub), std::move(engine)));
  PGRT_ASSIGN_OR_RETURN(stream->readable_, Pipe::Create());
  PGRT_ASSIGN_OR_RETURN(stream->interrupt_pipe_, Pipe::Create());
  return stream;
}

std::string Stream::IdOf(const Subscriber& subscriber) const {
  return subscriber.permanence ? subscriber.permanence->name : hub_->RowId(subscriber.number);
}

absl::Status Stream::SetPaused(Subscriber& subscriber, bool paused) {
  const Lock lock(mutex_);
  if (subscriber.ended) return absl::FailedPreconditionError("the subscription has ended");
  if (subscriber.paused != paused) {
    subscriber.paused = paused;
    Notify(subscriber);
    may_load_.notify_all();
  }
  return absl::OkStatus();
}

void Stream::Drop(Subscriber& subscriber, bool cancelled) {
  const Lock lock(mutex_);
  if (subscriber.ended) return;
  subscriber.cancelled = cancelled;
  EndLocked(subscriber, absl::OkStatus(), true);
}

PositionRef Stream::PositionOf(const Subscriber& subscriber) const {
  const Lock lock(mutex_);
  return PositionLocked(subscriber);
}

std::optional<MatchMode> Stream::MatchModeOf(const Subscriber& subscriber) const {
  const Lock lock(mutex_);
  if (subscriber.match_mode == 0) return std::nullopt;
  return static_cast<MatchMode>(subscriber.match_mode);
}

absl::StatusOr<SubscriberRef> Stream::Enroll(uint64_t tag, const std::string& name, bool silent) {
  auto subscriber = std::make_shared<Subscriber>(shared_from_this(), tag, hub_->next_number++);
  if (!name.empty()) subscriber->permanence = std::make_unique<Permanence>(Permanence{name});
  subscriber->silent = silent;
  const Lock lock(mutex_);
  PGRT_RETURN_IF_ERROR(final_);
  subscriber->place_in_stream = static_cast<uint32_t>(members_.size());
  members_.push_back(subscriber);
  ++active_members_;
  return subscriber;
}

bool Stream::Accept(Subscriber& subscriber, MatchMode mode) {
  const Lock lock(mutex_);
  if (subscriber.ended && subscriber.silent) return false;
  subscriber.silent = false;
  subscriber.match_mode = static_cast<uint8_t>(mode);
  return true;
}

absl::Status Stream::SendInitial(Subscriber& subscriber, PayloadRef payload,
                                 Clock::time_point deadline) {
  Lock lock(mutex_);
  if (!may_load_.wait_until(lock, deadline,
                            [&] { return subscriber.ended || (!full_ && !subscriber.paused); })) {
    return absl::DeadlineExceededError(
        "the initial load stalled because its rows were not taken; poll the stream, or raise "
        "initial_timeout_ms");
  }
  if (subscriber.ended) return absl::CancelledError("the subscription has ended");
  hub_->monitor.items_delivered += std::ssize(payload->items);
  ++hub_->monitor.batches_delivered;
  const size_t page_bytes = payload->page->bytes();
  Push(subscriber, std::move(payload), page_bytes);
  Announce();
  return absl::OkStatus();
}

void Stream::SendReady(Subscriber& subscriber, const PositionRef& start) {
  auto ready = std::make_shared<const Payload>(
      Payload{.kind = BatchKind::kReady, .position = start, .shape = subscriber.filter.shape});
  const Lock lock(mutex_);
  if (subscriber.ended) return;
  subscriber.floor = start;
  Push(subscriber, std::move(ready));
  // With no initial rows before it, there is nothing to acknowledge.
  if (subscriber.sent == 1) {
    subscriber.settled = 1;
    subscriber.acked = start;
  }
  Announce();
}

void Stream::End(Subscriber& subscriber, const absl::Status& status) {
  const Lock lock(mutex_);
  EndLocked(subscriber, status, false);
}

bool Stream::HasEnded(const Subscriber& subscriber) const { return WishesOf(subscriber).ended; }

void Stream::Forget(Subscriber& subscriber) {
  const Lock lock(mutex_);
  const uint32_t place = subscriber.place_in_stream;
  members_.back()->place_in_stream = place;
  std::swap(members_[place], members_.back());
  members_.pop_back();
}

void Stream::EndTemporary(const absl::Status& status) {
  const Lock lock(mutex_);
  for (const SubscriberRef& member : members_) {
    if (!member->permanence) EndLocked(*member, status, false);
  }
}

void Stream::Shutdown(const absl::Status& status, const absl::Status& final, bool discard) {
  const Lock lock(mutex_);
  final_.Update(final);
  for (const SubscriberRef& member : members_) {
    if (discard && !member->ended) member->silent = true;
    EndLocked(*member, status, false);
  }
  // Queued batches keep their subscribers alive, and those the stream.
  while (discard && !queue_.empty()) Pop();
  Announce();
}

void Stream::Deliver(std::vector<Parcel>& parcels, const PositionRef& before, size_t page_bytes,
                     std::vector<Subscriber*>& refused) {
  int64_t batches = 0;
  int64_t items = 0;
  int64_t gaps = 0;
  const Lock lock(mutex_);
  const bool was_full = full_;
  for (size_t index = 0; index < parcels.size(); ++index) {
    if (index + 2 * kPrefetchDistance < parcels.size()) {
      Prefetch(parcels[index + 2 * kPrefetchDistance].subscriber);
      Prefetch(
          &std::as_const(members_)[parcels[index + kPrefetchDistance].subscriber->place_in_stream]);
    }
    Parcel& parcel = parcels[index];
    Subscriber& subscriber = *parcel.subscriber;
    if (was_full || subscriber.paused || subscriber.rewinding || subscriber.ended) {
      if (refused.empty() || refused.back() != &subscriber) refused.push_back(&subscriber);
      continue;
    }
    if (subscriber.floor && before->Covers(*subscriber.floor)) subscriber.floor = nullptr;
    if (subscriber.settled == subscriber.sent) subscriber.acked = Union(before, subscriber.floor);
    ++batches;
    items += std::ssize(parcel.payload->items);
    gaps += parcel.payload->kind == BatchKind::kGap ? 1 : 0;
    Push(subscriber, std::move(parcel.payload));
  }
  if (batches == 0) return;
  queue_.back().bytes += page_bytes;
  queued_bytes_ += static_cast<int64_t>(page_bytes);
  Announce();
  hub_->monitor.batches_delivered += batches;
  hub_->monitor.items_delivered += items;
  hub_->monitor.gaps += gaps;
}

Stream::Wishes Stream::WishesOf(const Subscriber& subscriber) const {
  const Lock lock(mutex_);
  return {subscriber.ended, subscriber.cancelled, subscriber.paused, subscriber.rewinding,
          subscriber.loose_gap != 0 && subscriber.loose_gap <= subscriber.dropped_through};
}

SubscriberRef Stream::Retain(const Subscriber& subscriber) const {
  const Lock lock(mutex_);
  return members_[subscriber.place_in_stream];
}

void Stream::Follow(Subscriber& subscriber, const Cursor& cursor) {
  const Lock lock(mutex_);
  if (!subscriber.ended) subscriber.cursor = &cursor;
}

void Stream::Rest(Subscriber& subscriber) {
  const Lock lock(mutex_);
  if (subscriber.cursor == nullptr) return;
  subscriber.floor = Union(subscriber.cursor->Get(), subscriber.floor);
  subscriber.cursor = nullptr;
}

Millis Stream::Rewind(Subscriber& subscriber) {
  const Lock lock(mutex_);
  subscriber.rewinding = false;
  subscriber.floor = subscriber.acked;
  subscriber.rejections = std::min<uint8_t>(subscriber.rejections, 60) + 1;
  return Backoff(subscriber.rejections - 1, Millis(options_.retry_min_ms),
                 Millis(options_.retry_max_ms));
}

void Stream::Reset(Subscriber& subscriber, const PositionRef& position) {
  const Lock lock(mutex_);
  if (subscriber.ended) return;
  subscriber.settled = subscriber.dropped_through = subscriber.sent;
  subscriber.floor = subscriber.acked = position;
}

void Stream::SendGap(Subscriber& subscriber, GapReason reason, PositionRef position) {
  const Lock lock(mutex_);
  if (subscriber.ended) return;
  // The worker will come by again once it has moved the subscriber back.
  if (subscriber.rewinding) {
    if (!position) subscriber.loose_gap = subscriber.dropped_through;
    return;
  }
  if (subscriber.settled == subscriber.sent) subscriber.acked = subscriber.floor;
  if (position) {
    subscriber.floor = std::move(position);
  } else {
    subscriber.loose_gap = subscriber.sent + 1;
  }
  Push(subscriber, MakeSignal(BatchKind::kGap, subscriber.floor, reason));
  ++hub_->monitor.gaps;
  Announce();
}

void Stream::AddTo(Statistics& statistics) const {
  const Lock lock(mutex_);
  statistics.subscriptions += active_members_;
  statistics.queued_batches += std::ssize(queue_);
  statistics.queued_items += queued_items_;
  statistics.queued_bytes += queued_bytes_;
}

void Stream::Push(Subscriber& subscriber, PayloadRef payload, size_t page_bytes) {
  const size_t items = std::max<size_t>(payload->items.size(), 1);
  const size_t bytes = page_bytes + sizeof(Queued) + items * sizeof(Payload::Item);
  queue_.push_back(
      {Batch(members_[subscriber.place_in_stream], std::move(payload), ++subscriber.sent), bytes});
  queued_items_ += static_cast<int64_t>(items);
  queued_bytes_ += static_cast<int64_t>(bytes);
}

void Stream::Announce() {
  if (queued_items_ >= options_.max_queued_items || queued_bytes_ >= options_.max_queued_bytes) {
    full_ = true;
  }
  if (!std::exchange(raised_, true)) readable_->Raise();
}

void Stream::EndLocked(Subscriber& subscriber, const absl::Status& status, bool drop_queued) {
  if (subscriber.ended) return;
  subscriber.acked = PositionLocked(subscriber);
  subscriber.cursor = nullptr;
  subscriber.ended = true;
  --active_members_;
  if (drop_queued) subscriber.settled = subscriber.dropped_through = subscriber.sent;
  if (!subscriber.silent) {
    if (!status.ok()) ++hub_->monitor.errors;
    Push(subscriber, MakeSignal(status.ok() ? BatchKind::kClosed : BatchKind::kError, nullptr,
                                GapReason::kNone, status));
    Announce();
  }
  may_load_.notify_all();
  Notify(subscriber);
}

PositionRef Stream::PositionLocked(const Subscriber& subscriber) {
  if (subscriber.settled < subscriber.sent || subscriber.rewinding || subscriber.ended) {
    return subscriber.acked;
  }
  const PositionRef sent =
      Union(subscriber.cursor != nullptr ? subscriber.cursor->Get() : nullptr, subscriber.floor);
  // A page's batch can be acknowledged before the cursor has moved over that page.
  const bool comparable = sent && subscriber.acked && subscriber.acked->epoch == sent->epoch;
  return comparable ? Union(sent, subscriber.acked) : sent;
}

void Stream::Notify(const Subscriber& subscriber) {
  hub_->worker.Post({members_[subscriber.place_in_stream]});
}

}  // namespace pgrt::internal
