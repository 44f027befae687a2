#ifndef PGRT_BENCH_HARNESS_BYSTANDER_H_
#define PGRT_BENCH_HARNESS_BYSTANDER_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <future>
#include <memory>
#include <string>
#include <vector>

#include "harness/meters.h"
#include "harness/postgres.h"
#include "pgrt/device.h"

namespace bench {

// What a bystander subscribes to, and how to write a row for it.
struct BystanderPlan {
  pgrt::SubscriptionSpec spec;
  // Takes the row's number as $1. Numbers are above any that a disturbance uses.
  std::string insert;
  std::string id_column = "id";
};

// A subscriber that has no part in a disturbance. One thread commits a row for it every 5 ms, and
// another polls its stream. Its methods are for one thread.
class Bystander {
 public:
  Bystander(pgrt::Device& device, const ScratchDatabase& database, const BystanderPlan& plan,
            std::chrono::milliseconds patience);
  Bystander(const Bystander&) = delete;
  Bystander& operator=(const Bystander&) = delete;
  ~Bystander();

  // How many rows have been committed.
  int64_t written() const { return written_; }
  // Each gives up if a thread has failed or patience runs out, which `Stop` then reports.
  void AwaitWritten(int64_t rows) { AwaitCount(written_, rows); }
  void AwaitReceived(int64_t rows) { AwaitCount(received_, rows); }

  // Stops writing, and fails unless every row arrives, once and in order.
  void Stop();
  // After `Stop`, even one that failed: the milliseconds from commit to callback of the rows from
  // `first` up to `end`. A row that never came counts until `Stop` gave up.
  std::vector<double> LatenciesMs(int64_t first, int64_t end) const;

 private:
  void Write();
  void Read();
  void Record(const pgrt::Batch& batch);
  void AwaitCount(const std::atomic<int64_t>& count, int64_t rows);

  std::string id_column_;
  std::chrono::milliseconds patience_;
  Connection connection_;
  std::unique_ptr<pgrt::EventStream> stream_;
  pgrt::Subscription subscription_;

  // Each belongs to its thread until that has ended.
  std::vector<Clock::time_point> committed_;
  std::vector<Clock::time_point> arrived_;
  Clock::time_point stopped_;

  std::atomic<int64_t> written_ = 0;
  std::atomic<int64_t> received_ = 0;
  std::atomic<bool> keep_writing_ = true;
  std::atomic<bool> keep_reading_ = true;
  std::future<void> writing_;
  std::future<void> reading_;
};

}  // namespace bench

#endif  // PGRT_BENCH_HARNESS_BYSTANDER_H_
