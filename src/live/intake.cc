#include "live/intake.h"

#include <algorithm>

namespace pgrt::internal {
namespace {

LiveQuery::Speed SpeedOf(Micros took) {
  using enum LiveQuery::Speed;
  if (took <= kLongestQuickQuery) return kQuick;
  if (took <= Millis(50)) return kModerate;
  return took <= Millis(1000) ? kSlow : kVerySlow;
}

size_t TextBytes(const HeldRows& held) {
  size_t bytes = 0;
  for (const RowRef& row : held.rows) bytes += row->text.size();
  return bytes;
}

// Whatever Postgres selected is visible.
void LearnVerdicts(const LiveQuery& query, std::span<const Event> rows, const Position& position) {
  const Plan& plan = *query.plan;
  if (!plan.remembers_verdicts || plan.aggregate) return;
  Visibility& visibility = *query.visibilities.front();
  if (!visibility.IsUnchangedSince(position)) return;
  for (const Event& row : rows) {
    std::optional<std::string> its_case = Verdicts::CaseOf(*visibility.source, row.after);
    if (its_case) visibility.verdicts.Remember(*std::move(its_case), true);
  }
}

}  // namespace

bool Intake::TakeResult(LiveQuery& query, const Selected& selected, const Position& position) {
  ++context_.monitor().live_refreshes;
  if (!CheckLocks(query, selected)) return false;
  query.failures = 0;
  query.speed = SpeedOf(selected.took);
  if (query.speed == LiveQuery::Speed::kQuick) query.lookups_are_slow = false;

  absl::StatusOr<HeldRows> held = absl::InternalError("a selected row lacks a column");
  std::vector<RowRef> rows;
  rows.reserve(selected.rows.size());
  for (const Event& event : selected.rows) {
    if (std::optional<Row> row = MakeRow(*query.plan, event.after)) {
      rows.push_back(queries_.store().Add(*std::move(row)));
    }
  }
  if (rows.size() == selected.rows.size()) {
    held = HoldSelected(*query.plan, std::move(rows), ExtentOf(query));
  }
  if (!held.ok()) {
    followers_.Fail(query, held.status());
    return false;
  }
  LearnVerdicts(query, selected.rows, position);
  return TakeRows(query, *std::move(held));
}

bool Intake::TakeRows(LiveQuery& query, HeldRows rows) {
  const DeviceOptions& options = context_.options;
  const HeldRows* const before = query.held.get();
  absl::Status error;
  if (std::cmp_greater(rows.shown, options.max_live_rows)) {
    error = absl::ResourceExhaustedError(
        Cat("the live query on ", query.plan->output->table->name, " has more than max_live_rows (",
            options.max_live_rows, ") rows; narrow its condition, give it a limit, or raise that"));
  } else if (std::cmp_greater(queries_.store().bytes(), options.max_live_bytes) &&
             TextBytes(rows) > (before == nullptr ? 0 : TextBytes(*before))) {
    error = TooLarge(query);
  }
  if (!error.ok()) {
    followers_.Fail(query, error);
    return false;
  }
  if (before == nullptr || *before != rows) {
    queries_.SetHeld(query, std::make_shared<const HeldRows>(std::move(rows)));
  }
  return true;
}

bool Intake::CheckLocks(LiveQuery& query, const Selected& selected) {
  const std::vector<Plan::Node>& nodes = query.plan->nodes;
  std::set<int64_t> unexpected;
  for (const int64_t relation : selected.locked) {
    // That one source reads it says nothing about what another reads unseen.
    const auto may_hide_it = [&](const Plan::Node& node) {
      return node.source->has_unseen_reads && !node.source->AccountsFor(relation);
    };
    if (std::any_of(nodes.begin(), nodes.end(), may_hide_it)) unexpected.insert(relation);
  }
  if (!unexpected.empty()) followers_.Recompile(query, unexpected);
  return unexpected.empty();
}

absl::Status Intake::TooLarge(const LiveQuery& query) const {
  return absl::ResourceExhaustedError(
      Cat("the rows of the live query on ", query.plan->output->table->name,
          " would take the device past max_live_bytes (", context_.options.max_live_bytes,
          "); select fewer rows or columns, or raise that"));
}

}  // namespace pgrt::internal
