// Very many small initial loads at once, from a database that is 20 ms away.

#include <chrono>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "harness/audience.h"
#include "harness/delay_proxy.h"
#include "harness/failure.h"
#include "harness/meters.h"
#include "harness/stage.h"
#include "workloads/workloads.h"

namespace bench {
namespace {

constexpr std::chrono::milliseconds kRoundTrip{20};
constexpr int64_t kRowsPerLoad = 10;

int LoopbackServerPort() {
  Connection connection;
  if (connection.Text("SELECT inet_server_addr() = '127.0.0.1'") != "t") {
    Fail("this workload puts a proxy before the server, so PGHOST must be 127.0.0.1");
  }
  return static_cast<int>(connection.Integer("SELECT inet_server_port()"));
}

double RoundTripMs(const std::string& dsn) {
  Connection connection(dsn);
  const Stopwatch asking;
  connection.Run("SELECT 1");
  const double seconds = asking.Seconds();
  if (seconds < Seconds(kRoundTrip)) Fail("the proxy did not delay a query");
  return 1000 * seconds;
}

// Each load is of one org, on a new device. A user asks for the next org as well, whose rows only
// the policy keeps back.
double LoadsPerSecond(Stage& stage, int64_t loads, bool as_users) {
  double seconds = 0;
  {
    Audience audience(stage.OpenDevice(), stage.settings());
    audience.CheckRows([](int64_t id, const pgrt::Item& item) {
      if (item.value("body") != absl::StrCat("\"note ", id, "\"")) Fail("wrong row: ", item.row());
    });
    const Stopwatch loading;
    for (int64_t org = 0; org < loads; ++org) {
      pgrt::SubscriptionSpec spec = stage.UserSpec("notes", org, /*user=*/org);
      if (as_users) {
        spec.condition = absl::Substitute(R"({"org": {"_in": [$0, $1]}})", org, org + 1);
      } else {
        spec = {.table = spec.table, .condition = spec.condition};
      }
      spec.initial = true;
      audience.Subscribe(spec, {org * kRowsPerLoad, kRowsPerLoad});
    }
    audience.Await();
    seconds = loading.Seconds();
  }
  stage.CloseDevice();
  return static_cast<double>(loads) / seconds;
}

}  // namespace

void Loads(const Settings& settings, Report& report) {
  const int64_t loads = settings.Scaled(1000);
  const DelayProxy proxy(LoopbackServerPort(), kRoundTrip);
  Stage stage(settings);
  stage.CreateTable("notes", absl::Substitute(R"(
    SELECT id, id / $0, 0, 'note ' || id FROM generate_series(0, $1) id)",
                                              kRowsPerLoad, (loads + 1) * kRowsPerLoad - 1));
  stage.connection().Run("CREATE INDEX ON notes (org)");
  stage.AddPolicy("notes", stage.member());
  absl::StrAppend(&stage.options().dsn, " host=127.0.0.1 port=", proxy.port());

  const Metric one{"One identity", "loads/s"};
  const Metric each{"An identity for each load", one.unit};
  for (int i = 0; i < settings.repetitions; ++i) {
    report.Add({"Round trip", "ms"}, Side::kLibpgrt, RoundTripMs(stage.options().dsn));
    report.Add(one, Side::kLibpgrt, LoadsPerSecond(stage, loads, /*as_users=*/false));
    report.Add(each, Side::kLibpgrt, LoadsPerSecond(stage, loads, /*as_users=*/true));
  }
  for (const Metric& metric : {one, each}) {
    report.Judge(metric.name + ", loads/s", report.Median(metric), Bound::kAtLeast, 500);
  }
  report.AddPlot({"loads",
                  absl::StrCat(Readable(loads), " small initial loads through a 20 ms round trip"),
                  {one, each}});
}

}  // namespace bench
