#include "harness/bystander.h"

#include <algorithm>
#include <optional>
#include <thread>

#include "absl/strings/str_cat.h"
#include "harness/failure.h"

namespace bench {
namespace {

constexpr int64_t kFirstBystanderRow = 1'000'000'000;
constexpr std::chrono::milliseconds kBystanderInterval{5};

// A thread that ends before it is told to has failed.
bool EndsWithin(const std::future<void>& thread, std::chrono::milliseconds time) {
  return thread.wait_for(time) == std::future_status::ready;
}

}  // namespace

Bystander::Bystander(pgrt::Device& device, const ScratchDatabase& database,
                     const BystanderPlan& plan, std::chrono::milliseconds patience)
    : id_column_(plan.id_column),
      patience_(patience),
      connection_(database.dsn()),
      stream_(Must(device.OpenStream())),
      subscription_(Must(stream_->Subscribe(plan.spec))) {
  connection_.Prepare("insert", plan.insert);
  writing_ = std::async(std::launch::async, &Bystander::Write, this);
  reading_ = std::async(std::launch::async, &Bystander::Read, this);
}

Bystander::~Bystander() {
  keep_writing_ = false;
  keep_reading_ = false;
  stream_->Interrupt();
}

void Bystander::Write() {
  while (keep_writing_) {
    const Clock::time_point next = Clock::now() + kBystanderInterval;
    connection_.RunPrepared("insert", {absl::StrCat(kFirstBystanderRow + written_)});
    committed_.push_back(Clock::now());
    ++written_;
    std::this_thread::sleep_until(next);
  }
}

void Bystander::Read() {
  while (keep_reading_) {
    if (const std::optional<pgrt::Batch> batch = Must(stream_->Next())) {
      Record(*batch);
      Must(stream_->Ack(*batch));
    }
  }
}

void Bystander::Record(const pgrt::Batch& batch) {
  const Clock::time_point now = Clock::now();
  if (batch.kind() == pgrt::BatchKind::kReady) return;
  if (batch.kind() != pgrt::BatchKind::kEvents) Fail("a bystander got ", batch.ToJson());
  for (const pgrt::Item item : batch) {
    const int64_t id = ParseInteger(item.value(id_column_).value_or(""));
    if (id != kFirstBystanderRow + received_) Fail("a bystander got row ", id, " out of turn");
    arrived_.push_back(now);
    ++received_;
  }
}

void Bystander::AwaitCount(const std::atomic<int64_t>& count, int64_t rows) {
  const Clock::time_point deadline = Clock::now() + patience_;
  while (count < rows && Clock::now() < deadline) {
    if (EndsWithin(reading_, std::chrono::milliseconds(1))) return;
    if (keep_writing_ && EndsWithin(writing_, std::chrono::milliseconds(0))) return;
  }
}

void Bystander::Stop() {
  keep_writing_ = false;
  writing_.wait();
  AwaitReceived(written_);
  keep_reading_ = false;
  stream_->Interrupt();
  reading_.wait();
  stopped_ = Clock::now();
  writing_.get();
  reading_.get();
  if (received_ != written_) {
    Fail("a bystander got ", received_.load(), " of its ", written_.load(), " rows");
  }
}

std::vector<double> Bystander::LatenciesMs(int64_t first, int64_t end) const {
  std::vector<double> latencies;
  for (int64_t row = first; row < end; ++row) {
    const Clock::time_point arrived = row < received_ ? arrived_[row] : stopped_;
    // A row can arrive before its writer hears of the commit.
    latencies.push_back(std::max(0.0, 1000 * Seconds(arrived - committed_[row])));
  }
  return latencies;
}

}  // namespace bench
