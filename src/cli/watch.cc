#include <unistd.h>

#include <chrono>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "batch_format.h"
#include "commands.h"
#include "output.h"
#include "pgrt/device.h"
#include "prometheus_file.h"
#include "signals.h"
#include "spec_input.h"

namespace pgrt::cli {
namespace {

// How often an idle watch looks at the device's log and at its own reader.
constexpr std::chrono::milliseconds kIdleTick{250};
// A backlog is written, and then acknowledged, in pieces of about this size.
constexpr size_t kFlushBytes = 64 << 10;

bool EndsSubscription(const Batch& batch) {
  return batch.kind() == BatchKind::kClosed || batch.kind() == BatchKind::kError;
}

// One run of `pgrt watch`, on one thread.
class Watcher {
 public:
  Watcher(const Invocation& invocation, std::vector<SpecInput> inputs)
      : invocation_(invocation),
        inputs_(std::move(inputs)),
        terminal_(isatty(STDOUT_FILENO) != 0),
        json_(invocation.json || (!invocation.text && !terminal_)) {}

  Outcome Run() {
    if (const absl::Status status = Open(); !status.ok()) return status;
    const StopSignals signals(*stream_);
    absl::Status status = Subscribe();
    while (status.ok() && !IsDone() && !StopRequested()) status = PrintArrivals();
    const bool done = IsDone();
    const absl::Status closed = device_->Close();
    if (status.ok()) status = PrintLastBatches();
    ReportLogs();

    if (!closed.ok()) return closed;
    if (!status.ok() && !absl::IsCancelled(status)) return status;
    return done && any_failed_ ? ExitCode::kFailure : ExitCode::kSuccess;
  }

 private:
  absl::Status Open() {
    auto device = Device::Open(invocation_.device);
    if (!device.ok()) return device.status();
    device_ = *std::move(device);
    auto stream = device_->OpenStream(invocation_.stream);
    if (!stream.ok()) return stream.status();
    stream_ = *std::move(stream);
    if (invocation_.prometheus_file.empty()) return absl::OkStatus();
    return prometheus_file_.emplace(*device_, invocation_.prometheus_file).Start();
  }

  bool IsDone() const { return invocation_.until_mark ? awaiting_mark_.empty() : running_ == 0; }

  absl::Status Subscribe() {
    subscriptions_.resize(inputs_.size());
    for (size_t number = 1; number <= inputs_.size(); ++number) {
      const auto& spec = inputs_[number - 1].spec;
      if (!spec.ok()) {
        Refuse(number, spec.status());
      } else if (!spec->name.empty() && !spec->shared && invocation_.device.device_id.empty()) {
        // Under a random id it would hold back the log, and no later run could attach to it.
        Refuse(number, absl::InvalidArgumentError("a spec with a name is permanent, so give "
                                                  "--device a stable id, or make it shared"));
      } else if (spec->shared && invocation_.until_mark) {
        Refuse(number, absl::InvalidArgumentError("--until_mark cannot wait for a shared spec, as "
                                                  "a change may go to another replica"));
      } else {
        auto subscription = stream_->SubscribeAsync(*spec, number);
        if (!subscription.ok()) return subscription.status();
        subscriptions_[number - 1] = *std::move(subscription);
        ++running_;
        if (!invocation_.until_mark) continue;
        awaiting_mark_.insert(number);
        // It fails only if the subscription has ended, which the stream reports.
        subscriptions_[number - 1].Mark().IgnoreError();
      }
    }
    return Flush();
  }

  // Waits one tick at most, and leaves nothing unwritten.
  absl::Status PrintArrivals() {
    ReportLogs();
    auto timeout = kIdleTick;
    while (unwritten_.size() < kFlushBytes) {
      auto next = stream_->Next(std::exchange(timeout, {}));
      // The stream will repeat its error, once what came before has been written.
      if (!next.ok() && unwritten_.empty()) return next.status();
      std::optional<Batch> batch = std::move(next).value_or(std::nullopt);
      if (!batch.has_value()) break;
      Append(*batch);
      if (!EndsSubscription(*batch)) unacknowledged_.push_back(*std::move(batch));
    }
    if (unwritten_.empty() && OutputClosed()) return absl::CancelledError();
    return Flush();
  }

  // Changes still queued can no longer be acknowledged, so they are left for the next run.
  absl::Status PrintLastBatches() {
    const auto print_if_last = [&](const Batch& batch) {
      if (EndsSubscription(batch)) Append(batch);
      return absl::OkStatus();
    };
    while (running_ > 0 && stream_->Poll(print_if_last, {}).ok()) {
    }
    return Flush();
  }

  void Append(const Batch& batch) {
    Explanation explanation;
    if (invocation_.explain && batch.kind() == BatchKind::kReady) {
      const Subscription& subscription = subscriptions_[batch.tag() - 1];
      explanation = {subscription.statistics().level, subscription.dependencies()};
    }
    if (json_) {
      const std::string line = JsonBatch(batch, explanation);
      unwritten_ += terminal_ ? Printable(line) : line;
      unwritten_ += '\n';
    } else {
      unwritten_ += ReadableLines(batch, inputs_[batch.tag() - 1], explanation);
    }
    if (EndsSubscription(batch)) --running_;
    if (EndsSubscription(batch) || batch.request() != 0) awaiting_mark_.erase(batch.tag());
    if (batch.kind() == BatchKind::kError) NoteFailure(batch.tag(), batch.error());
  }

  void Refuse(size_t number, const absl::Status& error) {
    unwritten_ += json_ ? JsonRefusal(number, error) + '\n'
                        : ReadableError(number, inputs_[number - 1], error);
    NoteFailure(number, error);
  }

  void NoteFailure(size_t number, const absl::Status& error) {
    any_failed_ = true;
    // Whoever started a pipeline does not see its data.
    if (!terminal_) Complain(absl::StrCat(inputs_[number - 1].origin, ": ", error.message()));
  }

  absl::Status Flush() {
    absl::Status status = WriteOutput(unwritten_);
    if (!status.ok()) return status;
    // A failed acknowledgement means that the subscription has ended, which the stream reports.
    for (const Batch& batch : unacknowledged_) stream_->Ack(batch).IgnoreError();
    unwritten_.clear();
    unacknowledged_.clear();
    return status;
  }

  void ReportLogs() {
    for (const LogRecord& record : device_->TakeLogs()) {
      if (record.level == LogLevel::kWarning) Complain("warning: " + record.message);
      if (record.level == LogLevel::kError) Complain("error: " + record.message);
    }
  }

  const Invocation& invocation_;
  const std::vector<SpecInput> inputs_;
  const bool terminal_;
  const bool json_;

  std::unique_ptr<Device> device_;
  std::unique_ptr<EventStream> stream_;
  std::optional<PrometheusFile> prometheus_file_;
  // One for each input. That of a refused one is empty.
  std::vector<Subscription> subscriptions_;
  size_t running_ = 0;
  // With --until_mark: the numbers of the specs that have yet to get it.
  std::set<size_t> awaiting_mark_;
  bool any_failed_ = false;
  std::string unwritten_;
  std::vector<Batch> unacknowledged_;
};

}  // namespace

Outcome RunWatch(const Invocation& invocation) {
  auto inputs = ReadSpecs(invocation.arguments, invocation.specs_file);
  if (!inputs.ok()) return inputs.status();
  if (inputs->empty()) {
    return absl::InvalidArgumentError(
        "watch needs a table name or a JSON spec, as an argument or in the file of --specs");
  }
  return Watcher(invocation, *std::move(inputs)).Run();
}

}  // namespace pgrt::cli
