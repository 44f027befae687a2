#include "filter/filter.h"

#include <algorithm>
#include <cstring>

#include "base/json.h"

namespace pgrt::internal {
namespace {

std::string OperandJson(const Term& term, std::string_view text) {
  const bool number = term.kind <= ValueKind::kFloat && IsJsonNumber(text);
  const bool bare = number || term.kind == ValueKind::kBool || term.kind == ValueKind::kJson;
  return bare && !TakesText(term.op) ? std::string(text) : JsonString(text);
}

std::string LeafJson(const Term& term, const Operands& operands) {
  if (TestsNull(term.op)) return term.op == Operator::kIsNull ? "true" : "false";
  if (!TakesList(term.op)) return OperandJson(term, operands.at(term.slot));
  std::vector<std::string> items;
  for (const std::string_view text : operands.list(term.slot)) {
    items.push_back(OperandJson(term, text));
  }
  if (term.list_has_null) items.emplace_back("null");
  return Cat("[", Join(items, ","), "]");
}

// The leaves of one column are neighbours, with those under `_at` last.
std::string ConditionJson(const Term& all, const Operands& operands) {
  const auto nested = [&](const Term& child) { return ConditionJson(child, operands); };
  JsonObject object;
  JsonObject operators;
  JsonObject at;
  for (const Term& term : all.children) {
    if (HasRelations(term)) continue;
    const std::string_view name = TraitsOf(term.op).name;
    if (term.op == Operator::kNot) {
      object.Raw(name, nested(term.children.front()));
    } else if (IsLogical(term.op)) {
      object.Raw(name, Cat("[", Join(term.children, ",", nested), "]"));
    } else {
      (term.has_path ? at : operators).Raw(name, LeafJson(term, operands));
      if (&term != &all.children.back() && (&term + 1)->column == term.column) continue;
      if (term.has_path) {
        operators.Raw("_at", at.Raw("path", JsonStrings(operands.list(term.path_slot))).Finish());
      }
      object.Raw(term.column->name, operators.Finish());
    }
  }
  return object.Finish();
}

}  // namespace

Operands::Operands(const std::vector<std::vector<std::string>>& slots) {
  if (slots.empty()) return;
  size_t header_words = slots.size() + 3;
  size_t text_bytes = 0;
  for (const auto& texts : slots) {
    header_words += texts.size();
    for (const std::string& text : texts) text_bytes += text.size();
  }
  words_ = std::make_unique<uint32_t[]>(header_words + (text_bytes + 3) / 4);
  auto offset = static_cast<uint32_t>(header_words * 4);
  auto next_word = static_cast<uint32_t>(slots.size() + 2);
  for (size_t slot = 0; slot < slots.size(); ++slot) {
    words_[slot + 1] = next_word;
    for (const std::string& text : slots[slot]) {
      words_[next_word++] = offset;
      text.copy(reinterpret_cast<char*>(words_.get()) + offset, text.size());
      offset += static_cast<uint32_t>(text.size());
    }
  }
  words_[slots.size() + 1] = next_word;
  words_[next_word] = words_[0] = offset;
}

Operands Operands::Copy() const {
  Operands copy;
  if (!words_) return copy;
  copy.words_ = std::make_unique<uint32_t[]>((bytes().size() + 3) / 4);
  std::memcpy(copy.words_.get(), words_.get(), bytes().size());
  return copy;
}

std::vector<std::string_view> Operands::list(uint32_t slot) const {
  std::vector<std::string_view> texts;
  texts.reserve(size(slot));
  for (uint32_t index = 0; index < size(slot); ++index) texts.push_back(at(slot, index));
  return texts;
}

bool Operands::Contains(uint32_t slot, std::string_view text) const {
  for (uint32_t low = 0, high = size(slot); low < high;) {
    const uint32_t middle = (low + high) / 2;
    const int order = at(slot, middle).compare(text);
    if (order == 0) return true;
    if (order < 0) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return false;
}

std::vector<std::string> ColumnsTested(const Shape& shape) {
  std::vector<std::string> names;
  ForEachLeaf(shape.condition, [&](const Term& term) { names.push_back(term.column->name); });
  if (shape.where) {
    for (const Column* column : shape.where->columns()) names.push_back(column->name);
  }
  std::sort(names.begin(), names.end());
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

bool HasRelations(const Term& term) {
  return term.op == Operator::kExists ||
         std::any_of(term.children.begin(), term.children.end(), HasRelations);
}

SubscriptionSpec CanonicalSpec(const Filter& filter) {
  const Shape& shape = *filter.shape;
  SubscriptionSpec spec{
      .table = shape.table->name,
      .conditions_sql = shape.conditions_sql,
      .fields = shape.fields,
      .columns = shape.columns,
      .context = shape.context,
  };
  for (const Op op : {Op::kInsert, Op::kUpdate, Op::kDelete, Op::kTruncate}) {
    if (shape.Wants(op)) spec.ops.push_back(op);
  }
  if (spec.ops.size() == 4) spec.ops.clear();
  if (!shape.condition_is_derived && !shape.condition.children.empty()) {
    spec.condition = ConditionJson(shape.condition, filter.operands);
  }
  if (shape.where) spec.where_sql = shape.where->text();
  if (shape.where || !shape.conditions_sql.empty()) {
    for (const std::string_view param : filter.operands.list(shape.params_slot())) {
      (shape.where ? spec.where_params : spec.conditions_params).emplace_back(param);
    }
  }
  return spec;
}

std::string InputCondition(const Filter& filter) {
  JsonObject equalities;
  for (const Term& term : filter.shape->condition.children) {
    if (term.op != Operator::kEq || term.has_path || filter.shape->condition_is_derived) continue;
    const std::string operand = LeafJson(term, filter.operands);
    equalities.Raw(term.column->name, operand);
    if (!term.column->camel.empty()) equalities.Raw(term.column->camel, operand);
    const auto is_row_id = [](const Column& own) {
      return own.name == "rowId" || own.camel == "rowId";
    };
    if (term.column->name == "id" &&
        std::ranges::none_of(filter.shape->table->columns, is_row_id)) {
      equalities.Raw("rowId", operand);
    }
  }
  return equalities.Finish();
}

}  // namespace pgrt::internal
