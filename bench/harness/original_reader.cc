#include "harness/original_reader.h"

#include <string_view>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "harness/failure.h"
#include "harness/meters.h"

namespace bench {
namespace {

constexpr const char* kOriginalDevice = "bench";
constexpr const char* kOriginalChunkSize = "5000";

// jsonb puts the shortest key first, which in these tables is `id`.
int64_t LeadingId(std::string_view row) {
  constexpr std::string_view kStart = R"({"id": )";
  if (!row.starts_with(kStart)) Fail("unexpected row: ", std::string(row));
  row.remove_prefix(kStart.size());
  return ParseInteger(row.substr(0, row.find(',')));
}

}  // namespace

OriginalReader::OriginalReader(const ScratchDatabase& database,
                               std::chrono::milliseconds idle_sleep)
    : dsn_(database.dsn()), idle_sleep_(idle_sleep), connection_(dsn_) {
  connection_.Run("SELECT postg_realtime.mark_device_active($1)", {kOriginalDevice});
}

void OriginalReader::Subscribe(int64_t count, PgrtReader::SpecSource spec) {
  std::string rows;
  for (int64_t number = 0; number < count; ++number) {
    const pgrt::SubscriptionSpec wanted = spec(number);
    absl::StrAppend(&rows, number, "\t", kOriginalDevice, "\tpublic.", wanted.table, ".INSERT\t",
                    wanted.conditions_sql, "\t{", absl::StrJoin(wanted.conditions_params, ","),
                    "}\n");
  }
  connection_.CopyIn(
      "COPY postg_realtime.subscriptions "
      "(id, worker_device_id, topic, conditions_sql, conditions_params) FROM STDIN",
      rows);
}

void OriginalReader::Accumulate(absl::FunctionRef<void()> write) {
  write();
  connection_.Run("ANALYZE postg_realtime.events");
}

void OriginalReader::Receive(int64_t count, Sink sink) {
  Stopwatch quiet;
  while (count > 0) {
    if (const int64_t deliveries = ReadChunk(sink); deliveries > 0) {
      count -= deliveries;
      quiet = {};
    } else if (quiet.Seconds() > kPatienceSeconds) {
      Fail("the original never made ", count, " of its deliveries");
    } else {
      std::this_thread::sleep_for(idle_sleep_);
    }
  }
}

void OriginalReader::ExpectNoMore() {
  ReadChunk([](int64_t subscription, int64_t id) {
    Fail("subscription ", subscription, " got row ", id, " after the run");
  });
  // Its temporary table fills with dead rows, which should not slow the next run.
  connection_ = Connection(dsn_);
}

int64_t OriginalReader::ReadChunk(Sink sink) {
  constexpr int kRowData = 2;
  constexpr int kSubscriptionIds = 5;
  const Rows events =
      connection_.Run("SELECT * FROM postg_realtime.get_events_for_subscriptions($1, $2)",
                      {kOriginalDevice, kOriginalChunkSize});
  for (int row = 0; row < events.size(); ++row) {
    // Each row is meant for one subscription, so a longer array fails to parse.
    const std::string_view array = events.Text(row, kSubscriptionIds);
    sink(ParseInteger(array.substr(1, array.size() - 2)), LeadingId(events.Text(row, kRowData)));
  }
  return events.size();
}

}  // namespace bench
