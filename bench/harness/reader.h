#ifndef PGRT_BENCH_HARNESS_READER_H_
#define PGRT_BENCH_HARNESS_READER_H_

#include <cstdint>

#include "absl/functional/function_ref.h"

namespace bench {

// Takes one delivery: the subscription's number and the row's `id`.
using Sink = absl::FunctionRef<void(int64_t subscription, int64_t id)>;

// The receiving end of libpgrt or of the original. For one thread at a time.
class Reader {
 public:
  virtual ~Reader() = default;

  // Runs `write` while nothing is read. The next `Receive` starts on the backlog.
  virtual void Accumulate(absl::FunctionRef<void()> write) = 0;

  // Returns after `count` deliveries. Fails if they stall, or on a gap or an error.
  virtual void Receive(int64_t count, Sink sink) = 0;

  // Fails if there is more to deliver. Call it after each run, off the clock.
  virtual void ExpectNoMore() = 0;
};

}  // namespace bench

#endif  // PGRT_BENCH_HARNESS_READER_H_
