// The part of `Stream` that only the members of shared subscriptions need.

#include <utility>

#include "deliver/stream.h"

namespace pgrt::internal {
namespace {

// Zero if it has no position.
int64_t EpochOf(const Assignment& assignment) {
  const auto& had = assignment.portion.had;
  return had.empty() || !had.begin()->second ? 0 : had.begin()->second->epoch;
}

}  // namespace

void Stream::Welcome(Member& member, const PayloadRef& ready) {
  {
    const Lock lock(mutex_);
    if (StateOf(member).ready || TenureOf(member).assignment.loads) return;
  }
  SendReady(member, ready);
}

void Stream::Assign(Member& member, Assignment assignment) {
  const Lock lock(mutex_);
  if (assignment.loads && StateOf(member).ready) {
    EndLocked(member,
              absl::AbortedError("a crash or a promotion took back that the initial rows had been "
                                 "acknowledged; subscribe again"),
              true);
  }
  Replica::Tenure& tenure = TenureOf(member);
  if (StateOf(member).ledger.ended()) {
    // Its positions are not of these partitions, and must not be stored for them.
    tenure.begun = false;
    return;
  }
  // It owes the crossing that it gathered for, however long reading up to that again takes.
  const bool gathered =
      assignment.portion.whole() && EpochOf(assignment) == EpochOf(tenure.assignment);
  const std::optional<Crossing> owed = gathered ? tenure.last_crossing : std::nullopt;
  tenure = {.phase = Phase::kAssigned,
            .assignment = std::move(assignment),
            .leased_until = tenure.leased_until,
            .first_crossing = owed,
            .last_crossing = owed};
  NoteChangedWishes(member);
}

void Stream::BeginAssignment(Member& member) {
  Replica::Tenure& tenure = TenureOf(member);
  Ledger& ledger = StateOf(member).ledger;
  if (tenure.phase != Phase::kAssigned || ledger.ended()) return;
  const Assignment& assignment = tenure.assignment;
  const bool stands_by = assignment.portion.had.empty();
  tenure.phase = stands_by ? Phase::kWithholding : Phase::kServing;
  tenure.begun = true;
  if (stands_by || assignment.loads) return ledger.Restart(ledger.Acknowledged(nullptr));
  const PositionRef start = assignment.portion.Start();
  if (assignment.rewound_from == 0) return ledger.Restart(start);
  // Until the gap is acknowledged it stays in the earlier epoch, from which nothing is stored.
  ledger.Restart(Share({assignment.rewound_from, start->base, start->steps}));
  SendGapLocked(member, GapReason::kRewound, start);
}

void Stream::ExtendLease(Member& member, Clock::time_point until) {
  const Lock lock(mutex_);
  TenureOf(member).leased_until = until;
}

void Stream::Withhold(Member& member) {
  const Lock lock(mutex_);
  WithholdLocked(member);
}

void Stream::WithholdLocked(Member& member) {
  Replica::Tenure& tenure = TenureOf(member);
  if (std::exchange(tenure.phase, Phase::kWithholding) == Phase::kWithholding) return;
  hub_->changed_replicas.Wake();
  const Member::State& state = StateOf(member);
  if (state.ledger.ended()) return;
  if (!tenure.begun) tenure.assignment.loads = false;
  if (tenure.assignment.loads && !state.ledger.Acknowledged(CursorOf(state))) {
    return EndLocked(member,
                     absl::AbortedError("the lease ran out among the initial rows, which cannot be "
                                        "delivered again; subscribe again"),
                     true);
  }
  NoteChangedWishes(member);
}

Progress Stream::ProgressOf(const Member& member) const {
  const Lock lock(mutex_);
  const Member::State& state = StateOf(member);
  const Replica::Tenure& tenure = TenureOf(member);
  const Ledger& ledger = state.ledger;
  const PositionRef acknowledged = tenure.begun ? ledger.Acknowledged(CursorOf(state)) : nullptr;
  Progress progress{
      .phase = tenure.phase,
      .ended = ledger.ended(),
      .has_taken_all =
          std::max(tenure.taken, ledger.settled()) + (ledger.ended() ? 1 : 0) >= ledger.sent(),
      .has_settled_all = ledger.settled() >= tenure.taken,
      .owes_crossing = tenure.last_crossing && !tenure.last_crossing->IsIn(acknowledged),
      .passed_crossing = tenure.first_crossing && tenure.first_crossing->IsIn(acknowledged),
  };
  for (const auto& had : tenure.assignment.portion.had) {
    if (!acknowledged || (had.second && had.second->epoch != acknowledged->epoch)) break;
    progress.positions[had.first] = Union(acknowledged, had.second);
  }
  return progress;
}

bool Stream::NarrowToPortion(Parcel& parcel) {
  Replica::Tenure& tenure = TenureOf(*parcel.member);
  if (tenure.phase != Phase::kServing) return false;
  const Portion& portion = tenure.assignment.portion;
  Portion::Narrowed narrowed = portion.Narrow(parcel.payload);
  parcel.payload = std::move(narrowed.payload);
  if (!narrowed.first_crossing) return true;
  if (!tenure.first_crossing) tenure.first_crossing = narrowed.first_crossing;
  tenure.last_crossing = narrowed.last_crossing;
  if (portion.whole()) return true;
  tenure.phase = Phase::kFinishing;
  hub_->changed_replicas.Wake();
  return false;
}

bool Stream::IsWithheld(const Member& member, const Payload& payload) const {
  const Replica::Tenure& tenure = TenureOf(member);
  if (payload.kind == BatchKind::kClosed || payload.kind == BatchKind::kError) return false;
  // After initial rows, acknowledging `ready` would vouch for those.
  if (payload.kind == BatchKind::kReady && !tenure.assignment.loads) return false;
  return tenure.phase != Phase::kServing && tenure.phase != Phase::kFinishing;
}

bool Stream::MayHandOver(Member& member, const Payload& payload) {
  if (!IsWithheld(member, payload) && Clock::now() >= TenureOf(member).leased_until) {
    WithholdLocked(member);
  }
  return !IsWithheld(member, payload);
}

void Stream::NoteTaken(Member& member, const Payload& payload, uint64_t number) {
  const bool last = payload.kind == BatchKind::kClosed || payload.kind == BatchKind::kError;
  if (!last && !IsWithheld(member, payload)) TenureOf(member).taken = number;
}

void Stream::NoteEnded(Member& member) {
  Phase& phase = TenureOf(member).phase;
  if (phase == Phase::kServing) phase = Phase::kFinishing;
  hub_->changed_replicas.Wake();
}

void Stream::AddTenure(const Member& member, SubscriptionStatistics& statistics) const {
  const Member::State& state = StateOf(member);
  if (state.ledger.ended()) return;
  for (const auto& had : TenureOf(member).assignment.portion.had) {
    statistics.partitions.push_back(had.first);
  }
  if (state.ready && !state.paused && statistics.partitions.empty()) statistics.state = "standby";
}

}  // namespace pgrt::internal
