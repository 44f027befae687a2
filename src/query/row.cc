#include "query/row.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace pgrt::internal {
namespace {

void ReadHiddenMember(const Plan& plan, std::string_view json, Row& row) {
  if (plan.aggregate) {
    for (const absl::string_view tally :
         absl::StrSplit(ToAbsl(json), absl::ByAnyChar("[,]"), absl::SkipEmpty())) {
      if (!absl::SimpleAtoi(tally, &row.tallies.emplace_back())) return row.tallies.clear();
    }
    return;
  }
  std::string scratch;
  for (const absl::string_view link :
       absl::StrSplit(ToAbsl(ScalarText(json, scratch)), '\n', absl::SkipEmpty())) {
    row.links.push_back(HashLink(ToStd(link)));
  }
  std::sort(row.links.begin(), row.links.end());
  row.links.erase(std::unique(row.links.begin(), row.links.end()), row.links.end());
}

}  // namespace

std::optional<Row> MakeRow(const Plan& plan, const Image& image) {
  JsonObject text;
  for (const std::string& member : plan.members) {
    const std::string_view value = image.Find(member);
    if (value.empty()) return std::nullopt;
    text.Raw(member, value);
  }
  std::optional<std::string> key = KeyOf(plan.key, image);
  std::optional<OrderValues> order = OrderValuesOf(plan, image);
  if (!key || !order) return std::nullopt;
  Row row{text.Finish(), *std::move(key), *std::move(order)};
  row.text.shrink_to_fit();
  const std::string_view hidden = image.Find("");
  if (!hidden.empty()) ReadHiddenMember(plan, hidden, row);
  return row;
}

std::optional<std::string> KeyOf(const Columns& key, const Image& image) {
  JsonObject object;
  for (const Column* column : key) {
    const std::string_view value = image.Find(column->name);
    if (value.empty()) return std::nullopt;
    object.Raw(column->name, value);
  }
  return object.Finish();
}

std::optional<OrderValues> OrderValuesOf(const Plan& plan, const Image& image) {
  OrderValues values;
  if (plan.root().path != Plan::Path::kKey) return values;
  values.reserve(plan.root().order.size());
  std::string scratch;
  for (const Plan::Order& order : plan.root().order) {
    const std::string_view json = image.Find(order.column->name);
    if (json.empty()) return std::nullopt;
    values.emplace_back();
    if (json != "null") values.back() = EqualityKey(order.column->kind, ScalarText(json, scratch));
  }
  return values;
}

uint64_t HashLink(std::string_view link) { return absl::HashOf(ToAbsl(link)); }

std::optional<int> CompareOrder(const Plan& plan, const OrderValues& a, const OrderValues& b) {
  for (size_t i = 0; i < a.size(); ++i) {
    const Plan::Order& term = plan.root().order[i];
    const std::optional<std::string>& left = a[i];
    const std::optional<std::string>& right = b[i];
    if (left == right) continue;
    if (!left || !right) return !left == term.nulls_first ? -1 : 1;
    const std::optional<int> order = CompareKeys(term.column->kind, *left, *right);
    if (!order) return std::nullopt;
    if (*order != 0) return (*order < 0) != term.descending ? -1 : 1;
  }
  return 0;
}

size_t RowStore::Stored::bytes() const {
  size_t total = sizeof(Stored) + sizeof(void*) + row.text.size() + row.key.size() +
                 (row.links.size() + row.tallies.size()) * sizeof(uint64_t);
  for (const auto& value : row.order) total += sizeof(value) + (value ? value->size() : 0);
  return total;
}

RowRef RowStore::Add(Row row) {
  auto found = rows_.find(row);
  if (found == rows_.end()) {
    found = rows_.insert(std::make_unique<Stored>(Stored{0, std::move(row), this})).first;
    bytes_ += (*found)->bytes();
  }
  return RowRef(found->get());
}

void RowStore::Remove(const Stored& stored) {
  bytes_ -= stored.bytes();
  rows_.erase(rows_.find(stored.row));
}

}  // namespace pgrt::internal
