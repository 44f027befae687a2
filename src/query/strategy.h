#ifndef PGRT_QUERY_STRATEGY_H_
#define PGRT_QUERY_STRATEGY_H_

#include "query/plan.h"

namespace pgrt::internal {

// Decides how a plan whose names are bound follows changes: its level, each node's path, and the
// report on both. Each shortcut is taken only where a row's JSON is known to decide it exactly.
void ChooseStrategy(Level highest, Plan& plan);

}  // namespace pgrt::internal

#endif  // PGRT_QUERY_STRATEGY_H_
