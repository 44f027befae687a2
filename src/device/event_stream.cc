// The public handles on a stream and on a subscriber.

#include "pgrt/event_stream.h"

#include "base/status.h"
#include "deliver/stream.h"
#include "device/engine.h"

namespace pgrt {
namespace {

absl::Status EmptyHandle() {
  return absl::FailedPreconditionError("the subscription handle is empty");
}

absl::StatusOr<internal::SubscriberRef> StartSubscriber(internal::Stream& stream,
                                                        const SubscriptionSpec& spec, uint64_t tag,
                                                        bool wait) {
  const std::shared_ptr<internal::Engine> engine = stream.engine();
  if (!engine) return absl::CancelledError("the device is closed");
  auto request = std::make_unique<internal::Request>(internal::Request{.spec = spec});
  PGRT_ASSIGN_OR_RETURN(internal::SubscriberRef subscriber, stream.Enroll(tag, spec.name, wait));
  request->subscriber = subscriber;
  if (wait) {
    PGRT_RETURN_IF_ERROR(engine->SubmitAndWait(std::move(request)));
  } else {
    engine->Submit(std::move(request));
  }
  return subscriber;
}

}  // namespace

EventStream::EventStream(std::shared_ptr<internal::Stream> stream) : stream_(std::move(stream)) {}

EventStream::~EventStream() {
  stream_->Shutdown(absl::OkStatus(), absl::CancelledError("the stream is closed"), true);
}

absl::StatusOr<Subscription> EventStream::Subscribe(const SubscriptionSpec& spec, uint64_t tag) {
  PGRT_ASSIGN_OR_RETURN(auto subscriber, StartSubscriber(*stream_, spec, tag, true));
  return Subscription(std::move(subscriber));
}

absl::StatusOr<Subscription> EventStream::SubscribeAsync(const SubscriptionSpec& spec,
                                                         uint64_t tag) {
  PGRT_ASSIGN_OR_RETURN(auto subscriber, StartSubscriber(*stream_, spec, tag, false));
  return Subscription(std::move(subscriber));
}

absl::StatusOr<size_t> EventStream::Poll(absl::FunctionRef<absl::Status(const Batch&)> on_batch,
                                         std::chrono::milliseconds timeout) {
  // The callback may destroy this object.
  const std::shared_ptr<internal::Stream> stream = stream_;
  return stream->Poll(on_batch, timeout);
}

absl::StatusOr<std::optional<Batch>> EventStream::Next(std::chrono::milliseconds timeout) {
  return stream_->Next(timeout);
}

absl::Status EventStream::Ack(const Batch& batch) { return stream_->Settle(batch, true); }
absl::Status EventStream::Reject(const Batch& batch) { return stream_->Settle(batch, false); }
void EventStream::Interrupt() { stream_->Interrupt(); }
int EventStream::fd() const { return stream_->fd(); }

std::string_view MatchModeName(MatchMode mode) {
  static constexpr std::string_view kNames[] = {"unknown", "indexed", "scanned", "indexed_postgres",
                                                "postgres"};
  const auto index = static_cast<size_t>(mode);
  return kNames[index < std::size(kNames) ? index : 0];
}

Subscription& Subscription::operator=(Subscription&& other) noexcept {
  if (this != &other) {
    const Subscription replaced(std::exchange(subscriber_, std::move(other.subscriber_)));
  }
  return *this;
}

Subscription::~Subscription() {
  if (subscriber_) subscriber_->stream->Drop(*subscriber_, false);
}

std::string Subscription::id() const {
  return subscriber_ ? subscriber_->stream->IdOf(*subscriber_) : std::string();
}

uint64_t Subscription::tag() const { return subscriber_ ? subscriber_->tag : 0; }

absl::Status Subscription::Pause() {
  return subscriber_ ? subscriber_->stream->SetPaused(*subscriber_, true) : EmptyHandle();
}

absl::Status Subscription::Resume() {
  return subscriber_ ? subscriber_->stream->SetPaused(*subscriber_, false) : EmptyHandle();
}

absl::Status Subscription::Cancel() {
  if (!subscriber_) return EmptyHandle();
  subscriber_->stream->Drop(*subscriber_, true);
  return absl::OkStatus();
}

absl::StatusOr<std::string> Subscription::position() const {
  if (!subscriber_) return EmptyHandle();
  const internal::PositionRef position = subscriber_->stream->PositionOf(*subscriber_);
  if (!position)
    return absl::FailedPreconditionError("the subscription has no position before ready");
  return position->Encode();
}

absl::StatusOr<MatchMode> Subscription::match_mode() const {
  if (!subscriber_) return EmptyHandle();
  const std::optional<MatchMode> mode = subscriber_->stream->MatchModeOf(*subscriber_);
  if (!mode) return absl::FailedPreconditionError("the subscription's spec has not been accepted");
  return *mode;
}

}  // namespace pgrt
