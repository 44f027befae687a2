#include <chrono>

#include "guard.h"
#include "handles.h"

namespace capi = pgrt::capi;

namespace {

using SubscribeCall = decltype(&pgrt::EventStream::Subscribe);

int32_t SubscribeThrough(SubscribeCall call, pgrt_stream* stream, const char* spec_json,
                         uint64_t tag, pgrt_subscription** subscription, pgrt_error** error) {
  capi::ClearOutput(subscription);
  return capi::Guard(
      error, {{"stream", stream}, {"spec_json", spec_json}, {"subscription", subscription}}, [&] {
        const auto spec = pgrt::SubscriptionSpec::FromJson(spec_json);
        if (!spec.ok()) return spec.status();
        auto handle = std::make_unique<pgrt_subscription>();
        auto accepted = (stream->get().*call)(*spec, tag);
        if (!accepted.ok()) return accepted.status();
        handle->subscription = *std::move(accepted);
        *subscription = handle.release();
        return absl::OkStatus();
      });
}

}  // namespace

int32_t pgrt_stream_open(pgrt_device* device, const pgrt_options* options, pgrt_stream** stream,
                         pgrt_error** error) {
  capi::ClearOutput(stream);
  return capi::Guard(error, {{"device", device}, {"stream", stream}}, [&] {
    const auto settings = capi::OptionsAs<pgrt::StreamOptions>(options);
    if (!settings.ok()) return settings.status();
    auto opened = device->device->OpenStream(*settings);
    if (!opened.ok()) return opened.status();
    auto handle = std::make_unique<pgrt_stream>();
    handle->shared->stream = *std::move(opened);
    *stream = handle.release();
    return absl::OkStatus();
  });
}

int32_t pgrt_stream_subscribe(pgrt_stream* stream, const char* spec_json, uint64_t tag,
                              pgrt_subscription** subscription, pgrt_error** error) {
  return SubscribeThrough(&pgrt::EventStream::Subscribe, stream, spec_json, tag, subscription,
                          error);
}

int32_t pgrt_stream_subscribe_async(pgrt_stream* stream, const char* spec_json, uint64_t tag,
                                    pgrt_subscription** subscription, pgrt_error** error) {
  return SubscribeThrough(&pgrt::EventStream::SubscribeAsync, stream, spec_json, tag, subscription,
                          error);
}

int32_t pgrt_stream_poll(pgrt_stream* stream, int32_t timeout_ms, pgrt_batch_fn on_batch,
                         void* user, pgrt_error** error) {
  return capi::Guard(error, {{"stream", stream}}, [&] {
    if (on_batch == nullptr) return capi::NullArgumentError("on_batch");
    const std::shared_ptr<pgrt_stream::Shared> shared = stream->shared;
    const auto deliver = [&](const pgrt::Batch& batch) {
      // Whoever freed the stream may have freed `user` too.
      if (shared->freed.load(std::memory_order_relaxed)) return absl::CancelledError();
      const pgrt_batch lent{.batch = &batch};
      return on_batch(user, &lent) == 0 ? absl::OkStatus() : absl::CancelledError();
    };
    return shared->stream->Poll(deliver, std::chrono::milliseconds(timeout_ms)).status();
  });
}

int32_t pgrt_stream_next(pgrt_stream* stream, int32_t timeout_ms, pgrt_batch** batch,
                         pgrt_error** error) {
  capi::ClearOutput(batch);
  return capi::Guard(error, {{"stream", stream}, {"batch", batch}}, [&] {
    // Allocated first: a batch taken and then dropped would be covered by the next acknowledgement.
    auto handle = std::make_unique<pgrt_batch>();
    auto next = stream->get().Next(std::chrono::milliseconds(timeout_ms));
    if (!next.ok()) return next.status();
    if (std::optional<pgrt::Batch>& arrived = *next; arrived.has_value()) {
      handle->Own(*std::move(arrived));
      *batch = handle.release();
    }
    return absl::OkStatus();
  });
}

int32_t pgrt_stream_ack(pgrt_stream* stream, const pgrt_batch* batch, pgrt_error** error) {
  return capi::Guard(error, {{"stream", stream}, {"batch", batch}},
                     [&] { return stream->get().Ack(*batch->batch); });
}

int32_t pgrt_stream_reject(pgrt_stream* stream, const pgrt_batch* batch, pgrt_error** error) {
  return capi::Guard(error, {{"stream", stream}, {"batch", batch}},
                     [&] { return stream->get().Reject(*batch->batch); });
}

void pgrt_stream_interrupt(pgrt_stream* stream) {
  if (stream != nullptr) stream->get().Interrupt();
}

int32_t pgrt_stream_fd(const pgrt_stream* stream) {
  return stream == nullptr ? -1 : stream->get().fd();
}

void pgrt_stream_free(pgrt_stream* stream) {
  if (stream == nullptr) return;
  stream->shared->freed.store(true, std::memory_order_relaxed);
  delete stream;
}
