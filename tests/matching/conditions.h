#ifndef PGRT_TESTS_MATCHING_CONDITIONS_H_
#define PGRT_TESTS_MATCHING_CONDITIONS_H_

#include <string>
#include <vector>

#include "matching/column_types.h"
#include "support/dice.h"

namespace pgrt::test {

// One condition, as a spec spells it and as a person would write it after WHERE.
struct PairedCondition {
  std::string json;
  std::string sql;
};

struct TypedColumn {
  std::string name;
  const ColumnType* type;
};

// Each operator that the column's type has, on a few of its samples.
std::vector<PairedCondition> EveryOperator(const TypedColumn& column, Dice& dice);

// A tree of `_and`, `_or`, `_not` and operators, at most `depth` levels deep.
PairedCondition RandomCondition(const std::vector<TypedColumn>& columns, int depth, Dice& dice);

}  // namespace pgrt::test

#endif  // PGRT_TESTS_MATCHING_CONDITIONS_H_
