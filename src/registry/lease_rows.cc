#include "registry/lease_rows.h"

#include <vector>

#include "base/json.h"
#include "base/status.h"
#include "registry/subscription_rows.h"

namespace pgrt::internal {
namespace {

Statement StorePartitions(const ReplicaRow& row, const std::map<uint32_t, PositionRef>& positions) {
  std::vector<std::string> partitions;
  std::vector<std::string> snapshots;
  std::vector<std::string> tokens;
  for (const auto& entry : positions) {
    partitions.push_back(Cat(entry.first));
    snapshots.push_back(entry.second->base.ToText());
    tokens.push_back(entry.second->Encode());
  }
  return {"SELECT postg_realtime.store_partitions($1, $2, $3, $4, $5, $6)",
          {row.id, Param::Integer(row.claim), Param::Integer(positions.begin()->second->epoch),
           ArrayLiteral(partitions), ArrayLiteral(snapshots), ArrayLiteral(tokens)}};
}

LeaseView ParseLeaseView(const Json& json) {
  LeaseView view{
      .partitions = static_cast<uint32_t>(json["partitions"].integer()),
      .held = static_cast<uint32_t>(json["held"].items.size()),
      .free = static_cast<uint32_t>(json["free"].integer()),
      .holdings = {},
      .awaits_initial = json["awaits_initial"].is_true(),
  };
  if (const Json& expiry = json["next_expiry_ms"]; !expiry.is(Json::Type::kNull)) {
    view.next_expiry = Millis(expiry.integer());
  }
  std::optional<size_t> own_place;
  for (const Json& replica : json["replicas"].items) {
    const bool own = replica["is_caller"].is_true();
    if (own) own_place = view.holdings.size();
    if (replica["gathers"].is_true()) {
      view.gatherer = own ? LeaseView::Gatherer::kThis : LeaseView::Gatherer::kAnother;
    }
    view.holdings.push_back(static_cast<uint32_t>(replica["holds"].integer()));
  }
  // A slow transaction can outlast the very renewal that it made.
  view.own_place = own_place.value_or(view.holdings.size());
  if (!own_place) view.holdings.push_back(view.held);
  return view;
}

}  // namespace

Transaction LeaseTransaction(const ReplicaRow& row, const LeasePlan::Step& step,
                             const std::map<uint32_t, PositionRef>& positions, int64_t new_claim) {
  // A crash that takes it back starts a new epoch, in which every replica claims anew.
  Transaction transaction = Transaction::Write({
      {"SET LOCAL synchronous_commit = off"},
      {"SELECT postg_realtime.renew_leases($1, $2, $3, $4, $5, $6)",
       {row.id, row.device_id, row.name, row.subscription_id, Param::Integer(row.term.count()),
        step.gathers ? "true" : "false"}},
  });
  std::vector<Statement>& statements = transaction.statements;
  if (!positions.empty()) statements.push_back(StorePartitions(row, positions));
  const bool claims = step.action == LeasePlan::Action::kClaim;
  if (claims) {
    statements.push_back({"SELECT postg_realtime.claim_partitions($1, $2, $3)",
                          {row.id, Param::Integer(new_claim), Param::Integer(step.share)}});
  }
  if (step.action == LeasePlan::Action::kLeave) {
    statements.push_back({"SELECT postg_realtime.give_up_leases($1)", {row.id}});
  } else {
    statements.push_back(
        {"SELECT postg_realtime.describe_leases($1, $2, $3, $4)",
         {row.id, row.name, row.subscription_id, Param::Integer(claims ? new_claim : row.claim)}});
  }
  return transaction;
}

absl::StatusOr<LeaseAnswer> ParseLeaseAnswer(const absl::StatusOr<Result>& result) {
  PGRT_RETURN_IF_ERROR(result.status());
  PGRT_ASSIGN_OR_RETURN(const Json json, Json::Parse(result->Text(0, 0)));
  LeaseAnswer answer{.epoch = json["epoch"].integer()};
  if (const std::string& fate = json["fate"].text; !fate.empty()) {
    answer.fate = fate == "replaced" ? LeaseAnswer::Fate::kReplaced : LeaseAnswer::Fate::kDeleted;
    return answer;
  }
  const LeaseView& view = answer.view = ParseLeaseView(json);
  Assignment& assignment = answer.assignment;
  assignment.portion = {.partitions = view.partitions, .key = json["key"].strings()};
  assignment.loads = view.awaits_initial && view.held == view.partitions;
  if (view.awaits_initial && !assignment.loads) return answer;
  for (const Json& lease : json["held"].items) {
    PositionRef& had = assignment.portion.had[static_cast<uint32_t>(lease["partition"].integer())];
    if (assignment.loads) continue;
    PGRT_ASSIGN_OR_RETURN(
        Position position,
        StoredPosition(lease["epoch"].integer(), lease["seen"].text, lease["position"].text));
    // What is stored was rewound with the database, so it holds for the history that survived.
    if (position.epoch != answer.epoch) {
      assignment.rewound_from = std::exchange(position.epoch, answer.epoch);
    }
    had = Share(std::move(position));
  }
  return answer;
}

}  // namespace pgrt::internal
