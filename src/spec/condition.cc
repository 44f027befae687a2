#include "spec/condition.h"

#include <algorithm>
#include <functional>
#include <span>
#include <utility>

#include "base/status.h"
#include "spec/limits.h"

namespace pgrt::internal {
namespace {

// In the order of `Operator`.
constexpr OperatorTraits kOperators[] = {
    {""},
    {"_and"},
    {"_or"},
    {"_not"},
    {"_eq", "=", Takes::kValue},
    {"_neq", "<>", Takes::kValue},
    {"_gt", ">", Takes::kValue},
    {"_gte", ">=", Takes::kValue},
    {"_lt", "<", Takes::kValue},
    {"_lte", "<=", Takes::kValue},
    {"_in", "=", Takes::kValues},
    {"_nin", "<>", Takes::kValues},
    {"_like", "~~", Takes::kLikePattern},
    {"_nlike", "!~~", Takes::kLikePattern},
    {"_ilike", "~~*", Takes::kLikePattern},
    {"_nilike", "!~~*", Takes::kLikePattern},
    {"_regex", "~", Takes::kRegex},
    {"_nregex", "!~", Takes::kRegex},
    {"_iregex", "~*", Takes::kRegex},
    {"_niregex", "!~*", Takes::kRegex},
    {"_contains", "@>", Takes::kValue},
    {"_contained_in", "<@", Takes::kValue},
    {"_overlaps", "&&", Takes::kValue},
    {"_has_key", "?", Takes::kKey},
    {"_has_keys_any", "?|", Takes::kKeys},
    {"_has_keys_all", "?&", Takes::kKeys},
    {"_is_null"},
    {"_is_null"},
    {"_exists"},
};
static_assert(std::size(kOperators) == static_cast<size_t>(Operator::kExists) + 1);

// kAll if there is no such operator.
Operator OperatorNamed(std::string_view name) {
  const auto* found = std::ranges::find(kOperators, name, &OperatorTraits::name);
  if (found == std::end(kOperators)) return Operator::kAll;
  return static_cast<Operator>(found - std::begin(kOperators));
}

absl::Status UnknownOperator(const std::string& name, const Condition& column) {
  const std::span<const OperatorTraits> known(&TraitsOf(Operator::kEq),
                                              &TraitsOf(Operator::kIsNotNull));
  return Invalid("unknown operator ", JsonString(name), " on ", JsonString(column.key),
                 "; use one of ",
                 Join(known, " ", [](const OperatorTraits& traits) { return traits.name; }),
                 column.path.empty() ? " _at" : "");
}

bool IsString(const Json& json) { return json.is(Json::Type::kString); }

bool IsPathStep(const Json& json) {
  return IsString(json) || (json.is(Json::Type::kNumber) && json.text == Cat(json.integer()));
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
    if (!member.is(Json::Type::kObject)) {
      return ParseOperand({.op = Operator::kEq, .key = key}, member, all);
    }
    if (member.items.empty()) {
      return Invalid("the object for ", JsonString(key),
                     " has no operator; to compare with an object, write {\"_eq\": {...}}");
    }
    for (Json& operand : member.items) {
      PGRT_RETURN_IF_ERROR(operand.key == "_at" ? ParseAt(key, operand, all)
                                                : ParseOperator({.key = key}, operand, all));
    }
    return absl::OkStatus();
  }

  absl::Status ParseAt(const std::string& key, Json& at, Condition& all) {
    const Json& path = at["path"];
    if (!path.is(Json::Type::kArray) || path.items.empty() || at.items.size() < 2 ||
        !std::ranges::all_of(path.items, IsPathStep)) {
      return Invalid("_at on ", JsonString(key),
                     " takes a path of keys and indexes, and at least one operator, such as "
                     R"({"path": ["size", "w"], "_gt": 9})");
    }
    if (path.items.size() > Json::kMaxDepth) {
      return Invalid("the path of _at is longer than the limit of ", Json::kMaxDepth);
    }
    const Condition column{.key = key, .path = path.strings()};
    for (Json& operand : at.items) {
      if (operand.key != "path") PGRT_RETURN_IF_ERROR(ParseOperator(column, operand, all));
    }
    return absl::OkStatus();
  }

  // `term` has only its key and its path so far.
  absl::Status ParseOperator(Condition term, Json& operand, Condition& all) {
    term.op = OperatorNamed(operand.key);
    if (IsLogical(term.op) || term.op == Operator::kExists) {
      return UnknownOperator(operand.key, term);
    }
    return ParseOperand(std::move(term), operand, all);
  }

  absl::Status ParseOperand(Condition term, Json& operand, Condition& all) {
    const Operator op = term.op;
    const auto refuse = [&](std::string_view reason) {
      return Invalid(TraitsOf(op).name, " on ", JsonString(term.key), " ", reason);
    };
    if (op == Operator::kIsNull) {
      if (!operand.is(Json::Type::kBool)) return refuse("takes true or false");
      if (!operand.is_true()) term.op = Operator::kIsNotNull;
    } else if (TakesList(op)) {
      if (!operand.is(Json::Type::kArray)) return refuse("takes an array");
      PGRT_RETURN_IF_ERROR(CheckLength(operand));
      if (TakesText(op) && !std::ranges::all_of(operand.items, IsString)) {
        return refuse("takes an array of strings");
      }
      term.operands = std::move(operand.items);
    } else if (operand.is(Json::Type::kNull) && term.path.empty()) {
      return refuse("with null would never match; use _is_null");
    } else if (TakesText(op) && !IsString(operand)) {
      return refuse("takes a string");
    } else if (TraitsOf(op).takes == Takes::kLikePattern &&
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

const OperatorTraits& TraitsOf(Operator op) { return kOperators[static_cast<size_t>(op)]; }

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
