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
    const Subscription replaced(std::exchange(member_, std::move(other.member_)));
  }
  return *this;
}

Subscription::~Subscription() {
  if (member_) member_->stream->Drop(*member_, false);
}

std::string Subscription::id() const { return member_ ? member_->id() : std::string(); }

uint64_t Subscription::tag() const { return member_ ? member_->tag : 0; }

absl::Status Subscription::Pause() {
  return member_ ? member_->stream->SetPaused(*member_, true) : EmptyHandle();
}

absl::Status Subscription::Resume() {
  return member_ ? member_->stream->SetPaused(*member_, false) : EmptyHandle();
}

absl::Status Subscription::Cancel() {
  if (!member_) return EmptyHandle();
  member_->stream->Drop(*member_, true);
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> Subscription::Mark() {
  if (!member_) return EmptyHandle();
  return member_->stream->RequestMark(*member_);
}

absl::Status Subscription::SetLimit(int64_t limit) {
  return member_ ? member_->stream->SetLimit(*member_, limit) : EmptyHandle();
}

std::vector<Dependency> Subscription::dependencies() const {
  return member_ ? member_->stream->DependenciesOf(*member_) : std::vector<Dependency>();
}

absl::StatusOr<std::string> Subscription::position() const {
  if (!member_) return EmptyHandle();
  const internal::PositionRef position = member_->stream->PositionOf(*member_);
  if (!position)
    return absl::FailedPreconditionError("the subscription has no position before ready");
  return position->Encode();
}

absl::StatusOr<MatchMode> Subscription::match_mode() const {
  if (!member_) return EmptyHandle();
  const std::optional<MatchMode> mode = member_->stream->MatchModeOf(*member_);
  if (!mode) return absl::FailedPreconditionError("the subscription's spec has not been accepted");
  return *mode;
}

SubscriptionStatistics Subscription::statistics() const {
  return member_ ? member_->stream->StatisticsOf(*member_) : SubscriptionStatistics{"ended"};
}

}  // namespace pgrt
