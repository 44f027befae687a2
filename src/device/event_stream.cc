#include "pgrt/event_stream.h"

#include "base/status.h"
#include "deliver/stream.h"
#include "device/engine.h"

namespace pgrt {
namespace {

absl::StatusOr<internal::MemberRef> StartSubscriber(const std::shared_ptr<internal::Engine>& engine,
                                                    internal::Stream& stream,
                                                    const SubscriptionSpec& spec, uint64_t tag,
                                                    bool wait) {
  if (!engine) return absl::CancelledError("the device is closed");
  auto request = std::make_unique<internal::Request>(internal::Request{.spec = spec});
  PGRT_ASSIGN_OR_RETURN(internal::MemberRef member, stream.Enroll(tag, spec, wait));
  request->member = member;
  if (wait) {
    PGRT_RETURN_IF_ERROR(engine->SubmitAndWait(std::move(request)));
  } else {
    engine->Submit(std::move(request));
  }
  return member;
}

}  // namespace

EventStream::EventStream(std::shared_ptr<internal::Stream> stream,
                         std::weak_ptr<internal::Engine> engine)
    : stream_(std::move(stream)), engine_(std::move(engine)) {}

EventStream::~EventStream() {
  stream_->Shutdown(absl::OkStatus(), absl::CancelledError("the stream is closed"), true);
}

absl::StatusOr<Subscription> EventStream::Subscribe(const SubscriptionSpec& spec, uint64_t tag) {
  PGRT_ASSIGN_OR_RETURN(auto subscriber,
                        StartSubscriber(engine_.lock(), *stream_, spec, tag, true));
  return Subscription(std::move(subscriber));
}

absl::StatusOr<Subscription> EventStream::SubscribeAsync(const SubscriptionSpec& spec,
                                                         uint64_t tag) {
  PGRT_ASSIGN_OR_RETURN(auto subscriber,
                        StartSubscriber(engine_.lock(), *stream_, spec, tag, false));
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

}  // namespace pgrt
