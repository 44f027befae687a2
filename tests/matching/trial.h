#ifndef PGRT_TESTS_MATCHING_TRIAL_H_
#define PGRT_TESTS_MATCHING_TRIAL_H_

#include <vector>

#include "matching/conditions.h"
#include "support/database.h"
#include "support/dice.h"

namespace pgrt::test {

// Makes a table of `columns`, subscribes once for each condition, some with initial rows, and
// writes every sample of each column to it. Describes each condition whose deliveries differ from
// what SELECT … WHERE says of the rows before and after each write. With `some_as_sql`, every
// fifth is given as `where_sql`.
Strings DisagreementsWithSelect(Database& db, Device& device,
                                const std::vector<TypedColumn>& columns,
                                const std::vector<PairedCondition>& conditions, bool some_as_sql,
                                Dice& dice);

}  // namespace pgrt::test

#endif  // PGRT_TESTS_MATCHING_TRIAL_H_
