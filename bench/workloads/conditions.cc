// Many subscriptions by range, `_contains` or `_overlaps`, beside a few.

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "harness/failure.h"
#include "harness/ledger.h"
#include "harness/meters.h"
#include "harness/pgrt_reader.h"
#include "pgrt/admin.h"
#include "workloads/workloads.h"

namespace bench {
namespace {

struct ConditionKind {
  const char* name;
  // For the subscription whose number is `@`.
  const char* condition;
};

constexpr ConditionKind kConditionKinds[] = {
    {"Range", R"({"score": {"_gte": "@0", "_lte": "@9"}})"},
    {"Array _contains", R"({"tags": {"_contains": ["tag-@"]}})"},
    {"Array _overlaps", R"({"tags": {"_overlaps": ["tag-@", "other-@"]}})"},
    {"jsonb _contains", R"({"doc": {"_contains": {"kind": "alert", "user": @}}})"},
    {"Range _overlaps", R"({"during": {"_overlaps": "[@0,@9]"}})"},
};

pgrt::DeviceOptions CreateAlerts(ScratchDatabase& database) {
  Must(pgrt::Install(DefaultOptions(database)));
  database.connection().Run(R"(
    CREATE TABLE alerts (id bigint PRIMARY KEY, score int, tags text[], doc jsonb, during int4range);
    SELECT postg_realtime.make_subscribable('alerts'))");
  return DefaultOptions(database);
}

// Each row matches the subscription that `Addressee` gives, whatever the kind. Returns changes/s.
double DrainAlerts(ScratchDatabase& database, PgrtReader& reader, IdRange ids,
                   int64_t subscriptions) {
  reader.Accumulate([&] {
    database.connection().Run(
        R"(INSERT INTO alerts
           SELECT id, 10 * n + id % 10, ARRAY['new', 'tag-' || n],
             jsonb_build_object('kind', 'alert', 'user', n), int4range(10 * n + 2, 10 * n + 7)
           FROM generate_series($1::bigint, $2::bigint - 1) id,
             int4(id * $3::bigint % $4::bigint) n)",
        {absl::StrCat(ids.first), absl::StrCat(ids.end()),
         absl::StrCat(Addressee(1, subscriptions)), absl::StrCat(subscriptions)});
  });
  AddressedLedger ledger(ids, subscriptions);
  const Stopwatch draining;
  reader.Receive(ids.count,
                 [&](int64_t subscription, int64_t id) { ledger.Record(subscription, id); });
  const double seconds = draining.Seconds();
  reader.ExpectNoMore();
  return static_cast<double>(ids.count) / seconds;
}

}  // namespace

void Conditions(const Settings& settings, Report& report) {
  ScratchDatabase database(settings);
  PgrtReader reader(CreateAlerts(database));
  IdSource ids;
  Plot plot{"conditions", "Draining changes that each match one subscription", {}};
  for (const ConditionKind& kind : kConditionKinds) {
    const Metric few{absl::StrCat(kind.name, ", few"), "changes/s"};
    const Metric many{absl::StrCat(kind.name, ", many"), few.unit};
    for (const Metric& rate : {few, many}) {
      const int64_t count = settings.Scaled(rate == few ? 100 : 10'000);
      reader.Unsubscribe();
      reader.Subscribe(count, [&](int64_t number) {
        return pgrt::SubscriptionSpec{
            .table = "alerts",
            .condition = absl::StrReplaceAll(kind.condition, {{"@", absl::StrCat(number)}})};
      });
      for (int i = 0; i < settings.repetitions; ++i) {
        report.Add(rate, Side::kLibpgrt,
                   DrainAlerts(database, reader, ids.Take(settings.Scaled(30'000)), count));
      }
      plot.metrics.push_back(rate);
    }
    report.Judge(many.name + " ÷ few", report.Ratio(many, few), Bound::kAtLeast, 0.5);
  }
  report.AddPlot(plot);
}

}  // namespace bench
