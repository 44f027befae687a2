#include "pgrt/subscription.h"

#include <utility>

#include "deliver/stream.h"

namespace pgrt {
namespace {

absl::Status EmptyHandle() {
  return absl::FailedPreconditionError("the subscription handle is empty");
}

}  // namespace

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
