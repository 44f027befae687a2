#include "live/witness.h"

#include <algorithm>
#include <utility>

#include "support/json.h"

namespace pgrt::test::live {
namespace {

Strings FirstRows(const Strings& rows, int64_t limit) {
  return {rows.begin(), limit == 0 ? rows.end() : rows.begin() + std::min(std::ssize(rows), limit)};
}

}  // namespace

Witness::Witness(Consumer& consumer, const Query& query, Dice& dice)
    : dice_(dice), sql_(query.sql), screen_(consumer, query.spec), limits_({query.spec.limit}) {
  screen_.accept = [this](const Batch& batch) { return Receive(batch); };
}

void Witness::SetLimit(int64_t limit) {
  limits_.push_back(limit);
  Must(screen_.subscription().SetLimit(limit));
}

std::optional<internal::Snapshot> Witness::Acknowledged() {
  const absl::StatusOr<std::string> position = screen_.subscription().position();
  if (!position.ok()) return std::nullopt;
  return Must(internal::Position::Decode(*position)).base;
}

void Witness::CheckIn() {
  const std::optional<internal::Snapshot> snapshot = Acknowledged();
  if (is_whole_ && snapshot && *snapshot != checkpoints_.back().snapshot) {
    Keep("position()", *snapshot);
  }
}

bool Witness::Receive(const Batch& batch) {
  // A rejection or a pause cut these off from their position, so their snapshot is unknown.
  const bool is_loading = batch.size() > 0 && batch[0].op() == Op::kInitial;
  if (batch.kind() == BatchKind::kReset || (was_loading_ && !is_loading && batch.size() > 0)) {
    shown_.clear();
  }
  was_loading_ = is_loading;
  for (const Item item : batch) {
    if (item.op() != Op::kLeave) shown_.push_back(JsonMinify(item.row()));
  }

  const bool was_whole = is_whole_;
  const absl::StatusOr<internal::Position> position = internal::Position::Decode(batch.position());
  is_whole_ = position.ok() && position->steps.empty();
  const std::string occasion(BatchKindName(batch.kind()));
  const bool must_be_whole = batch.kind() == BatchKind::kReady || batch.kind() == BatchKind::kMark;
  if (must_be_whole && !is_whole_) {
    faults_.push_back("the position is no snapshot: " + batch.ToJson());
  } else if (must_be_whole && was_whole && position->base == checkpoints_.back().snapshot) {
    checkpoints_.back().occasion = occasion;
  } else if (is_whole_) {
    Keep(occasion, position->base);
  }
  if (!rejects || batch.kind() != BatchKind::kEvents || !dice_.OneIn(30)) return true;
  // The copy is now ahead of what has been acknowledged.
  is_whole_ = false;
  return false;
}

void Witness::Keep(std::string occasion, internal::Snapshot snapshot) {
  if (!checkpoints_.empty() && !snapshot.Covers(checkpoints_.back().snapshot)) {
    faults_.push_back(occasion + " went back to " + snapshot.ToText());
  }
  checkpoints_.push_back({std::move(occasion), std::move(snapshot), screen_.copy().rows(),
                          std::exchange(shown_, {}), limits_.size()});
}

Strings Witness::Judge(const Checkpoint& checkpoint) {
  if (!faults_.empty()) return faults_;
  for (const std::string& row : checkpoint.shown) {
    const Strings& truth = *checkpoint.truth;
    const auto is_it = [&](const std::string& other) { return SameJson(row, other); };
    if (std::count(truth.begin(), truth.end(), row) == 0 &&
        std::none_of(truth.begin(), truth.end(), is_it)) {
      return {"an item showed what the SELECT does not: " + row};
    }
  }
  Strings differences;
  for (; limit_in_effect_ < checkpoint.limits_set; ++limit_in_effect_) {
    differences =
        RowDifferences(checkpoint.rows, FirstRows(*checkpoint.truth, limits_[limit_in_effect_]),
                       screen_.copy().ordered());
    if (differences.empty()) break;
  }
  return differences;
}

Strings Witness::WithinLastLimit(const Strings& rows) const {
  return FirstRows(rows, limits_.back());
}

}  // namespace pgrt::test::live
