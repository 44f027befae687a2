#ifndef PGRT_BENCH_HARNESS_ORIGINAL_READER_H_
#define PGRT_BENCH_HARNESS_ORIGINAL_READER_H_

#include <chrono>
#include <cstdint>
#include <string>

#include "harness/pgrt_reader.h"
#include "harness/postgres.h"
#include "harness/reader.h"

namespace bench {

// Drives the SQL of @haathie/postgraphile-realtime as its own read loop does: read a chunk, and
// sleep only if it was empty. The SQL must be installed.
class OriginalReader final : public Reader {
 public:
  OriginalReader(const ScratchDatabase& database, std::chrono::milliseconds idle_sleep);

  // Takes specs for inserts into a table in `public`, with `conditions_sql` and parameters that
  // need no quoting.
  void Subscribe(int64_t count, PgrtReader::SpecSource spec);

  void Accumulate(absl::FunctionRef<void()> write) override;
  void Receive(int64_t count, Sink sink) override;
  void ExpectNoMore() override;

 private:
  // Returns the number of deliveries.
  int64_t ReadChunk(Sink sink);

  std::string dsn_;
  std::chrono::milliseconds idle_sleep_;
  Connection connection_;
};

}  // namespace bench

#endif  // PGRT_BENCH_HARNESS_ORIGINAL_READER_H_
