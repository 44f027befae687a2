#ifndef PGRT_BENCH_HARNESS_PGRT_READER_H_
#define PGRT_BENCH_HARNESS_PGRT_READER_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "harness/postgres.h"
#include "harness/reader.h"
#include "pgrt/device.h"

namespace bench {

// The library's defaults, but for a network timeout that outlasts being held back by a lock.
pgrt::DeviceOptions DefaultOptions(const ScratchDatabase& database);

// A device with one stream, whose subscriptions are numbered from zero.
class PgrtReader final : public Reader {
 public:
  using SpecSource = absl::FunctionRef<pgrt::SubscriptionSpec(int64_t subscription)>;
  using BatchSink = absl::FunctionRef<void(const pgrt::Batch&)>;

  explicit PgrtReader(const pgrt::DeviceOptions& options);
  ~PgrtReader() override;

  pgrt::Device& device() { return *device_; }

  // Returns once all are ready.
  void Subscribe(int64_t count, SpecSource spec);
  // Adds one and returns at once, so that its initial rows can be received.
  void StartSubscribing(const pgrt::SubscriptionSpec& spec);
  void AwaitReady();
  // Ends every subscription. Numbers start from zero again.
  void Unsubscribe();

  // Holds the device back with a lock on a table that its reads need and writers do not.
  void Accumulate(absl::FunctionRef<void()> write) override;
  void Receive(int64_t count, Sink sink) override;
  void ExpectNoMore() override;

  // Like `Receive`, for a check that needs more than the `id`.
  void ReceiveBatches(int64_t items, BatchSink sink);

 private:
  // Hands `events` batches to `sink`, and counts the others. Returns how many there were in all.
  size_t Poll(BatchSink sink, std::chrono::milliseconds timeout);
  void PollUntil(absl::FunctionRef<bool()> done, BatchSink sink);
  void AwaitPendingAtMost(int64_t count);

  std::unique_ptr<pgrt::Device> device_;
  std::unique_ptr<pgrt::EventStream> stream_;
  std::vector<pgrt::Subscription> subscriptions_;
  Connection gate_;
  Connection prod_;
  bool held_ = false;
  int64_t awaiting_ready_ = 0;
  int64_t awaiting_closed_ = 0;
};

}  // namespace bench

#endif  // PGRT_BENCH_HARNESS_PGRT_READER_H_
