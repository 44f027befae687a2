// A few wanted changes among very many of a table that nobody watches.

#include "absl/strings/substitute.h"
#include "isolation/isolation_stage.h"

namespace pgrt::test {
namespace {

TEST_CASE_FIXTURE(IsolationStage, "wide rows cost little more for lying among unwatched changes") {
  int noise_per_row = 0;
  SUBCASE("little noise") { noise_per_row = 5; }
  SUBCASE("much noise") { noise_per_row = 150; }
  constexpr int kRows = 100;
  db.CreateSubscribable("noise", "id int");
  options.read_chunk_bytes = 40'000;
  Open();
  const Feeds feeds = {&consumer->Subscribe(R"({"table": "note"})")};
  db.Run(absl::Substitute(R"(DO 'BEGIN
    FOR n IN 1..$0 LOOP
      INSERT INTO noise SELECT generate_series(1, $1);
      INSERT INTO note VALUES (n, 1, repeat(''z'', 20000));
    END LOOP; END')",
                          kRows, noise_per_row));
  RequireNotes(feeds, 1, kRows);
  CHECK(device->statistics().pages_read >= kRows / 2);
  CHECK(device->statistics().events_read == kRows);
  CloseAndCount();
  CHECK(LogRowsFetched() >= kRows);
  CHECK(LogRowsFetched() < 6 * kRows * (noise_per_row + 1));
  // A read looks at 2,000 changes before it turns to the table's own.
  CHECK(LogRowsFetched() < 2000 + 20 * kRows);
}

TEST_CASE_FIXTURE(IsolationStage, "changes that lie far apart in the log arrive whole") {
  int rows = 0;
  SUBCASE("a listing of 10,000 ends with the window") { rows = 10'001; }
  SUBCASE("the window goes on after it") { rows = 10'050; }
  options.read_chunk_size = 700;
  Open();
  const Feeds feeds = {&consumer->Subscribe(R"({"table": "note"})")};
  db.Run("ALTER SEQUENCE postg_realtime.event_ids INCREMENT 20");
  InsertNotes(1, rows);
  RequireNotes(feeds, 1, rows);
  InsertNotes(rows + 1, rows + 1);
  RequireNotes(feeds, 1, rows + 1);
  CloseAndCount();
  CHECK(CallsOf("list_window") == 2);
}

TEST_CASE_FIXTURE(IsolationStage,
                  "clients that resume one by one do not scan other tables' changes") {
  constexpr int kNoise = 10'000;
  constexpr int kClients = 10;
  db.CreateSubscribable("noise", "id int");
  Open();
  Feed& earlier = consumer->Subscribe(R"({"table": "note"})");
  const std::string position = Must(earlier.subscription.position());
  earlier.subscription = {};
  db.Run(absl::Substitute(R"(INSERT INTO note VALUES (1);
                             INSERT INTO noise SELECT generate_series(1, $0);
                             INSERT INTO note VALUES (2))",
                          kNoise));
  for (int client = 0; client < kClients; ++client) {
    RequireNotes({&consumer->Subscribe({.table = "note", .after = position})}, 1, 2);
  }
  RequireBystanderIsServed();
  CloseAndCount();
  CHECK(LogRowsFetched() >= 2 * kClients);
  // A read looks at 2,000 changes before it turns to the table's own.
  CHECK(LogRowsFetched() < (kClients + 1) * 2500);
}

TEST_CASE_FIXTURE(IsolationStage,
                  "heartbeats do not pass over what an open transaction has written") {
  constexpr int kUncommitted = 10'000;
  Connection writer = db.Connect();
  writer.Run(absl::StrCat("BEGIN; INSERT INTO note SELECT generate_series(1, ", kUncommitted, ")"));
  db.Run("BEGIN");
  for (int beat = 0; beat < 3; ++beat) db.Run("SELECT postg_realtime.sync_epoch()");
  CHECK(db.Number(R"(SELECT sum(pg_stat_get_xact_tuples_returned(indexrelid)) FROM pg_index
                     WHERE indrelid = 'postg_realtime.events_0'::regclass)") < kUncommitted);
  db.Run("COMMIT");
}

}  // namespace
}  // namespace pgrt::test
