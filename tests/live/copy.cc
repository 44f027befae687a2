#include "live/copy.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "support/json.h"

namespace pgrt::test::live {
namespace {

constexpr size_t kNotesShown = 4;

std::string WithSortedMembers(const std::string& json) {
  Strings parts;
  if (json.starts_with('{')) {
    for (const auto& member : JsonMembers(json)) {
      parts.push_back(member.first + ":" + WithSortedMembers(member.second));
    }
    return "{" + absl::StrJoin(parts, ",") + "}";
  }
  if (!json.starts_with('[')) return json;
  for (const std::string& element : JsonElements(json)) parts.push_back(WithSortedMembers(element));
  return "[" + absl::StrJoin(parts, ",") + "]";
}

void NoteAbsent(const Strings& rows, const Strings& from, const char* label, Strings& notes) {
  size_t shown = 0;
  for (const std::string& row : rows) {
    if (std::count(from.begin(), from.end(), row) == 0 && shown++ < kNotesShown) {
      notes.push_back(label + row.substr(0, 1000));
    }
  }
}

}  // namespace

bool SameJson(const std::string& first, const std::string& second) {
  return first == second ||
         (first.size() == second.size() && WithSortedMembers(first) == WithSortedMembers(second));
}

Strings RowDifferences(Strings held, Strings truth, bool ordered) {
  const auto agree = [&] {
    if (!ordered) {
      std::sort(held.begin(), held.end());
      std::sort(truth.begin(), truth.end());
    }
    return held == truth;
  };
  if (agree()) return {};
  for (std::string& row : held) row = WithSortedMembers(row);
  for (std::string& row : truth) row = WithSortedMembers(row);
  if (agree()) return {};
  Strings notes;
  NoteAbsent(truth, held, "missing ", notes);
  NoteAbsent(held, truth, "extra ", notes);
  if (notes.empty()) {
    notes.push_back("the order is " + absl::StrJoin(held, " ") + " and not " +
                    absl::StrJoin(truth, " "));
  }
  return notes;
}

void Copy::Apply(const Batch& batch) {
  if (batch.kind() == BatchKind::kGap) faults_.emplace_back("a live query got a gap");
  if (batch.kind() == BatchKind::kReady || batch.kind() == BatchKind::kMark) loading_ = false;
  if (batch.kind() == BatchKind::kReset) {
    rows_.clear();
    loading_ = true;
    lines_.emplace_back("reset");
  }
  for (const Item item : batch) ApplyItem(item);
}

Strings Copy::rows() const {
  Strings rows;
  for (const Row& row : rows_) rows.push_back(row.json);
  return rows;
}

Strings Copy::TakeLines() { return std::exchange(lines_, {}); }

void Copy::ApplyItem(const Item& item) {
  lines_.push_back(absl::StrCat(std::string(OpName(item.op())), " ", item.key(),
                                item.index() ? absl::StrCat(" at ", *item.index()) : ""));
  Expect(ids_.insert(item.id()).second, "an id is never reused", item);
  if (item.op() != Op::kInitial) loading_ = false;
  switch (item.op()) {
    case Op::kInitial:
      Expect(loading_, "initial rows come first or after a reset", item);
      Add(item);
      break;
    case Op::kEnter:
      Add(item);
      break;
    case Op::kUpdate:
      Remove(item, item.old());
      Add(item);
      CheckPatch(item);
      break;
    case Op::kLeave:
      Remove(item, item.row());
      break;
    default:
      Expect(false, "the ops are initial, enter, update and leave", item);
  }
}

void Copy::Add(const Item& item) {
  Row row = {item.key(), JsonMinify(item.row())};
  const auto has_key = [&](const Row& other) { return other.key == row.key; };
  Expect(std::none_of(rows_.begin(), rows_.end(), has_key), "a key is held once", item);
  const std::map<std::string, std::string> members = JsonMembers(row.json);
  for (const auto& column : JsonMembers(row.key)) {
    Expect(members.at(column.first) == column.second, "the key is the row's own", item);
  }
  Expect(item.index().has_value() == ordered_, "there is an index just if there is an order", item);
  const size_t index = item.index().value_or(rows_.size());
  Expect(index <= rows_.size(), "an index lies in the list", item);
  rows_.insert(rows_.begin() + static_cast<ptrdiff_t>(std::min(index, rows_.size())),
               std::move(row));
}

void Copy::Remove(const Item& item, const std::string& expected) {
  const std::string key = item.key();
  const auto held =
      std::find_if(rows_.begin(), rows_.end(), [&](const Row& row) { return row.key == key; });
  Expect(held != rows_.end(), "only a row that is held changes or leaves", item);
  if (held == rows_.end()) return;
  Expect(held->json == JsonMinify(expected), "what goes is the row as last delivered", item);
  rows_.erase(held);
}

void Copy::CheckPatch(const Item& item) {
  std::map<std::string, std::string> old = JsonMembers(item.old());
  std::map<std::string, std::string> changed = JsonMembers(item.row());
  std::erase_if(changed, [&](const auto& member) { return old[member.first] == member.second; });
  Expect(JsonMembers(item.patch()) == changed, "a patch is what changed", item);
}

void Copy::Expect(bool holds, const char* rule, const Item& item) {
  if (holds || faults_.size() >= kNotesShown) return;
  faults_.push_back(absl::StrCat(rule, ", but got ", item.ToJson()));
}

}  // namespace pgrt::test::live
