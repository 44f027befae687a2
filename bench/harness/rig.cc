#include "harness/rig.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <future>
#include <thread>
#include <utility>

#include "harness/original_reader.h"
#include "harness/pgrt_reader.h"

namespace bench {
namespace {

constexpr int kWriters = 20;

}  // namespace

Rig::Rig(const Settings& settings, Side side, int64_t subscriptions)
    : side_(side), subscriptions_(subscriptions), database_(settings) {
  CreateContacts(database_, side, settings);
  writers_.reserve(kWriters);
  for (int i = 0; i < kWriters; ++i) writers_.emplace_back(database_);
}

double Rig::AddReader() {
  const auto load = [this](auto reader) {
    const Stopwatch subscribing;
    reader->Subscribe(subscriptions_, [this](int64_t number) { return SpecFor(side_, number); });
    const double seconds = subscribing.Seconds();
    readers_.push_back(std::move(reader));
    database_.connection().Run("VACUUM ANALYZE postg_realtime.subscriptions");
    return seconds;
  };
  if (!IsOriginal(side_)) return load(std::make_unique<PgrtReader>(DefaultOptions(database_)));
  const std::chrono::milliseconds idle_sleep(side_ == Side::kOriginal ? 250 : 1);
  return load(std::make_unique<OriginalReader>(database_, idle_sleep));
}

LiveRun Rig::RunFlatOut(int64_t changes) { return Run(0, changes, Clock::duration::zero()); }

LiveRun Rig::RunSteady(int64_t changes) {
  return Run(changes / 10, changes, Clock::duration(std::chrono::seconds(1)) / kSteadyRate);
}

double Rig::Drain(int64_t changes) {
  Reader& reader = *readers_.at(0);
  const IdRange ids = ids_.Take(changes);
  std::vector<Clock::time_point> sent(changes);
  reader.Accumulate([&] { Write(ids, Clock::duration::zero(), sent); });

  AddressedLedger ledger(ids, subscriptions_);
  const Stopwatch draining;
  reader.Receive(changes,
                 [&](int64_t subscription, int64_t id) { ledger.Record(subscription, id); });
  const double seconds = draining.Seconds();
  reader.ExpectNoMore();
  return static_cast<double>(changes) / seconds;
}

void Rig::WithOpenTransaction(absl::FunctionRef<void()> meanwhile) {
  const IdRange ids = ids_.Take(1);
  ContactWriter writer(database_);
  writer.connection().Run("BEGIN");
  writer.Insert(ids.first, ContactFor(Addressee(ids.first, subscriptions_)));
  meanwhile();
  writer.connection().Run("COMMIT");
  for (const auto& reader : readers_) Read(*reader, ids);
}

void Rig::Write(IdRange ids, Clock::duration interval, std::vector<Clock::time_point>& sent) {
  const Clock::time_point start = Clock::now();
  std::atomic<int64_t> next = 0;
  const auto write_share = [&](ContactWriter* writer) {
    for (int64_t index = next++; index < ids.count; index = next++) {
      const int64_t id = ids.first + index;
      const Contact contact = ContactFor(Addressee(id, subscriptions_));
      std::this_thread::sleep_until(start + index * interval);
      sent[index] = Clock::now();
      writer->Insert(id, contact);
    }
  };
  std::vector<std::future<void>> writing;
  writing.reserve(writers_.size());
  for (ContactWriter& writer : writers_) {
    writing.push_back(std::async(std::launch::async, write_share, &writer));
  }
  for (std::future<void>& share : writing) share.get();
}

std::vector<Clock::time_point> Rig::Read(Reader& reader, IdRange ids) const {
  AddressedLedger ledger(ids, subscriptions_);
  std::vector<Clock::time_point> arrived(ids.count);
  reader.Receive(ids.count, [&](int64_t subscription, int64_t id) {
    ledger.Record(subscription, id);
    arrived[id - ids.first] = Clock::now();
  });
  reader.ExpectNoMore();
  return arrived;
}

LiveRun Rig::Run(int64_t warm_up, int64_t changes, Clock::duration interval) {
  const IdRange ids = ids_.Take(warm_up + changes);
  std::vector<std::future<std::vector<Clock::time_point>>> reading;
  reading.reserve(readers_.size());
  for (const auto& reader : readers_) {
    reading.push_back(std::async(std::launch::async, &Rig::Read, this, std::ref(*reader), ids));
  }
  std::vector<Clock::time_point> sent(ids.count);
  Write(ids, interval, sent);

  LiveRun run;
  Clock::time_point end = Clock::now();
  for (auto& result : reading) {
    const std::vector<Clock::time_point> arrived = result.get();
    for (int64_t index = warm_up; index < ids.count; ++index) {
      run.latencies_ms.push_back(1000 * Seconds(arrived[index] - sent[index]));
      end = std::max(end, arrived[index]);
    }
  }
  run.changes_per_second = static_cast<double>(changes) / Seconds(end - sent[warm_up]);
  return run;
}

}  // namespace bench
