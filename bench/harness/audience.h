#ifndef PGRT_BENCH_HARNESS_AUDIENCE_H_
#define PGRT_BENCH_HARNESS_AUDIENCE_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "harness/ledger.h"
#include "harness/settings.h"
#include "pgrt/device.h"

namespace bench {

// Subscriptions on a stream of their own, numbered from zero, and what is due to each. Whatever
// arrives without being due fails the run. For one thread at a time.
class Audience {
 public:
  Audience(pgrt::Device& device, const Settings& settings, const pgrt::StreamOptions& options = {});

  // Returns its number at once. `ready` is due, after the rows in `initial`.
  int64_t Subscribe(const pgrt::SubscriptionSpec& spec, IdRange initial = {});
  pgrt::Subscription& subscription(int64_t number) { return members_.at(number).handle; }

  // Each row is due once, in any order. The subscription's earlier rows must have arrived.
  void ExpectRows(int64_t number, IdRange rows);
  void ExpectGap(int64_t number);
  void ExpectError(int64_t number, absl::StatusCode code);

  // The column that holds a row's number. Default: `id`.
  void NumberRowsBy(std::string column) { id_column_ = std::move(column); }
  // A further check of each row, which throws to fail the run.
  void CheckRows(std::function<void(int64_t id, const pgrt::Item&)> check) {
    check_ = std::move(check);
  }

  // Polls until nothing is due. Fails if the stream stays empty for the settings' patience.
  void Await();
  // Returns once a batch is queued, and leaves it there.
  void AwaitQueued() const;

 private:
  struct Member {
    pgrt::Subscription handle = {};
    IdRange rows = {};
    std::vector<bool> seen = {};
    bool ready_due = true;
    bool gap_due = false;
    absl::StatusCode error_due = absl::StatusCode::kOk;
  };

  // Returns false if no batch came in time.
  bool Receive(std::chrono::milliseconds timeout);
  void RecordRows(Member& member, const pgrt::Batch& batch);

  std::chrono::milliseconds patience_;
  std::unique_ptr<pgrt::EventStream> stream_;
  std::vector<Member> members_;
  // Rows and other batches, of all members.
  int64_t due_ = 0;
  std::string id_column_ = "id";
  std::function<void(int64_t, const pgrt::Item&)> check_;
};

}  // namespace bench

#endif  // PGRT_BENCH_HARNESS_AUDIENCE_H_
