// The part of `Stream` that keeps its members, from enrolling to forgetting them.

#include <algorithm>
#include <thread>
#include <utility>

#include "base/status.h"
#include "deliver/stream.h"
#include "spec/live_spec.h"

namespace pgrt::internal {
namespace {

// `changed_at` is as `Ledger::oldest_change`. The age is zero only if there is no change.
int64_t AgeMillis(int64_t changed_at) {
  return changed_at == 0 ? 0 : std::max<int64_t>((WallMicros() - changed_at) / 1000, 1);
}

}  // namespace

std::string Member::id() const { return name ? *name : stream->hub().RowId(number); }

absl::StatusOr<std::shared_ptr<Stream>> Stream::Create(const StreamOptions& options,
                                                       std::shared_ptr<Hub> hub) {
  std::shared_ptr<Stream> stream(new Stream(options, std::move(hub)));
  PGRT_ASSIGN_OR_RETURN(stream->readable_, Pipe::Create());
  PGRT_ASSIGN_OR_RETURN(stream->interrupt_pipe_, Pipe::Create());
  return stream;
}

absl::StatusOr<MemberRef> Stream::Enroll(uint64_t tag, const SubscriptionSpec& spec, bool silent) {
  const uint64_t number = hub_->next_number++;
  MemberRef member = spec.shared
                         ? std::make_shared<Replica>(shared_from_this(), tag, number, spec.name)
                         : std::make_shared<Member>(shared_from_this(), tag, number, spec.name);
  const bool live = IsLive(spec);
  const Lock lock(mutex_);
  PGRT_RETURN_IF_ERROR(final_);
  StateOf(*member).silent = silent;
  StateOf(*member).live = live;
  StateOf(*member).shared = spec.shared;
  if (live) queries_[member.get()] = {spec.limit, !spec.order_by.empty()};
  member->place_in_stream_ = static_cast<uint32_t>(members_.size());
  members_.push_back(member);
  ++active_members_;
  return member;
}

bool Stream::Accept(Member& member, MatchMode mode) {
  const Lock lock(mutex_);
  Member::State& state = StateOf(member);
  if (state.ledger.ended() && state.silent) return false;
  state.silent = false;
  state.match_mode = static_cast<uint8_t>(mode);
  holdups_.erase(&member);
  return true;
}

MemberRef Stream::Retain(const Member& member) const {
  const Lock lock(mutex_);
  return members_[member.place_in_stream_];
}

void Stream::Forget(Member& member) {
  // It may hold the last reference to this stream, so it is dropped after the lock.
  MemberRef forgotten;
  const Lock lock(mutex_);
  if (StateOf(member).live) queries_.erase(&member);
  const uint32_t place = member.place_in_stream_;
  members_.back()->place_in_stream_ = place;
  std::swap(members_[place], members_.back());
  forgotten = std::move(members_.back());
  members_.pop_back();
}

absl::Status Stream::SetPaused(Member& member, bool paused) {
  const Lock lock(mutex_);
  Member::State& state = StateOf(member);
  if (state.ledger.ended()) return absl::FailedPreconditionError("the subscription has ended");
  if (std::exchange(state.paused, paused) != paused) NoteChangedWishes(member);
  return absl::OkStatus();
}

void Stream::Drop(Member& member, bool cancelled) {
  const Lock lock(mutex_);
  if (StateOf(member).ledger.ended()) return;
  StateOf(member).cancelled = cancelled;
  EndLocked(member, absl::OkStatus(), true);
}

void Stream::End(Member& member, const absl::Status& status) {
  const Lock lock(mutex_);
  EndLocked(member, status, false);
}

void Stream::EndTemporary(const absl::Status& status) {
  const Lock lock(mutex_);
  for (const MemberRef& member : members_) {
    if (!member->name) EndLocked(*member, status, false);
  }
}

void Stream::Shutdown(const absl::Status& status, const absl::Status& final, bool discard) {
  const Lock lock(mutex_);
  final_.Update(final);
  for (const MemberRef& member : members_) {
    if (discard && !StateOf(*member).ledger.ended()) StateOf(*member).silent = true;
    EndLocked(*member, status, false);
    // Another replica is about to deliver the same.
    if (member->shared()) WithholdLocked(*member);
  }
  // Queued batches keep their members alive, and those the stream.
  while (discard && !queue_.empty()) Pop();
  Announce();
}

void Stream::EndLocked(Member& member, const absl::Status& status, bool drop_queued) {
  Member::State& state = StateOf(member);
  if (state.ledger.ended()) return;
  const uint64_t last = state.ledger.SendLast(CursorOf(state), drop_queued);
  state.cursor = nullptr;
  --active_members_;
  holdups_.erase(&member);
  mark_requests_.erase(&member);
  unsettled_answers_.erase(&member);
  if (!state.silent) {
    if (!status.ok()) ++hub_->monitor.errors;
    const BatchKind kind = status.ok() ? BatchKind::kClosed : BatchKind::kError;
    Push(member, MakeSignal(kind, nullptr, GapReason::kNone, status), last);
    Announce();
  }
  if (state.shared) NoteEnded(member);
  NoteChangedWishes(member);
}

void Stream::NoteChangedWishes(const Member& member) {
  may_load_.NotifyAll();
  Inbox<MemberRef>& inbox = StateOf(member).live ? hub_->changed_queries : hub_->changed;
  inbox.Post(MemberRef(members_[member.place_in_stream_]));
}

Wishes Stream::WishesOf(const Member& member) const {
  const Lock lock(mutex_);
  const Member::State& state = StateOf(member);
  const Phase phase = state.shared ? TenureOf(member).phase : Phase::kServing;
  return {state.ledger.ended(), state.cancelled, state.ready,
          state.paused || phase != Phase::kServing,
          state.ledger.rewinding() || phase == Phase::kAssigned};
}

PositionRef Stream::PositionOf(const Member& member) const {
  const Lock lock(mutex_);
  const Member::State& state = StateOf(member);
  return state.ledger.Acknowledged(CursorOf(state));
}

std::optional<MatchMode> Stream::MatchModeOf(const Member& member) const {
  const Lock lock(mutex_);
  const uint8_t mode = StateOf(member).match_mode;
  return mode == 0 ? std::nullopt : std::optional(static_cast<MatchMode>(mode));
}

void Stream::SetHoldup(const Member& member, HoldupRef holdup) {
  const Lock lock(mutex_);
  if (!holdup || StateOf(member).ledger.ended()) {
    holdups_.erase(&member);
    return;
  }
  // One holdup that follows another has lasted since the first began.
  HoldupRef& known = holdups_[&member];
  if (!known) {
    known = std::move(holdup);
  } else if (known->cause != holdup->cause) {
    known = HeldUpBy(holdup->cause, known);
  }
}

SubscriptionStatistics Stream::StatisticsOf(const Member& member) const {
  const Lock lock(mutex_);
  const Member::State& state = StateOf(member);
  SubscriptionStatistics statistics{.unacknowledged_batches =
                                        static_cast<int64_t>(state.ledger.unacknowledged())};
  statistics.oldest_unacknowledged_ms = AgeMillis(state.ledger.oldest_change());
  const auto query = queries_.find(&member);
  if (query != queries_.end() && query->second.report)
    statistics.level = query->second.report->level;
  const auto own = holdups_.find(&member);
  HoldupRef holdup = own != holdups_.end() ? own->second : nullptr;
  if (!holdup && state.cursor != nullptr) holdup = state.cursor->holdup();
  if (state.ledger.ended() || state.paused) {
    statistics.state = state.ledger.ended() ? "ended" : "paused";
    if (state.shared) AddTenure(member, statistics);
    return statistics;
  }
  const bool live = state.cursor != nullptr && !holdup;
  statistics.state = !state.ready ? "starting" : (live ? "live" : "behind");
  if (state.shared) AddTenure(member, statistics);
  if (holdup) {
    statistics.delay = holdup->cause;
    statistics.delayed_ms = holdup->age_ms();
  }
  return statistics;
}

int64_t Stream::FindOldestChange() {
  // Looking at every member spares sending and acknowledging any work for this. So that frequent
  // calls cost little, an answer stands for a microsecond per member.
  if (Clock::now() < oldest_change_until_) return oldest_change_;
  constexpr size_t kMembersPerLock = 4096;
  int64_t oldest = 0;
  for (size_t place = 0; place < members_.size();) {
    const int64_t own = StateOf(*members_[place]).ledger.oldest_change();
    if (own != 0 && (oldest == 0 || own < oldest)) oldest = own;
    if (++place % kMembersPerLock != 0) continue;
    const Unlock unlock(mutex_);
    std::this_thread::yield();
  }
  oldest_change_until_ = Clock::now() + Micros(members_.size());
  return oldest_change_ = oldest;
}

void Stream::AddTo(Statistics& statistics) {
  const Lock lock(mutex_);
  statistics.subscriptions += active_members_;
  statistics.queued_batches += static_cast<int64_t>(queue_.size());
  statistics.queued_items += queue_.items();
  statistics.queued_bytes += queue_.bytes();
  statistics.oldest_unacknowledged_ms =
      std::max(statistics.oldest_unacknowledged_ms, AgeMillis(FindOldestChange()));
}

void Stream::AddTo(HoldupTally& tally) const {
  const Lock lock(mutex_);
  for (const auto& held : holdups_) {
    if (!StateOf(*held.first).paused) tally.Add(held.second, 1);
  }
}

}  // namespace pgrt::internal
