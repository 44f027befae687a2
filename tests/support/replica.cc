#include "support/replica.h"

#include <algorithm>
#include <iterator>

#include "support/json.h"

namespace pgrt::test {
namespace {

constexpr size_t kDifferencesShown = 5;

// The key that `image` is filed under. An item's own `key` is the one before an update.
std::string FilingKey(const Change& change, const std::string& image) {
  if (change.key == "null") return image;
  std::map<std::string, std::string> values = JsonMembers(image);
  std::string key;
  for (const std::string& column : JsonKeys(change.key)) key += values[column] + ",";
  return key;
}

void NoteOnlyInFirst(const Strings& first, const Strings& second, const std::string& label,
                     Strings& notes) {
  Strings rows;
  std::set_difference(first.begin(), first.end(), second.begin(), second.end(),
                      std::back_inserter(rows));
  rows.resize(std::min(rows.size(), kDifferencesShown));
  for (const std::string& row : rows) notes.push_back(label + row.substr(0, 300));
}

}  // namespace

Change Change::From(const Item& item) {
  return {item.id(),   std::string(OpName(item.op())), item.key(), item.row(), item.old(),
          item.patch()};
}

Change Change::FromJson(const std::string& json) {
  std::map<std::string, std::string> item = JsonMembers(json);
  return {JsonUnquote(item["id"]),
          JsonUnquote(item["op"]),
          item["key"],
          item["row"],
          item["old"],
          item["patch"]};
}

void Replica::Apply(const Change& change) {
  if (!ids_.insert(change.id).second) faults_.push_back("repeated id " + change.id);
  if (change.op == "truncate") {
    rows_.clear();
  } else if (change.op == "update") {
    Remove(change, JsonMinify(change.old));
    Add(change);
  } else if (change.op == "delete" || change.op == "leave") {
    Remove(change, JsonMinify(change.row));
  } else {
    Add(change);
  }
}

void Replica::Add(const Change& change) {
  const std::string row = JsonMinify(change.row);
  const std::string key = FilingKey(change, row);
  if (change.key != "null" && rows_.erase(key) > 0) {
    faults_.push_back(change.op + " of a row that is there already: " + row);
  }
  rows_.emplace(key, row);
}

void Replica::Remove(const Change& change, const std::string& image) {
  const auto held = rows_.find(change.key == "null" ? image : FilingKey(change, change.key));
  if (held == rows_.end()) {
    faults_.push_back(change.op + " of a row that is not there: " + image);
    return;
  }
  if (held->second != image) {
    faults_.push_back(change.op + " of " + image + ", but the row is " + held->second);
  }
  rows_.erase(held);
}

Strings Replica::rows() const {
  Strings rows;
  for (const auto& entry : rows_) rows.push_back(entry.second);
  std::sort(rows.begin(), rows.end());
  return rows;
}

Strings Replica::Differences(const Strings& truth) const {
  Strings notes = faults_;
  notes.resize(std::min(notes.size(), kDifferencesShown));
  const Strings held = rows();
  NoteOnlyInFirst(truth, held, "missing ", notes);
  NoteOnlyInFirst(held, truth, "extra ", notes);
  return notes;
}

}  // namespace pgrt::test
