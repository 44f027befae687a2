// PGRT_TEST_CONDITIONS=2000000 runs that many generated conditions, and PGRT_TEST_SEED picks
// others.

#include <algorithm>
#include <iostream>
#include <vector>

#include "matching/trial.h"
#include "support/stage.h"

namespace pgrt::test {
namespace {

constexpr size_t kColumnsPerTable = 6;
constexpr size_t kConditionsPerTable = 200;

std::string Declarations(const std::vector<TypedColumn>& columns) {
  return absl::StrJoin(columns, ", ", [](std::string* out, const TypedColumn& column) {
    absl::StrAppend(out, column.name, " ", column.type->declaration);
  });
}

TEST_CASE_FIXTURE(Stage, "every operator on every type matches what SELECT matches") {
  db.Run(ColumnTypesSql());
  Dice dice(FirstSeed());
  const std::vector<ColumnType>& types = ColumnTypes();
  for (size_t first = 0; first < types.size(); first += kColumnsPerTable) {
    std::vector<TypedColumn> columns;
    std::vector<PairedCondition> conditions;
    for (size_t i = first; i < std::min(first + kColumnsPerTable, types.size()); ++i) {
      columns.push_back({absl::StrCat("c", i), &types[i]});
      const std::vector<PairedCondition> more = EveryOperator(columns.back(), dice);
      conditions.insert(conditions.end(), more.begin(), more.end());
    }
    INFO("PGRT_TEST_SEED=", FirstSeed(), ", columns ", Declarations(columns));
    CHECK(DisagreementsWithSelect(db, *device, columns, conditions, false, dice) == Strings{});
  }
}

TEST_CASE_FIXTURE(Stage, "generated conditions on generated tables match what SELECT matches") {
  db.Run(ColumnTypesSql());
  const uint64_t total = NumberFromEnvironment("PGRT_TEST_CONDITIONS", 2000);
  std::cout << "matching " << total << " conditions from PGRT_TEST_SEED=" << FirstSeed() << "\n";
  for (uint64_t round = 0; round * kConditionsPerTable < total; ++round) {
    const uint64_t seed = FirstSeed() + round;
    Dice dice(seed);
    std::vector<TypedColumn> columns;
    columns.reserve(kColumnsPerTable);
    for (size_t i = 0; i < kColumnsPerTable; ++i) {
      columns.push_back({absl::StrCat("c", i), &dice.Pick(ColumnTypes())});
    }
    std::vector<PairedCondition> conditions;
    conditions.reserve(kConditionsPerTable);
    for (size_t i = 0; i < kConditionsPerTable; ++i) {
      conditions.push_back(RandomCondition(columns, static_cast<int>(dice.Below(4)), dice));
    }
    INFO("PGRT_TEST_SEED=", seed, ", columns ", Declarations(columns));
    REQUIRE(DisagreementsWithSelect(db, *device, columns, conditions, true, dice) == Strings{});
  }
}

}  // namespace
}  // namespace pgrt::test
