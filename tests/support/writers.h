#ifndef PGRT_TESTS_SUPPORT_WRITERS_H_
#define PGRT_TESTS_SUPPORT_WRITERS_H_

#include <atomic>
#include <cstdint>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "support/consumer.h"
#include "support/database.h"

namespace pgrt::test {

// Creates the subscribable table `stock (id, shelf, label, version)` that `Writers` change.
// `shelf` is 0 to 3 or NULL, `label` is 'a0' to 'c9', and every write gives a new `version`.
// A trigger adds a row to the table `stock_audit` for each change.
void CreateStock(Database& db);

// How many changes to `stock` have committed.
size_t StockChanges(Connection& db);

// The committed changes that an unfiltered feed lacks. For where repeats are allowed.
Strings MissedStockChanges(Connection& db, const Feed& feed);

struct WriterOptions {
  int count = 2;
  uint32_t seed = 1;
  // Reconnect and go on, for tests that take the server away.
  bool survive_outages = false;
  bool key_changes = true;
};

// Threads that make seeded random inserts, updates, key changes and deletes on `stock`, in
// transactions with rollbacks, savepoints and errors that they recover from. They use the ids from
// 0 to 999, and their application_name is `writer`.
class Writers {
 public:
  explicit Writers(const std::string& dsn, const WriterOptions& options = {});

  // Transactions so far.
  int64_t commits() const { return commits_; }
  // Returns once `count` more transactions have committed.
  void WaitForCommits(int64_t count);
  // They rest while `commits()` is at least `limit`.
  void Limit(int64_t limit) { limit_ = limit; }
  void LiftLimit() { limit_ = kNoLimit; }
  // Fails the test if a write failed.
  void Stop();

 private:
  static constexpr int64_t kNoLimit = INT64_MAX;

  void Work(const std::stop_token& stop, int index);
  void FailIfAnyFailed();

  std::string dsn_;
  WriterOptions options_;
  std::atomic<int64_t> commits_ = 0;
  std::atomic<int64_t> limit_ = kNoLimit;
  std::mutex mutex_;
  std::string failure_;
  std::vector<std::jthread> threads_;
};

}  // namespace pgrt::test

#endif  // PGRT_TESTS_SUPPORT_WRITERS_H_
