#include "live/followers.h"

#include <algorithm>

namespace pgrt::internal {
namespace {

// Whether rows of one plan can be turned into rows of the other by `enter`, `update` and `leave`.
bool HaveSameForm(const Plan& a, const Plan& b) {
  return &a == &b || (a.members == b.members && a.output->table->key == b.output->table->key);
}

}  // namespace

Followers::Followers(const Context& context, QuerySet& queries, Store& store, Registrar& registrar)
    : queries_(queries),
      store_(store),
      registrar_(registrar),
      batcher_({context.options.read_chunk_size, context.options.read_chunk_bytes}) {}

void Followers::Admit(QueryRegistration registration) {
  Member& member = *registration.member;
  if (!registration.recompiled) {
    member.seat = seats_.Take();
    ++size_;
    seats_[member.seat] = {.member = &member,
                           .wants_marks = registration.query.marks,
                           .has_copy = registration.query.resumes};
  }
  if (member.seat == Member::kNoSeat) return;
  Attach(seats_[member.seat], std::move(registration.query), std::move(registration.viewer));
  NoteWishes(member);
}

void Followers::Attach(Follower& follower, CompiledQuery compiled, ViewerRef viewer) {
  const Member& member = *follower.member;
  LiveQuery& query =
      queries_.Obtain(std::move(compiled), std::move(viewer), member.stream->LimitOf(member));
  follower.query = &query;
  follower.place = static_cast<uint32_t>(query.followers.size());
  follower.joined_at = Clock::now();
  query.followers.push_back(member.seat);
}

void Followers::Detach(Follower& follower) {
  LeaveCursor(follower);
  LiveQuery* const query = std::exchange(follower.query, nullptr);
  if (query == nullptr) return;
  seats_[query->followers.back()].place = follower.place;
  query->followers[follower.place] = query->followers.back();
  query->followers.pop_back();
  if (query->followers.empty()) queries_.Remove(*query);
}

void Followers::NoteWishes(Member& member) {
  if (member.seat == Member::kNoSeat) return;
  Follower& follower = seats_[member.seat];
  const Wishes wishes = member.stream->WishesOf(member);
  if (wishes.ended) return Retire(follower);
  if (wishes.rewinding) Rewind(follower);
  if (!wishes.paused && follower.wait == Follower::Wait::kForWishes) {
    follower.wait = Follower::Wait::kNone;
  }
  if (follower.query == nullptr) return;
  if (follower.query->limit != member.stream->LimitOf(member)) ChangeLimit(follower);
  if (follower.query->state == LiveQuery::State::kCurrent) due_.push_back(member.seat);
}

void Followers::ChangeLimit(Follower& follower) {
  const LiveQuery& query = *follower.query;
  CompiledQuery compiled{.plan = query.plan, .filters = {}, .spec_json = query.spec_json};
  for (const LiveQuery::Watch& watch : query.watches) {
    compiled.filters.push_back({watch.filter.shape, watch.filter.operands.Copy()});
  }
  ViewerRef viewer = query.viewer;
  Detach(follower);
  Attach(follower, std::move(compiled), std::move(viewer));
}

void Followers::Rewind(Follower& follower) {
  Member& member = *follower.member;
  LeaveCursor(follower);
  follower.sent = nullptr;
  follower.owes_ready = !member.stream->HasTakenReady(member);
  follower.wait = Follower::Wait::kForRetry;
  retries_.emplace(Clock::now() + member.stream->Rewind(member), member.seat);
}

void Followers::Retire(Follower& follower) {
  Member& member = *follower.member;
  Detach(follower);
  if (!closing_) store_.RemoveRow(member.id());
  seats_.Free(std::exchange(member.seat, Member::kNoSeat));
  --size_;
  member.stream->Forget(member);
}

void Followers::RetireAll() {
  for (uint32_t seat = 0; seat < seats_.limit(); ++seat) {
    if (seats_[seat].member != nullptr) Retire(seats_[seat]);
  }
  awaiting_room_.clear();
}

Clock::time_point Followers::ReleaseDue() {
  std::erase_if(awaiting_room_, [&](const auto& waiting) {
    if (waiting.first->full()) return false;
    for (const uint32_t seat : waiting.second) Release(seat, Follower::Wait::kForRoom);
    return true;
  });
  while (!retries_.empty() && retries_.begin()->first <= Clock::now()) {
    Release(retries_.extract(retries_.begin()).mapped(), Follower::Wait::kForRetry);
  }
  return retries_.empty() ? kNever : retries_.begin()->first;
}

void Followers::Release(uint32_t seat, Follower::Wait wait) {
  if (seats_[seat].wait != wait) return;
  seats_[seat].wait = Follower::Wait::kNone;
  due_.push_back(seat);
}

void Followers::LeaveCursor(Follower& follower) {
  if (!std::exchange(follower.on_cursor, false)) return;
  --on_cursor_;
  follower.member->stream->Leave(*follower.member);
}

void Followers::Publish(LiveQuery& query, const Moment& moment) {
  for (const uint32_t seat : query.followers) Serve(seats_[seat], moment);
}

void Followers::Serve(Follower& follower, const Moment& moment) {
  if (follower.wait != Follower::Wait::kNone || moment.taken_at < follower.joined_at) return;
  const LiveQuery& query = *follower.query;
  Member& member = *follower.member;
  if (!follower.on_cursor && follower.sent != query.held && member.stream->full()) {
    return Block(follower);
  }
  std::vector<PayloadRef> from_scratch;
  std::span<const PayloadRef> batches;
  if (!follower.sent || !HaveSameForm(*follower.sent_plan, *query.plan)) {
    batches = from_scratch = BatchesFromScratch(follower, moment.position);
  } else if (follower.sent != query.held) {
    batches = batcher_.Changes(query.plan, follower.sent, query.held, moment.position);
  }

  const bool has_news = !batches.empty();
  if (has_news || !follower.on_cursor) {
    const bool current = query.state == LiveQuery::State::kCurrent;
    if (!member.stream->SendResult(member, batches, moment.position,
                                   current ? &cursor_ : nullptr)) {
      return Block(follower);
    }
    if (has_news) NoteSent(member.stream);
    if (current && !std::exchange(follower.on_cursor, true)) ++on_cursor_;
  }
  // `ready` is as good as a mark.
  const bool ended_with_ready = std::exchange(follower.owes_ready, false);
  follower.owes_mark =
      follower.wants_marks && !ended_with_ready && (has_news || follower.owes_mark);
  if (follower.owes_mark) to_mark_.push_back(member.seat);
  follower.has_copy = true;
  follower.sent = query.held;
  if (follower.sent_plan != query.plan) follower.sent_plan = query.plan;
}

std::vector<PayloadRef> Followers::BatchesFromScratch(const Follower& follower,
                                                      const PositionRef& position) {
  const LiveQuery& query = *follower.query;
  std::vector<PayloadRef> batches = batcher_.Initial(*query.plan, query.held->result());
  if (follower.has_copy) batches.insert(batches.begin(), MakeSignal(BatchKind::kReset, nullptr));
  if (follower.owes_ready) batches.push_back(MakeSignal(BatchKind::kReady, position));
  return batches;
}

void Followers::NoteSent(const std::shared_ptr<Stream>& stream) {
  // Waking a consumer costs more than working out a result.
  constexpr size_t kResultsPerWaking = 128;
  if (to_wake_ != stream) {
    WakeConsumer();
    to_wake_ = stream;
  }
  if (++unannounced_ == kResultsPerWaking) WakeConsumer();
}

void Followers::WakeConsumer() {
  unannounced_ = 0;
  if (to_wake_) std::exchange(to_wake_, nullptr)->AnnounceResults();
}

void Followers::Block(Follower& follower) {
  Member& member = *follower.member;
  LeaveCursor(follower);
  const Wishes wishes = member.stream->WishesOf(member);
  if (wishes.paused || wishes.rewinding || wishes.ended) {
    follower.wait = Follower::Wait::kForWishes;
    return;
  }
  follower.wait = Follower::Wait::kForRoom;
  awaiting_room_[member.stream].push_back(member.seat);
  member.stream->SetHoldup(member, HeldUpBy(kQueueIsFull));
}

void Followers::SendMarks(const PositionRef& position) {
  WakeConsumer();
  batcher_.ForgetChanges();
  if (to_mark_.empty()) return;
  const PayloadRef mark = MakeSignal(BatchKind::kMark, position);
  for (const uint32_t seat : std::exchange(to_mark_, {})) {
    Follower& follower = seats_[seat];
    if (!follower.owes_mark) continue;
    follower.owes_mark = !follower.member->stream->SendMark(*follower.member, mark);
    if (follower.owes_mark) Block(follower);
  }
}

void Followers::Advance(const Moment& moment) {
  for (const uint32_t seat : std::exchange(due_, {})) {
    Follower& follower = seats_[seat];
    // Any other is served when its query is next published.
    if (follower.query == nullptr || follower.query->state != LiveQuery::State::kCurrent) continue;
    Serve(follower, moment);
  }
  SendMarks(moment.position);
  cursor_.SetPosition(moment.position);
}

void Followers::FallBehind(const LiveQuery& query, const HoldupRef& holdup) {
  for (const uint32_t seat : query.followers) {
    Follower& follower = seats_[seat];
    LeaveCursor(follower);
    if (holdup) follower.member->stream->SetHoldup(*follower.member, holdup);
  }
}

void Followers::Recompile(LiveQuery& query, const std::set<int64_t>& observed) {
  absl::StatusOr<SubscriptionSpec> spec = SubscriptionSpec::FromJson(query.spec_json);
  if (!spec.ok()) return Fail(query, spec.status());
  spec->role = query.viewer->identity.role;
  spec->settings = query.viewer->identity.settings;
  for (const uint32_t seat : std::vector(query.followers.begin(), query.followers.end())) {
    Member& member = *seats_[seat].member;
    Detach(seats_[seat]);
    registrar_.Submit(std::make_unique<Request>(Request{.purpose = Request::Purpose::kRecompile,
                                                        .spec = *spec,
                                                        .member = member.stream->Retain(member),
                                                        .observed = observed}));
  }
}

void Followers::Recompile(const std::set<const Source*>& outdated) {
  const auto is_outdated = [&](const Source& source) { return outdated.contains(&source); };
  for (const LiveQueryRef& query : queries_.Using(is_outdated)) Recompile(*query);
}

void Followers::Fail(LiveQuery& query, const absl::Status& error) {
  for (const uint32_t seat : std::vector(query.followers.begin(), query.followers.end())) {
    Member& member = *seats_[seat].member;
    Detach(seats_[seat]);
    member.stream->End(member, error);
  }
}

void Followers::SetOutage(const HoldupRef& holdup) {
  for (uint32_t seat = 0; seat < seats_.limit(); ++seat) {
    const Follower& follower = seats_[seat];
    if (follower.member == nullptr || follower.wait != Follower::Wait::kNone) continue;
    follower.member->stream->SetHoldup(*follower.member, holdup);
  }
}

}  // namespace pgrt::internal
