#include "harness/audience.h"

#include <poll.h>

#include <optional>

#include "harness/failure.h"
#include "harness/postgres.h"

namespace bench {

Audience::Audience(pgrt::Device& device, const Settings& settings,
                   const pgrt::StreamOptions& options)
    : patience_(settings.patience), stream_(Must(device.OpenStream(options))) {}

int64_t Audience::Subscribe(const pgrt::SubscriptionSpec& spec, IdRange initial) {
  const auto number = static_cast<int64_t>(members_.size());
  members_.push_back({.handle = Must(stream_->SubscribeAsync(spec, number))});
  ++due_;
  ExpectRows(number, initial);
  return number;
}

void Audience::ExpectRows(int64_t number, IdRange rows) {
  Member& member = members_.at(number);
  member.rows = rows;
  member.seen.assign(rows.count, false);
  due_ += rows.count;
}

void Audience::ExpectGap(int64_t number) {
  members_.at(number).gap_due = true;
  ++due_;
}

void Audience::ExpectError(int64_t number, absl::StatusCode code) {
  members_.at(number).error_due = code;
  ++due_;
}

void Audience::Await() {
  while (due_ > 0) {
    if (!Receive(patience_)) {
      Fail("nothing came for ", patience_.count(), " ms, with ", due_, " deliveries still due");
    }
  }
  while (Receive(std::chrono::milliseconds(0))) {
  }
}

void Audience::AwaitQueued() const {
  pollfd queued{.fd = stream_->fd(), .events = POLLIN, .revents = 0};
  if (poll(&queued, 1, static_cast<int>(patience_.count())) != 1) {
    Fail("nothing was queued for ", patience_.count(), " ms");
  }
}

bool Audience::Receive(std::chrono::milliseconds timeout) {
  const std::optional<pgrt::Batch> batch = Must(stream_->Next(timeout));
  if (!batch) return false;
  Member& member = members_.at(batch->tag());
  const pgrt::BatchKind kind = batch->kind();
  if (kind == pgrt::BatchKind::kEvents) {
    RecordRows(member, *batch);
  } else if ((kind == pgrt::BatchKind::kReady && std::exchange(member.ready_due, false)) ||
             (kind == pgrt::BatchKind::kGap && std::exchange(member.gap_due, false)) ||
             (kind == pgrt::BatchKind::kError &&
              batch->error().code() == std::exchange(member.error_due, absl::StatusCode::kOk))) {
    --due_;
  } else {
    Fail("subscription ", batch->tag(), " got ", batch->ToJson());
  }
  Must(stream_->Ack(*batch));
  return true;
}

void Audience::RecordRows(Member& member, const pgrt::Batch& batch) {
  for (const pgrt::Item item : batch) {
    const int64_t id = ParseInteger(item.value(id_column_).value_or(""));
    if (id < member.rows.first || id >= member.rows.end()) {
      Fail("subscription ", batch.tag(), " got row ", id, ", which is not due to it");
    }
    if (member.seen[id - member.rows.first]) {
      Fail("subscription ", batch.tag(), " got row ", id, " twice");
    }
    if ((item.op() == pgrt::Op::kInitial) != member.ready_due) {
      Fail("subscription ", batch.tag(), " got row ", id, " on the wrong side of `ready`");
    }
    if (check_) check_(id, item);
    member.seen[id - member.rows.first] = true;
    --due_;
  }
}

}  // namespace bench
