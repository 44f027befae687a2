#include "query/tallies.h"

#include <algorithm>

#include "absl/strings/numbers.h"

namespace pgrt::internal {
namespace {

const std::vector<std::string>& SummedColumns(const Plan& plan) {
  static const std::vector<std::string> none;
  return plan.aggregate->calls.empty() ? none : plan.aggregate->calls.front().columns;
}

// As Postgres would select it.
Row GroupRow(const Plan& plan, const std::string& key, std::vector<int64_t> tallies) {
  JsonObject functions;
  if (plan.aggregate->count) functions.Integer("count", tallies.front());
  JsonObject sums;
  size_t tally = 1;
  for (const std::string& column : SummedColumns(plan)) {
    sums.Raw(column, tallies[tally] == 0 ? "null" : Cat(tallies[tally + 1]));
    tally += 2;
  }
  if (tally > 1) functions.Raw("sum", sums.Finish());
  std::string text = functions.Finish();
  if (text == "{}") {
    text = key;
  } else if (key != "{}") {
    text = Cat(std::string_view(key).substr(0, key.size() - 1), ",", text.substr(1));
  }
  return {.text = std::move(text), .key = key, .tallies = std::move(tallies)};
}

}  // namespace

bool TallyChanges::Count(const Plan& plan, const std::string& group, const Image& image,
                         bool adding) {
  const std::vector<std::string>& columns = SummedColumns(plan);
  std::vector<int64_t>& change = changes_[group];
  change.resize(1 + 2 * columns.size());
  const auto add = [&](int64_t& total, int64_t value) {
    return adding ? !__builtin_add_overflow(total, value, &total)
                  : !__builtin_sub_overflow(total, value, &total);
  };
  add(change.front(), 1);
  for (size_t i = 0; i < columns.size(); ++i) {
    const std::string_view json = image.Find(columns[i]);
    if (json == "null") continue;
    int64_t value = 0;
    add(change[1 + 2 * i], 1);
    if (!absl::SimpleAtoi(ToAbsl(json), &value) || !add(change[2 + 2 * i], value)) return false;
  }
  return true;
}

bool TallyChanges::AddTo(Patch& patch, const Plan& plan, const HeldRows& held,
                         RowStore& store) const {
  for (const auto& [group, change] : changes_) {
    const auto is_zero = [](int64_t tally) { return tally == 0; };
    if (patch.contains(group) || std::all_of(change.begin(), change.end(), is_zero)) continue;
    const RowRef* const before = held.Find(plan, group);
    std::vector<int64_t> tallies =
        before == nullptr ? std::vector<int64_t>(change.size()) : (*before)->tallies;
    if (tallies.size() != change.size()) return false;
    for (size_t i = 0; i < tallies.size(); ++i) {
      if (__builtin_add_overflow(tallies[i], change[i], &tallies[i])) return false;
    }
    if (tallies.front() < 0) return false;
    const bool emptied = tallies.front() == 0 && !plan.key.empty();
    patch[group] = emptied ? RowRef() : store.Add(GroupRow(plan, group, std::move(tallies)));
  }
  return true;
}

}  // namespace pgrt::internal
