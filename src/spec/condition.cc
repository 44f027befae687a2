#include "spec/condition.h"

#include <algorithm>
#include <functional>
#include <span>
#include <utility>

#include "base/status.h"
#include "spec/limits.h"

namespace pgrt::internal {
namespace {

constexpr std::string_view kOperatorNames[] = {
    "",     "_and", "_or",  "_not",  "_eq",    "_neq",      "_gt",     "_gte",     "_lt",
    "_lte", "_in",  "_nin", "_like", "_ilike", "_contains", "_exists", "_is_null", "_is_null",
};

// kAll if there is no such operator.
Operator OperatorNamed(std::string_view name) {
  const auto* found = std::find(std::begin(kOperatorNames), std::end(kOperatorNames), name);
  if (found == std::end(kOperatorNames)) return Operator::kAll;
  return static_cast<Operator>(found - std::begin(kOperatorNames));
}

// Otherwise it is a condition on a column that happens to be called _exists.
bool IsRelation(const Json& json) {
  const auto is_operator = [](const Json& member) { return member.key.starts_with('_'); };
  return json.is(Json::Type::kObject) &&
         (json.items.empty() || !std::all_of(json.items.begin(), json.items.end(), is_operator));
}

class ConditionParser {
 public:
  absl::Status ParseObject(Json& json, int depth, Condition& all) {
    if (!json.is(Json::Type::kObject)) {
      return Invalid("a condition must be a JSON object, such as {\"org_id\": \"acme\"}");
    }
    if (depth > kMaxConditionDepth) {
      return Invalid("the condition's nesting is deeper than the limit of ", kMaxConditionDepth);
    }
    for (Json& member : json.items) {
      const Operator op = OperatorNamed(member.key);
      if (op != Operator::kAll && IsLogical(op)) {
        all.children.push_back({.op = op});
        PGRT_RETURN_IF_ERROR(ParseLogical(member, depth + 1, all.children.back()));
      } else if (op == Operator::kExists && IsRelation(member)) {
        PGRT_RETURN_IF_ERROR(
            AddTerm({.op = op, .operands = {member}, .relation = relations_++}, all));
      } else {
        PGRT_RETURN_IF_ERROR(ParseColumn(member, all));
      }
    }
    return absl::OkStatus();
  }

 private:
  absl::Status ParseLogical(Json& json, int depth, Condition& logical) {
    if (logical.op == Operator::kNot) {
      return ParseObject(json, depth, logical.children.emplace_back());
    }
    if (!json.is(Json::Type::kArray)) return Invalid(json.key, " takes an array of conditions");
    PGRT_RETURN_IF_ERROR(CheckLength(json));
    for (Json& item : json.items) {
      PGRT_RETURN_IF_ERROR(ParseObject(item, depth, logical.children.emplace_back()));
    }
    return absl::OkStatus();
  }

  absl::Status ParseColumn(Json& member, Condition& all) {
    const std::string key = member.key;
    if (member.is(Json::Type::kNull)) return AddTerm({.op = Operator::kIsNull, .key = key}, all);
    if (!member.is(Json::Type::kObject)) return ParseOperand(key, Operator::kEq, member, all);
    if (member.items.empty()) {
      return Invalid("the object for ", JsonString(key),
                     " has no operator; to compare with an object, write {\"_eq\": {...}}");
    }
    for (Json& operand : member.items) {
      const Operator op = OperatorNamed(operand.key);
      if (IsLogical(op) || op == Operator::kExists) {
        const std::span<const std::string_view> names(kOperatorNames);
        return Invalid("unknown operator ", JsonString(operand.key), " on ", JsonString(key),
                       "; use one of ", Join(names.subspan(4, names.size() - 7), " "), " _is_null");
      }
      PGRT_RETURN_IF_ERROR(ParseOperand(key, op, operand, all));
    }
    return absl::OkStatus();
  }

  absl::Status ParseOperand(const std::string& key, Operator op, Json& operand, Condition& all) {
    const auto refuse = [&](std::string_view reason) {
      return Invalid(OperatorName(op), " on ", JsonString(key), " ", reason);
    };
    Condition term{.op = op, .key = key};
    if (op == Operator::kIsNull) {
      if (!operand.is(Json::Type::kBool)) return refuse("takes true or false");
      if (!operand.is_true()) term.op = Operator::kIsNotNull;
    } else if (TakesList(op)) {
      if (!operand.is(Json::Type::kArray)) return refuse("takes an array");
      PGRT_RETURN_IF_ERROR(CheckLength(operand));
      term.operands = std::move(operand.items);
    } else if (operand.is(Json::Type::kNull)) {
      return refuse("with null would never match; use _is_null");
    } else if (TakesPattern(op) && !operand.is(Json::Type::kString)) {
      return refuse("takes a string");
    } else if (TakesPattern(op) &&
               (operand.text.size() - operand.text.find_last_not_of('\\')) % 2 == 0) {
      return refuse("has a pattern that ends with the escape character; double the backslash");
    } else {
      term.operands.push_back(std::move(operand));
    }
    return AddTerm(std::move(term), all);
  }

  absl::Status AddTerm(Condition term, Condition& all) {
    if (++terms_ > kMaxConditionTerms) {
      return Invalid("the condition has more terms than the limit of ", kMaxConditionTerms);
    }
    all.children.push_back(std::move(term));
    return absl::OkStatus();
  }

  static absl::Status CheckLength(const Json& list) {
    if (list.items.size() <= kMaxListLength) return absl::OkStatus();
    return Invalid(list.key, " has more items than the limit of ", kMaxListLength);
  }

  size_t terms_ = 0;
  uint32_t relations_ = 0;
};

}  // namespace

std::string_view OperatorName(Operator op) { return kOperatorNames[static_cast<size_t>(op)]; }

bool Condition::HasRelations() const {
  return op == Operator::kExists ||
         std::any_of(children.begin(), children.end(), std::mem_fn(&Condition::HasRelations));
}

absl::StatusOr<Condition> Condition::Parse(std::string_view json) {
  Condition all;
  if (json.empty()) return all;
  auto parsed = Json::Parse(json);
  if (!parsed.ok()) return Invalid("bad condition: ", Message(parsed.status()));
  PGRT_RETURN_IF_ERROR(ConditionParser().ParseObject(*parsed, 0, all));
  return all;
}

}  // namespace pgrt::internal
