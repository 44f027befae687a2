#ifndef PGRT_BENCH_HARNESS_RIG_H_
#define PGRT_BENCH_HARNESS_RIG_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "harness/contacts.h"
#include "harness/ledger.h"
#include "harness/meters.h"
#include "harness/postgres.h"
#include "harness/reader.h"
#include "harness/settings.h"

namespace bench {

// What one run of writes beside live readers measured.
struct LiveRun {
  // From the first write to the last delivery, or to the last write if nobody reads.
  double changes_per_second = 0;
  // From sending each write to its callback.
  std::vector<double> latencies_ms;
};

// One side's database with `contacts`, 20 writers and any number of readers. Each reader has the
// same subscriptions, of four shapes, and each insert is meant for one of them. Every run checks
// every delivery.
class Rig {
 public:
  // The rate of `RunSteady`, in changes a second.
  static constexpr int64_t kSteadyRate = 1000;

  Rig(const Settings& settings, Side side, int64_t subscriptions);

  ScratchDatabase& database() { return database_; }

  // Opens a device and loads its subscriptions. Returns the seconds that they took.
  double AddReader();

  // Writes as fast as the writers can.
  LiveRun RunFlatOut(int64_t changes);
  // Writes at `kSteadyRate`, after a tenth as many changes whose latency is left out.
  LiveRun RunSteady(int64_t changes);
  // Commits the changes while the only reader is held back. Returns the changes/s of draining them.
  double Drain(int64_t changes);

  // Inserts a row in a transaction that stays open during `meanwhile`, then checks its delivery.
  void WithOpenTransaction(absl::FunctionRef<void()> meanwhile);

 private:
  // Starts a write every `interval`, and notes in `sent` when each did start.
  void Write(IdRange ids, Clock::duration interval, std::vector<Clock::time_point>& sent);
  // Returns when each row arrived.
  std::vector<Clock::time_point> Read(Reader& reader, IdRange ids) const;
  LiveRun Run(int64_t warm_up, int64_t changes, Clock::duration interval);

  Side side_;
  int64_t subscriptions_;
  IdSource ids_;
  ScratchDatabase database_;
  std::vector<ContactWriter> writers_;
  std::vector<std::unique_ptr<Reader>> readers_;
};

}  // namespace bench

#endif  // PGRT_BENCH_HARNESS_RIG_H_
