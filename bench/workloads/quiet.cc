// One change after a quiet spell, beside a bare NOTIFY.

#include <array>
#include <thread>
#include <vector>

#include "harness/contacts.h"
#include "harness/failure.h"
#include "harness/meters.h"
#include "harness/pgrt_reader.h"
#include "workloads/workloads.h"

namespace bench {
namespace {

// Inserts one contact at a time. Each returns the milliseconds until it has been heard of.
class WokenByLibpgrt {
 public:
  WokenByLibpgrt(const Settings& settings, const std::string& spec)
      : database_(settings), reader_(Prepare(settings)), writer_(database_) {
    reader_.Subscribe(1, [&](int64_t) { return Must(pgrt::SubscriptionSpec::FromJson(spec)); });
  }

  double Insert(int64_t id) {
    const Stopwatch waiting;
    writer_.Insert(id, {});
    reader_.Receive(1, [&](int64_t, int64_t got) {
      if (got != id) Fail("got row ", got, " where ", id, " was due");
    });
    return 1000 * waiting.Seconds();
  }

 private:
  pgrt::DeviceOptions Prepare(const Settings& settings) {
    CreateContacts(database_, Side::kLibpgrt, settings);
    return DefaultOptions(database_);
  }

  ScratchDatabase database_;
  PgrtReader reader_;
  ContactWriter writer_;
};

class WokenByNotify {
 public:
  explicit WokenByNotify(const Settings& settings)
      : database_(settings), writer_(Prepare(settings)) {}

  double Insert(int64_t id) {
    const Stopwatch waiting;
    writer_.Insert(id, {});
    const int64_t got = ParseInteger(database_.connection().AwaitNotification());
    if (got != id) Fail("heard of row ", got, " where ", id, " was due");
    return 1000 * waiting.Seconds();
  }

 private:
  const ScratchDatabase& Prepare(const Settings& settings) {
    CreateContacts(database_, Side::kNoCapture, settings);
    database_.connection().Run(R"(
      CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM pg_notify(''contacts'', NEW.id::text); RETURN NEW; END';
      CREATE TRIGGER announce AFTER INSERT ON contacts FOR EACH ROW EXECUTE FUNCTION announce();
      LISTEN contacts)");
    return database_;
  }

  ScratchDatabase database_;
  ContactWriter writer_;
};

}  // namespace

void Quiet(const Settings& settings, Report& report) {
  const Metric feed_p50{"After a quiet spell, p50", "ms"};
  const Metric query_p50{"After a quiet spell, to a live query, p50", "ms"};
  WokenByLibpgrt feed(settings, R"({"table": "contacts", "condition": {"org_id": "nobody"}})");
  WokenByLibpgrt query(settings, R"({"table": "contacts", "order_by": [{"id": "desc"}],
                                     "limit": 100})");
  WokenByNotify bare(settings);
  int64_t id = 0;
  // Each side has a database of its own, which is quiet during the others' turns too.
  const auto insert_in_turn = [&](double quiet_seconds) {
    const auto after_pause = [&](auto& side) {
      std::this_thread::sleep_for(std::chrono::duration<double>(quiet_seconds / 3));
      return side.Insert(id);
    };
    ++id;
    return std::array{after_pause(feed), after_pause(query), after_pause(bare)};
  };
  // The first writes make their sessions' plans.
  insert_in_turn(settings.scale);
  for (int i = 0; i < settings.repetitions; ++i) {
    std::array<std::vector<double>, 3> waits;
    // Not whole seconds, so that they fall at any point between two heartbeats.
    for (const double seconds : {1.1, 1.45, 1.8, 2.15, 2.9, 3.65, 4.95}) {
      const auto taken = insert_in_turn(seconds * settings.scale);
      for (size_t side = 0; side < waits.size(); ++side) waits[side].push_back(taken[side]);
    }
    report.Add(feed_p50, Side::kLibpgrt, Quantile(waits[0], 0.5));
    report.Add({"After a quiet spell, longest", "ms"}, Side::kLibpgrt, Quantile(waits[0], 1));
    report.Add(query_p50, Side::kLibpgrt, Quantile(waits[1], 0.5));
    report.Add(feed_p50, Side::kNotify, Quantile(waits[2], 0.5));
  }
  report.Judge(
      "p50 above a bare NOTIFY's, ms",
      report.Median(feed_p50).value_or(0) - report.Median(feed_p50, Side::kNotify).value_or(0),
      Bound::kAtMost, 2);
  report.AddPlot(
      {"quiet", "From write to callback after 1 to 5 quiet seconds", {feed_p50, query_p50}});
}

}  // namespace bench
