#include "registry/lease_keeper.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "base/json.h"
#include "base/status.h"
#include "deliver/stream.h"

namespace pgrt::internal {
namespace {

// In tenths of `lease_timeout_ms`. A lease ends early enough for another replica to be serving by
// that time, and its holder stops earlier still, in case the two clocks differ in speed.
constexpr int kTenthsInDatabase = 9;
constexpr int kTenthsInProcess = 8;
constexpr int kRenewalsPerLease = 4;
// So few that they fit the socket's buffers. Otherwise a process that froze could leave the server
// in the middle of one, holding a lock that the other replicas need.
constexpr size_t kLeaseErrandsAtOnce = 16;

}  // namespace

void LeaseKeeper::Add(MemberRef member, std::string subscription_id, PayloadRef ready) {
  ReplicaRow row{context_.hub->RowId(member->number), context_.options.device_id, *member->name,
                 std::move(subscription_id), lease_timeout() * kTenthsInDatabase / 10};
  const LeasePlan plan(
      {std::min(context_.heartbeat_interval(), lease_timeout() / kRenewalsPerLease),
       lease_timeout()});
  arrivals_.Post({std::move(member), std::move(ready), std::move(row), plan});
  context_.hub->changed_replicas.Wake();
}

void LeaseKeeper::Run() {
  Inbox<int>& wake = context_.hub->changed_replicas;
  while (!wake.closed()) {
    for (Holder& holder : arrivals_.Take()) holders_.push_back(std::move(holder));
    const Clock::time_point next_turn = Turn();
    if (holders_.empty()) connection_.Close();
    wake.Take(next_turn);
  }
  connection_.Close();
}

Clock::time_point LeaseKeeper::Turn() {
  if (Clock::now() >= look_at_) LookForFreePartitions();
  Clock::time_point next_turn = kNever;
  std::vector<Errand> errands;
  std::vector<Transaction> transactions;
  for (Holder& holder : holders_) {
    Stream& stream = *holder.member->stream;
    const Progress progress = stream.ProgressOf(*holder.member);
    const LeasePlan::Step step = holder.plan.Next(progress, Clock::now());
    if (step.action == LeasePlan::Action::kWait) {
      next_turn = std::min({next_turn, step.until, holder.plan.HasRoom() ? look_at_ : kNever});
      continue;
    }
    next_turn = {};
    if (step.action == LeasePlan::Action::kWithhold) {
      stream.Withhold(*holder.member);
    } else {
      errands.push_back({&holder, step, ++claims_});
      transactions.push_back(LeaseTransaction(holder.row, step, progress.positions, claims_));
    }
  }
  for (size_t first = 0; first < errands.size(); first += kLeaseErrandsAtOnce) {
    const size_t count = std::min(kLeaseErrandsAtOnce, errands.size() - first);
    RunErrands(std::span(errands).subspan(first, count),
               std::span(transactions).subspan(first, count));
  }
  holders_.remove_if([](const Holder& holder) { return holder.has_left; });
  return next_turn;
}

void LeaseKeeper::RunErrands(std::span<const Errand> errands,
                             std::span<const Transaction> transactions) {
  const Clock::time_point asked_at = Clock::now();
  const auto results = connection_.RunAll(transactions);
  for (size_t index = 0; index < errands.size(); ++index) {
    const absl::Status status = TakeAnswer(errands[index], results[index], asked_at);
    if (status.ok() || absl::IsCancelled(status)) continue;
    Holder& holder = *errands[index].holder;
    holder.plan.NoteFailure(Clock::now());
    const std::string cause = Cat("cannot renew a shared subscription's leases: ", Message(status));
    SetHoldup(holder, cause);
    context_.monitor().Log(LogLevel::kWarning, cause);
  }
  refusals_ = connection_.connected() ? 0 : refusals_ + 1;
  if (refusals_ > 0) pool_.MakeRoomAfter(refusals_);
}

absl::Status LeaseKeeper::TakeAnswer(const Errand& errand, const absl::StatusOr<Result>& result,
                                     Clock::time_point asked_at) {
  Holder& holder = *errand.holder;
  if (errand.step.action == LeasePlan::Action::kLeave) {
    holder.has_left = result.ok();
    return result.status();
  }
  PGRT_ASSIGN_OR_RETURN(LeaseAnswer answer, ParseLeaseAnswer(result));
  Member& member = *holder.member;
  Stream& stream = *member.stream;
  if (answer.fate != LeaseAnswer::Fate::kExists) {
    EndForFate(holder, answer);
    holder.plan.NoteAnswer(errand.step, {}, Clock::now());
    return absl::OkStatus();
  }
  const bool claimed = errand.step.action == LeasePlan::Action::kClaim;
  // It is not to deliver a single batch more of what another may have by now.
  if (!claimed && holder.plan.HasLost(answer.view)) stream.Withhold(member);
  stream.ExtendLease(member, asked_at + lease_timeout() * kTenthsInProcess / 10);
  if (!answer.view.awaits_initial) stream.Welcome(member, holder.ready);
  if (claimed) {
    holder.row.claim = errand.new_claim;
    stream.Assign(member, std::move(answer.assignment));
  }
  holder.epoch = answer.epoch;
  const bool awaits_initial = answer.view.awaits_initial;
  holder.plan.NoteAnswer(errand.step, std::move(answer.view), Clock::now());
  const char* const cause =
      awaits_initial ? "one replica delivers the initial rows, and the others wait"
                     : "one replica delivers key changes and truncations, and the others wait";
  SetHoldup(holder, holder.plan.AwaitsGathering() ? cause : "");
  return absl::OkStatus();
}

void LeaseKeeper::EndForFate(Holder& holder, const LeaseAnswer& answer) {
  Member& member = *holder.member;
  Stream& stream = *member.stream;
  if (answer.fate == LeaseAnswer::Fate::kReplaced) {
    stream.End(member, absl::AbortedError(Cat("subscription ", JsonString(holder.row.name),
                                              " was replaced: it now has another spec")));
  } else if (holder.epoch != 0 && holder.epoch != answer.epoch) {
    stream.End(member, absl::NotFoundError("the subscription was lost in a crash, promotion or "
                                           "restore; subscribe again, and refetch"));
  } else {
    stream.Drop(member, false);
  }
  stream.Withhold(member);
}

void LeaseKeeper::SetHoldup(Holder& holder, std::string cause) {
  // Any other holdup is not this thread's to clear.
  if (!std::exchange(holder.has_holdup, !cause.empty()) && cause.empty()) return;
  holder.member->stream->SetHoldup(*holder.member,
                                   cause.empty() ? nullptr : HeldUpBy(std::move(cause)));
}

void LeaseKeeper::LookForFreePartitions() {
  std::vector<std::string_view> watched;
  for (const Holder& holder : holders_) {
    if (holder.plan.HasRoom()) watched.emplace_back(holder.row.subscription_id);
  }
  // A failure shows when the leases are next renewed.
  const absl::StatusOr<Result> found =
      watched.empty() || !connection_.connected()
          ? Result()
          : connection_.Read("SELECT postg_realtime.with_free_partitions($1)",
                             {Param::TextArray(watched)});
  look_at_ = Clock::now() + Millis(context_.options.poll_interval_ms);
  std::set<std::string_view> with_free;
  for (int row = 0; found.ok() && row < found->rows(); ++row) with_free.insert(found->Text(row, 0));
  for (Holder& holder : holders_) {
    if (with_free.contains(holder.row.subscription_id)) holder.plan.Hurry();
  }
}

absl::Status LeaseKeeper::Finish(Connection& connection) {
  arrivals_.Take();
  std::vector<Transaction> departures;
  for (const Holder& holder : std::exchange(holders_, {})) {
    const Progress progress = holder.member->stream->ProgressOf(*holder.member);
    departures.push_back(
        LeaseTransaction(holder.row, {LeasePlan::Action::kLeave}, progress.positions, 0));
  }
  if (departures.empty()) return absl::OkStatus();
  absl::Status status;
  for (const auto& result : connection.RunAll(departures)) status.Update(result.status());
  return status;
}

}  // namespace pgrt::internal
