#ifndef PGRT_TESTS_LIVE_HISTORY_H_
#define PGRT_TESTS_LIVE_HISTORY_H_

#include <cstdint>
#include <string>
#include <vector>

#include "live/world.h"
#include "log/position.h"

namespace pgrt::test::live {

// Postgres cannot run a query at a snapshot that is over. So triggers note which transaction adds
// and removes each version of each row, and the rows that a snapshot saw are put into a twin of the
// schema, which has the same views and policies. None of this uses the library.

inline constexpr const char* kTwinSchema = "twin";

// The tables in `schema` must still be empty.
void RecordHistory(Connection& db, const World& world, const std::string& schema);

// Those that have written and committed, in ascending order.
std::vector<uint64_t> WritingTransactions(Connection& db);

// Makes the twin what the recorded schema was at `snapshot`.
void RebuildTwin(Connection& db, const internal::Snapshot& snapshot);

// The writes that `later` sees and `earlier` does not, to explain a failure.
Strings WritesBetween(Connection& db, const internal::Snapshot& earlier,
                      const internal::Snapshot& later);

}  // namespace pgrt::test::live

#endif  // PGRT_TESTS_LIVE_HISTORY_H_
