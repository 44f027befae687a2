// 1,000,000 rows for one subscription: time at two sizes, and the process's peak memory.

#include <array>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "harness/failure.h"
#include "harness/ledger.h"
#include "harness/meters.h"
#include "harness/pgrt_reader.h"
#include "workloads/workloads.h"

namespace bench {
namespace {

using RowCounts = std::array<int64_t, 2>;

RowCounts SmallAndLarge(const Settings& settings) {
  return {settings.Scaled(250'000), settings.Scaled(1'000'000)};
}

Metric TimeFor(int64_t rows) { return {absl::StrCat(Readable(rows), " rows"), "seconds"}; }

void CreateWideTable(Connection& connection, const std::string& table) {
  connection.Run(absl::StrFormat(
      "CREATE TABLE %s (id bigint PRIMARY KEY, pad text) WITH (autovacuum_enabled = false)",
      table));
}

void InsertWideRows(Connection& connection, const std::string& table, IdRange ids) {
  connection.Run(
      absl::StrFormat("INSERT INTO %s SELECT id, repeat('z', 200) FROM generate_series(%d, %d) id",
                      table, ids.first, ids.end() - 1));
}

void JudgeGrowth(const RowCounts& sizes, Plot plot, Report& report) {
  const double megabytes = PeakResidentBytes() / 1e6;
  report.Add({"Peak resident memory", "MB"}, Side::kLibpgrt, megabytes);
  report.Judge("Peak resident MB", megabytes, Bound::kAtMost, 100);

  const auto small = static_cast<double>(sizes[0]);
  const auto large = static_cast<double>(sizes[1]);
  plot.metrics = {TimeFor(sizes[0]), TimeFor(sizes[1])};
  plot.x_label = "rows";
  plot.x = {small, large};
  // Linear time gives 1, and quadratic time 4.
  if (const auto growth = report.Ratio(plot.metrics[1], plot.metrics[0])) {
    report.Judge("Time per row, large ÷ small", *growth * small / large, Bound::kAtMost, 1.5);
  }
  report.AddPlot(plot);
}

}  // namespace

void LargeTransaction(const Settings& settings, Report& report) {
  ScratchDatabase database(settings);
  CreateWideTable(database.connection(), "bulk");
  PgrtReader reader(DefaultOptions(database));
  Must(reader.device().MakeSubscribable("bulk"));
  reader.Subscribe(1, [](int64_t) { return pgrt::SubscriptionSpec{.table = "bulk"}; });

  IdSource source;
  const RowCounts sizes = SmallAndLarge(settings);
  for (int i = 0; i < settings.repetitions; ++i) {
    for (const int64_t rows : sizes) {
      const IdRange ids = source.Take(rows);
      database.connection().Run("BEGIN");
      InsertWideRows(database.connection(), "bulk", ids);
      reader.Accumulate([&] { database.connection().Run("COMMIT"); });
      BroadcastLedger ledger(ids, 1);
      const Stopwatch draining;
      reader.Receive(rows,
                     [&](int64_t subscription, int64_t id) { ledger.Record(subscription, id); });
      report.Add(TimeFor(rows), Side::kLibpgrt, draining.Seconds());
      reader.ExpectNoMore();
    }
  }
  JudgeGrowth(sizes, {"large_transaction", "Draining one transaction", {}}, report);
}

void InitialLoad(const Settings& settings, Report& report) {
  ScratchDatabase database(settings);
  PgrtReader reader(DefaultOptions(database));
  const RowCounts sizes = SmallAndLarge(settings);
  for (const int64_t rows : sizes) {
    const std::string table = ScratchName();
    CreateWideTable(database.connection(), table);
    InsertWideRows(database.connection(), table, {0, rows});
    database.connection().Run("VACUUM ANALYZE " + table);
    Must(reader.device().MakeSubscribable(table));

    for (int i = 0; i < settings.repetitions; ++i) {
      AddressedLedger ledger({0, rows}, 1);
      const Stopwatch loading;
      reader.StartSubscribing({.table = table, .initial = true});
      reader.Receive(rows,
                     [&](int64_t subscription, int64_t id) { ledger.Record(subscription, id); });
      reader.AwaitReady();
      report.Add(TimeFor(rows), Side::kLibpgrt, loading.Seconds());
      reader.Unsubscribe();
    }
  }
  JudgeGrowth(sizes, {"initial_load", "Loading initial rows", {}}, report);
}

}  // namespace bench
