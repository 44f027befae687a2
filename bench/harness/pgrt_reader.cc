#include "harness/pgrt_reader.h"

#include <exception>
#include <string>
#include <utility>

#include "harness/failure.h"
#include "harness/meters.h"

namespace bench {
namespace {

// Subscribing keeps between one and two windows of requests in flight.
constexpr int64_t kSubscribeWindow = 4000;

void RefuseBatch(const pgrt::Batch& batch) { Fail("unexpected batch: ", batch.ToJson()); }

}  // namespace

pgrt::DeviceOptions DefaultOptions(const ScratchDatabase& database) {
  return {.dsn = database.dsn(), .network_timeout_ms = int64_t{1000} * kPatienceSeconds};
}

PgrtReader::PgrtReader(const pgrt::DeviceOptions& options)
    : device_(Must(pgrt::Device::Open(options))),
      stream_(Must(device_->OpenStream())),
      gate_(options.dsn),
      prod_(options.dsn) {
  // Otherwise a device that is held back would give up, and be backing off when the clock starts.
  gate_.Run(R"(
    DO $$ DECLARE patient regprocedure; BEGIN
      FOR patient IN SELECT oid FROM pg_proc WHERE pronamespace = 'postg_realtime'::regnamespace
          AND proconfig::text LIKE '%lock_timeout%' LOOP
        EXECUTE format('ALTER FUNCTION %s SET lock_timeout = 0', patient);
      END LOOP;
    END $$)");
}

PgrtReader::~PgrtReader() {
  // After a failure the lock may still be held, and closing would wait for it.
  {
    const Connection released = std::move(gate_);
  }
  device_->Close().IgnoreError();
}

void PgrtReader::Subscribe(int64_t count, SpecSource spec) {
  subscriptions_.reserve(subscriptions_.size() + count);
  for (int64_t left = count; left > 0; --left) {
    StartSubscribing(spec(static_cast<int64_t>(subscriptions_.size())));
    if (awaiting_ready_ == 2 * kSubscribeWindow) AwaitPendingAtMost(kSubscribeWindow);
  }
  AwaitReady();
}

void PgrtReader::StartSubscribing(const pgrt::SubscriptionSpec& spec) {
  subscriptions_.push_back(Must(stream_->SubscribeAsync(spec, subscriptions_.size())));
  ++awaiting_ready_;
}

void PgrtReader::AwaitReady() { AwaitPendingAtMost(0); }

void PgrtReader::AwaitPendingAtMost(int64_t count) {
  PollUntil([&] { return awaiting_ready_ <= count; }, RefuseBatch);
}

void PgrtReader::Unsubscribe() {
  awaiting_closed_ = static_cast<int64_t>(subscriptions_.size());
  subscriptions_.clear();
  PollUntil([this] { return awaiting_closed_ == 0; }, RefuseBatch);
}

void PgrtReader::Accumulate(absl::FunctionRef<void()> write) {
  // Every read looks at this table. The one that waits has taken its snapshot already, so the
  // next one finds the backlog.
  gate_.Run("BEGIN; LOCK postg_realtime.libpgrt_witness IN ACCESS EXCLUSIVE MODE");
  held_ = true;
  // An idle device reads the log only once some transaction has ended.
  prod_.Run("SELECT pg_current_xact_id()");
  // Otherwise the clock could include the rest of an idle wait. Heartbeats stop at the lock too.
  gate_.Await(R"(
    SELECT EXISTS (SELECT FROM pg_stat_activity WHERE query ~ 'peek_log|open_recent_window'
                     AND pg_backend_pid() = ANY (pg_blocking_pids(pid))),
           pg_stat_clear_snapshot())",
              "the device to reach the lock");
  const pgrt::Statistics before = device_->statistics();
  write();
  const pgrt::Statistics after = device_->statistics();
  if (after.events_read != before.events_read || !after.connected ||
      after.reconnects != before.reconnects) {
    Fail("the device did not wait at the lock: ", after.ToJson());
  }
}

void PgrtReader::Receive(int64_t count, Sink sink) {
  ReceiveBatches(count, [sink](const pgrt::Batch& batch) {
    const auto subscription = static_cast<int64_t>(batch.tag());
    for (const pgrt::Item item : batch) {
      sink(subscription, ParseInteger(item.value("id").value_or("")));
    }
  });
}

void PgrtReader::ReceiveBatches(int64_t items, BatchSink sink) {
  if (std::exchange(held_, false)) gate_.Run("COMMIT");
  int64_t received = 0;
  PollUntil([&] { return received >= items; },
            [&](const pgrt::Batch& batch) {
              received += static_cast<int64_t>(batch.size());
              sink(batch);
            });
  if (received != items) Fail("got ", received, " deliveries where ", items, " were due");
}

void PgrtReader::ExpectNoMore() { Poll(RefuseBatch, std::chrono::milliseconds(0)); }

size_t PgrtReader::Poll(BatchSink sink, std::chrono::milliseconds timeout) {
  // The stream would turn an exception into a redelivery, so it is thrown after the poll.
  std::exception_ptr failure;
  const auto on_batch = [&](const pgrt::Batch& batch) {
    try {
      const pgrt::BatchKind kind = batch.kind();
      if (kind == pgrt::BatchKind::kEvents) {
        sink(batch);
      } else if (kind == pgrt::BatchKind::kReady && awaiting_ready_ > 0) {
        --awaiting_ready_;
      } else if (kind == pgrt::BatchKind::kClosed && awaiting_closed_ > 0) {
        --awaiting_closed_;
      } else {
        RefuseBatch(batch);
      }
    } catch (const std::exception&) {
      if (!failure) failure = std::current_exception();
    }
    return absl::OkStatus();
  };
  const size_t batches = Must(stream_->Poll(on_batch, timeout));
  if (failure) std::rethrow_exception(failure);
  return batches;
}

void PgrtReader::PollUntil(absl::FunctionRef<bool()> done, BatchSink sink) {
  while (!done()) {
    if (Poll(sink, std::chrono::seconds(kPatienceSeconds)) > 0) continue;
    std::string state = device_->statistics().ToJson();
    for (const pgrt::LogRecord& record : device_->TakeLogs()) state += "\n" + record.message;
    Fail("libpgrt stopped delivering: ", state);
  }
}

}  // namespace bench
