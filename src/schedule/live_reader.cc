#include "schedule/live_reader.h"

#include <algorithm>

#include "base/status.h"
#include "log/pacing.h"

namespace pgrt::internal {

void LiveReader::ExpectChanges() {
  last_activity_ = Clock::now();
  next_poll_ = std::min(next_poll_, last_activity_ + Millis(1));
}

Clock::time_point LiveReader::next_due() const {
  if (!bell_.MayStaySilent(lanes_.live()->base)) return next_poll_;
  return std::min(next_poll_, polled_at_ + kLongestWaitWithoutBell);
}

bool LiveReader::AwaitBell(Clock::time_point deadline) {
  if (!bell_.armed()) return false;
  const Pipe& wake = *context_.wake_scheduler;
  context_.hub->changed.WaitWith(wake, [&] { connection_.AwaitNotification(wake, deadline); });
  return true;
}

void LiveReader::HearBell() {
  if (!bell_.TakeRing()) return;
  ++context_.monitor().wakeups;
  last_activity_ = next_poll_ = Clock::now();
  if (context_.monitor().live_queries == 0) return;
  context_.hub->bell_has_rung = true;
  context_.hub->changed_queries.Wake();
}

void LiveReader::TendBell() {
  const bool has_queries = context_.monitor().live_queries > 0;
  const absl::Status status = bell_.Tend(has_queries || !lanes_.empty());
  // The next read finds out about a lost connection.
  if (!status.ok() && connection_.connected()) {
    context_.monitor().Log(LogLevel::kWarning,
                           Cat("cannot have writers wake this device: ", Message(status)));
  }
  const bool silent = has_queries && bell_.MayStaySilent(lanes_.live()->base);
  if (!context_.hub->bell_may_stay_silent.exchange(silent) && silent) {
    context_.hub->changed_queries.Wake();
  }
}

absl::Status LiveReader::Poll() {
  const Clock::time_point opened_at = polled_at_ = Clock::now();
  const PositionRef from = lanes_.live();
  bool unchanged = false;
  const bool after_failure = std::exchange(last_poll_failed_, true);
  if (!after_failure && opened_at - last_activity_ > kIdleAfter) {
    PGRT_ASSIGN_OR_RETURN(unchanged, bell_.LookAtLog(*from));
  }
  size_t events = 0;
  if (unchanged) {
    lanes_.NoteNoChange(opened_at);
  } else {
    PGRT_ASSIGN_OR_RETURN(const RecentWindow window, ReadWindow(from, after_failure));
    PGRT_ASSIGN_OR_RETURN(const bool usable,
                          CheckEpoch(window, window.target.xmax < from->base.xmax));
    if (!usable) return absl::OkStatus();
    recaller_.NoteWindow(window, window.state.HasExpired(*from));
    lanes_.Advance(window, opened_at);
    events = Count(window);
    if (events > 0 || !window.crowded_tables.empty()) {
      last_activity_ = opened_at;
      bell_.NoteWrites();
    }
  }
  last_poll_failed_ = false;
  last_took_ = Clock::now() - opened_at;
  // Counted from the window's end: what has gathered since then is waiting already.
  next_poll_ = opened_at + PollDelay(events, opened_at - last_activity_,
                                     Millis(context_.options.poll_interval_ms));
  return absl::OkStatus();
}

absl::StatusOr<RecentWindow> LiveReader::ReadWindow(const PositionRef& from, bool after_failure) {
  constexpr Millis kPauseAfterLargeWindow{50};
  constexpr Millis kPauseAfterError{2000};
  std::vector<int32_t> tables = lanes_.AttachedTables();
  recaller_.AddWatchedTables(tables);
  if (!after_failure && connection_.has_own_backend() && Clock::now() >= read_small_at_) {
    absl::StatusOr<std::optional<RecentWindow>> small =
        reader_.ReadSmall(connection_, parser_, from, tables);
    if (small.ok() && small->has_value()) return **std::move(small);
    if (!connection_.connected()) return small.status();
    // The other way waits for a lock, and has the better words for whatever else is wrong.
    read_small_at_ = Clock::now() + (small.ok() ? kPauseAfterLargeWindow : kPauseAfterError);
  }
  return reader_.ReadRecent(connection_, parser_, from, nullptr, tables);
}

bool LiveReader::IsNear(const Lane& lane) const {
  return !lane.queue.attached() && !lane.reading.under_way && !lane.reading.crowded &&
         !lane.congested() && lane.queue.queued_stretches() <= 1 &&
         lanes_.IsNearLive(*lane.queue.fed_to());
}

absl::Status LiveReader::AttachNearLanes(std::span<Lane* const> lanes) {
  const auto first =
      std::find_if(lanes.begin(), lanes.end(), [&](const Lane* lane) { return IsNear(*lane); });
  if (first == lanes.end()) return absl::OkStatus();
  const PositionRef from = (*first)->queue.fed_to();
  std::vector<Lane*> near;
  std::vector<int32_t> tables;
  for (Lane* lane : std::span(first, lanes.end())) {
    if (!IsNear(*lane) || *lane->queue.fed_to() != *from) continue;
    near.push_back(lane);
    if (tables.empty() || tables.back() != lane->kind.table) tables.push_back(lane->kind.table);
  }
  if (!lanes_.live()->Covers(*from)) {
    PGRT_RETURN_IF_ERROR(Poll());
    if (lanes_.live()->epoch != from->epoch) return absl::OkStatus();
  }
  ExpectChanges();

  RecentWindow window;
  if (*from != *lanes_.live()) {
    PGRT_ASSIGN_OR_RETURN(
        window, reader_.ReadRecent(connection_, parser_, from, &lanes_.live()->base, tables));
    PGRT_ASSIGN_OR_RETURN(const bool usable, CheckEpoch(window, false));
    if (!usable) return absl::OkStatus();
    context_.monitor().catch_up_pages_read += Count(window) > 0 ? 1 : 0;
  }
  for (Lane* lane : near) {
    const int32_t table = lane->kind.table;
    lane->reading.crowded =
        window.state.HasExpired(*from) ||
        std::count(window.crowded_tables.begin(), window.crowded_tables.end(), table) > 0;
    if (lane->reading.crowded) continue;
    for (const StretchRef& stretch : window.stretches) {
      if (stretch->page->events.front().table_id != table) continue;
      lane->queue.Feed(stretch, lane->reading.complete_at);
    }
    lanes_.Attach(*lane);
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> LiveReader::CheckEpoch(const RecentWindow& window, bool went_back) {
  if (window.state.fenced) return context_.Fenced();
  const int64_t epoch = lanes_.live()->epoch;
  if (window.state.epoch == epoch && !went_back) return true;
  // Transaction ids that go back reveal a rewind that left no other trace.
  PGRT_RETURN_IF_ERROR(epochs_.Sync(window.state.epoch == epoch ? epoch : 0));
  return false;
}

size_t LiveReader::Count(const RecentWindow& window) const {
  size_t events = 0;
  for (const StretchRef& stretch : window.stretches) events += stretch->page->events.size();
  context_.monitor().pages_read += events > 0 ? 1 : 0;
  context_.monitor().events_read += static_cast<int64_t>(events);
  return events;
}

}  // namespace pgrt::internal
