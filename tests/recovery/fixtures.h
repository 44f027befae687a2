#ifndef PGRT_TESTS_RECOVERY_FIXTURES_H_
#define PGRT_TESTS_RECOVERY_FIXTURES_H_

#include <string>

#include "support/ping.h"
#include "support/writers.h"

namespace pgrt::test {

Strings Concat(Strings first, const Strings& second);

// The position once the feed has all that is committed.
std::string SettledPosition(Consumer& consumer, const Feed& feed);

// Runs maintenance without retention until the log is empty, then puts the settings back.
void ExpireLog(Connection& db);
// Runs as much maintenance without retention as emptying the log takes, if nothing holds it back.
void TryToExpireLog(Connection& db);

// Polls until the writers have committed `count` more transactions.
void PollWhileWriting(Consumer& consumer, Writers& writers, int64_t count);
// As `Consumer::Compare`, for a feed of `stock`.
Strings CompareStock(Connection& db, Consumer& consumer, const Feed& feed,
                     const std::string& where = "true");

}  // namespace pgrt::test

#endif  // PGRT_TESTS_RECOVERY_FIXTURES_H_
