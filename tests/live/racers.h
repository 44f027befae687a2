#ifndef PGRT_TESTS_LIVE_RACERS_H_
#define PGRT_TESTS_LIVE_RACERS_H_

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "live/world.h"

namespace pgrt::test::live {

// Threads that write to a world, in transactions that span tables, dawdle and roll back. They make
// only as many as they are allowed, so that a slow machine sees as many states as a fast one.
// Thread-safe.
class Racers {
 public:
  // `dsn` must put the world's schema on the search path.
  Racers(const World& world, const std::string& dsn, uint64_t seed);

  // From now on, so many more may begin.
  void Allow(size_t transactions);
  // From now on they write only to that table, or to any if it is empty.
  void Focus(const std::string& table);
  // The transaction that committed last, or zero.
  uint64_t last_commit() const { return last_commit_; }
  bool idle();
  // Fails the test if a write failed for any reason but a conflict.
  void Stop();

 private:
  void Work(const std::stop_token& stop, const std::string& dsn, uint64_t seed);
  void Transact(Connection& db, Dice& dice, const std::string& focus);

  const World& world_;
  std::atomic<uint64_t> last_commit_ = 0;
  std::mutex mutex_;
  std::condition_variable_any allowed_more_;
  size_t allowed_ = 0;
  size_t running_ = 0;
  std::string focus_;
  std::string failure_;
  std::vector<std::jthread> threads_;
};

}  // namespace pgrt::test::live

#endif  // PGRT_TESTS_LIVE_RACERS_H_
