#ifndef PGRT_SPEC_CONDITION_H_
#define PGRT_SPEC_CONDITION_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/json.h"

namespace pgrt::internal {

enum class Operator : uint8_t {
  kAll,  // A JSON object: its keys are ANDed.
  kAnd,
  kOr,
  kNot,
  kEq,
  kNeq,
  kGt,
  kGte,
  kLt,
  kLte,
  kIn,
  kNin,
  kLike,
  kNlike,
  kIlike,
  kNilike,
  kRegex,
  kNregex,
  kIregex,
  kNiregex,
  kContains,
  kContainedIn,
  kOverlaps,
  kHasKey,
  kHasKeysAny,
  kHasKeysAll,
  kIsNull,
  kIsNotNull,
  kExists,  // It has neither children nor a column.
};

// What an operator takes beside its column.
enum class Takes : uint8_t {
  kNothing,
  // Of the column's own type.
  kValue,
  kValues,
  // The rest are text, whatever the column's type.
  kLikePattern,
  kRegex,
  kKey,
  kKeys,
};

struct OperatorTraits {
  // As a condition spells it, such as "_gte".
  std::string_view name;
  // Postgres's operator, such as ">=".
  std::string_view symbol = {};
  Takes takes = Takes::kNothing;
};
const OperatorTraits& TraitsOf(Operator op);

inline bool IsLogical(Operator op) { return op <= Operator::kNot; }
inline bool TestsNull(Operator op) { return op == Operator::kIsNull || op == Operator::kIsNotNull; }
inline bool TestsMembership(Operator op) { return op == Operator::kIn || op == Operator::kNin; }
inline bool TestsContainment(Operator op) {
  return op >= Operator::kContains && op <= Operator::kOverlaps;
}
inline bool TakesList(Operator op) {
  return TestsMembership(op) || TraitsOf(op).takes == Takes::kKeys;
}
inline bool TakesText(Operator op) { return TraitsOf(op).takes >= Takes::kLikePattern; }

// A condition as it was written, before any table is known. A plain value type.
struct Condition {
  // Empty text matches every row.
  static absl::StatusOr<Condition> Parse(std::string_view json);

  bool HasRelations() const;

  Operator op = Operator::kAll;
  // Of a logical operator. Those of any but kAll are all kAll.
  std::vector<Condition> children = {};
  // Of any other: the column as it was spelled, and one operand or a list's items.
  std::string key = {};
  std::vector<Json> operands = {};
  // Under `_at`: the way into the column's JSON. Otherwise empty.
  std::vector<std::string> path = {};
  // Of kExists, whose operand is a relation: how many of those come before it in the condition.
  uint32_t relation = 0;
};

}  // namespace pgrt::internal

#endif  // PGRT_SPEC_CONDITION_H_
