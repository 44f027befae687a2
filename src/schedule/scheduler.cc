#include "schedule/scheduler.h"

#include <algorithm>

#include "base/status.h"
#include "deliver/stream.h"

namespace pgrt::internal {
namespace {

// So that a flood of either does not keep the log from being read.
constexpr size_t kNewsAtOnce = 5000;
// Matching gets this long between two reads, or as long as a read takes if that is more.
constexpr Millis kShortestMatchingTurn{2};
// Marks wait this long for other subscribers' changes, or for the poll interval if that is more.
constexpr Millis kShortestWaitForMarks{100};
// Storing positions while a lane has changes left to match would write the row of each of its
// permanent subscriptions, so that waits a little for a better moment.
constexpr Millis kLongestWaitToSave{500};

}  // namespace

Scheduler::Scheduler(Services services, const PositionRef& now)
    : services_(std::move(services)),
      context_(services_.context),
      connection_(context_.Connect()),
      reader_(context_.options.device_id, context_.holder, context_.options.read_chunk_size,
              context_.options.read_chunk_bytes),
      errands_(services_.pool, [hub = context_.hub] { hub->changed.Wake(); }),
      checker_(errands_, static_cast<size_t>(context_.options.pool_size), context_.monitor()),
      checkpoints_(services_.store),
      roster_(services_.registrar, checkpoints_),
      lanes_(roster_, now, static_cast<size_t>(context_.options.read_chunk_bytes)),
      epochs_(context_, connection_, lanes_, checkpoints_),
      recaller_(context_, services_.access, errands_, lanes_),
      live_(context_, reader_, connection_, lanes_, epochs_, recaller_),
      catch_up_(context_, reader_, errands_, roster_, lanes_, live_),
      reviewer_(context_, services_.access, errands_, roster_, lanes_),
      router_(context_, checker_, roster_),
      marker_(roster_, lanes_,
              std::max(kShortestWaitForMarks, Millis(context_.options.poll_interval_ms))),
      pump_(context_, roster_, lanes_, reviewer_, recaller_, router_, marker_),
      loader_(context_, errands_, roster_) {
  checkpoints_.BeginEpoch(now);
}

void Scheduler::Admit(Registration registration) {
  registrations_.Post(std::move(registration));
  context_.hub->changed.Wake();
}

void Scheduler::Stop() {
  stopping_ = true;
  context_.hub->changed.Wake();
}

void Scheduler::Run() {
  for (Clock::time_point next_turn; !stopping_;) {
    TakeNews(next_turn);
    if (!stopping_) next_turn = Turn();
  }
}

void Scheduler::Finish() {
  checkpoints_.NoteClosing();
  context_.hub->changed.Close();
  context_.hub->changed.Take();
  for (Registration& registration : registrations_.Take()) roster_.Admit(std::move(registration));
  roster_.RetireAll();
  loader_.Clear();
  errands_.Discard();
  SavePositions();
  ReportDelays();
  context_.monitor().subscriptions_behind = 0;
  connection_.Close();
}

void Scheduler::TakeNews(Clock::time_point deadline) {
  if (live_.AwaitBell(deadline)) deadline = {};
  const std::vector<MemberRef> changed = context_.hub->changed.Take(deadline, kNewsAtOnce);
  live_.HearBell();
  if (stopping_) checkpoints_.NoteClosing();
  std::vector<Registration> registered = registrations_.Take({}, kNewsAtOnce);
  if (registered.size() == kNewsAtOnce) context_.hub->changed.Wake();
  for (Registration& registration : registered) roster_.Admit(std::move(registration));
  for (const MemberRef& member : changed) roster_.Note(*member, Occasion::kWishesChanged);
  roster_.ReleaseDue();
  if (mark_desk_.TakeNews()) live_.ExpectChanges();
  errands_.Collect();
  reviewer_.TakeAnswers();
}

Clock::time_point Scheduler::Turn() {
  for (Member* member : roster_.TakeToLoad()) loader_.Add(*member);
  if (Clock::now() >= retry_at_) NoteOutcome(Read());

  std::vector<Lane*> lanes = LanesWithWork();
  // So that the next pages are read while these are matched.
  catch_up_.Dispatch(lanes);
  marker_.BeginRound();
  Clock::time_point next_turn =
      pump_.Turn(lanes, std::max<Clock::duration>(kShortestMatchingTurn, live_.last_took()));
  lanes = LanesWithWork();
  next_turn = std::min(next_turn, marker_.EndRound(lanes));
  // Like other marks, these follow the window's events for the stream's other feeds.
  if (!marker_.in_round()) mark_desk_.Answer(lanes_.live(), lanes_.live_at());
  lanes_.Tidy(lanes);
  if (recaller_.TakeNeedToRead()) live_.ExpectChanges();
  reviewer_.Dispatch();
  checker_.Dispatch();
  next_turn =
      std::min({next_turn, catch_up_.Dispatch(lanes), loader_.Dispatch(), recaller_.Dispatch()});
  Publish(lanes);
  Checkpoint(lanes);
  if (failures_ == 0) live_.TendBell();

  const bool may_read_at_once =
      roster_.has_unplaced() || std::any_of(lanes.begin(), lanes.end(),
                                            [&](const Lane* lane) { return live_.IsNear(*lane); });
  const Clock::time_point next_read =
      may_read_at_once ? Clock::time_point() : std::min(live_.next_due(), live_.bell_due());
  return std::min({next_turn, std::max(next_read, retry_at_), checker_.next_due(),
                   roster_.next_due(), next_checkpoint_, save_by_});
}

absl::Status Scheduler::Read() {
  if (roster_.has_unplaced()) {
    std::vector<Member*> members = roster_.TakeUnplaced();
    const absl::Status relocated = epochs_.Relocate(members);
    if (!relocated.ok()) {
      for (Member* member : members) roster_.Note(*member, Occasion::kReleased);
      return relocated;
    }
    lanes_.Place(std::move(members));
    live_.ExpectChanges();
  }
  if (Clock::now() >= live_.next_due()) PGRT_RETURN_IF_ERROR(live_.Poll());
  return live_.AttachNearLanes(LanesWithWork());
}

void Scheduler::NoteOutcome(const absl::Status& status) {
  Monitor& monitor = context_.monitor();
  if (status.ok()) {
    // A turn that had nothing to read proves nothing.
    if (failures_ == 0 || !connection_.connected()) return;
    failures_ = 0;
    lanes_.SetLiveHoldup(outage_ = nullptr);
    monitor.connected = true;
    monitor.Log(LogLevel::kInfo, "reading the log again");
  } else if (status == context_.Fenced()) {
    services_.on_fatal(status);
  } else if (SqlState(status) == "3F000") {
    services_.on_fatal(absl::FailedPreconditionError(
        "the schema postg_realtime has been removed; install it and open the device again"));
  } else if (!absl::IsCancelled(status)) {
    outage_ = HeldUpBy(Cat("cannot read the log: ", Message(status)), outage_);
    lanes_.SetLiveHoldup(outage_);
    monitor.connected = false;
    monitor.Log(LogLevel::kWarning, outage_->cause);
    retry_at_ = Clock::now() + ReconnectDelay(failures_++);
    if (!connection_.connected()) services_.pool.MakeRoomAfter(failures_);
  }
}

std::vector<Lane*> Scheduler::LanesWithWork() const {
  std::vector<Lane*> lanes;
  lanes_.ForEach([&](Lane& lane) {
    if (!lane.at_rest()) lanes.push_back(&lane);
  });
  return lanes;
}

void Scheduler::Publish(const std::vector<Lane*>& lanes) {
  size_t behind = roster_.resting();
  Clock::time_point caught_up_at = lanes_.live_at();
  for (const Lane* lane : lanes) {
    if (!lane->queue.attached()) behind += lane->audience.size();
    if (!lane->reading.was_attached) continue;
    caught_up_at = std::min({caught_up_at, lane->queue.complete_at(),
                             lane->queue.attached() ? kNever : lane->reading.complete_at});
  }
  context_.monitor().subscriptions_behind = static_cast<int64_t>(behind);
  context_.monitor().caught_up_at = caught_up_at;
}

void Scheduler::Checkpoint(const std::vector<Lane*>& lanes) {
  const Clock::time_point now = Clock::now();
  if (now >= next_checkpoint_) {
    next_checkpoint_ = now + context_.heartbeat_interval();
    save_by_ = std::min(save_by_, now + kLongestWaitToSave);
    ReportDelays();
  }
  if (save_by_ == kNever) return;
  const auto is_matching = [](const Lane* lane) {
    return lane->queue.attached() && (!lane->queue.empty() || lane->queue.held_slices() > 0);
  };
  if (now >= save_by_ || std::none_of(lanes.begin(), lanes.end(), is_matching)) SavePositions();
}

void Scheduler::SavePositions() {
  save_by_ = kNever;
  checkpoints_.Save(lanes_.live(), [&](const Member& member) {
    const Lane* const lane = roster_[member].lane;
    return lane != nullptr && lane->queue.attached();
  });
}

void Scheduler::ReportDelays() {
  HoldupTally tally(std::max(5 * context_.heartbeat_interval(), Millis(1000)));
  lanes_.ForEach([&](Lane& lane) { Pump::Tally(lane, tally); });
  loader_.Tally();
  services_.tally_streams(tally);
  context_.monitor().SetDelays(tally.delays());
}

}  // namespace pgrt::internal
