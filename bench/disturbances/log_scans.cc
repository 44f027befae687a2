// A few wanted changes among very many of a table that nobody watches.

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "disturbances/disturbances.h"
#include "harness/audience.h"
#include "harness/failure.h"

namespace bench {
namespace {

// Rows 0 and 1 of `notes`, with the unwatched changes between them.
std::string NotesAroundNoise(int64_t changes) {
  return absl::Substitute(R"(
    INSERT INTO notes (id) VALUES (0);
    INSERT INTO noise (id) SELECT generate_series(1, $0);
    INSERT INTO notes (id) VALUES (1))",
                          changes);
}

}  // namespace

void WideRowsInNoise(Scene& scene, int64_t rows) {
  constexpr size_t kWidth = 200'000;
  scene.CreateTable("notes");
  scene.CreateTable("noise");
  Audience audience(scene.OpenDevice(), scene.settings());
  audience.Subscribe({.table = "notes"});
  audience.Await();
  audience.ExpectRows(0, {0, rows});
  audience.CheckRows([](int64_t id, const pgrt::Item& item) {
    if (item.value("body").value_or("").size() != kWidth + 2) Fail("row ", id, " is not whole");
  });

  Connection writer(scene.database().dsn());
  writer.Run(absl::Substitute(R"(
    BEGIN;
    DO 'BEGIN
      FOR n IN 0..$0 LOOP
        INSERT INTO noise (id) SELECT generate_series(200 * n, 200 * n + 199);
        INSERT INTO notes (id, body) VALUES (n, repeat(''z'', $1));
      END LOOP;
    END')",
                              rows - 1, kWidth));
  scene.Measure([&] {
    writer.Run("COMMIT");
    audience.Await();
  });
}

void StatementTimeout(Scene& scene, int64_t changes) {
  scene.CreateTable("notes");
  scene.CreateTable("noise");
  scene.connection().Run(
      absl::StrCat("ALTER ROLE ", scene.login(), " SET statement_timeout = 100"));
  Audience audience(scene.OpenDevice(), scene.settings());
  const int64_t live = audience.Subscribe({.table = "notes"});
  const int64_t paused = audience.Subscribe({.table = "notes"});
  audience.Await();
  Must(audience.subscription(paused).Pause());

  Connection writer(scene.database().dsn());
  writer.Run("BEGIN;" + NotesAroundNoise(changes));
  scene.Measure([&] {
    writer.Run("COMMIT");
    audience.ExpectRows(live, {0, 2});
    audience.Await();
    Must(audience.subscription(paused).Resume());
    audience.ExpectRows(paused, {0, 2});
    audience.Await();
  });
}

void ResumingClients(Scene& scene, int64_t changes) {
  constexpr int kClients = 40;
  scene.CreateTable("notes");
  scene.CreateTable("noise");
  std::string position;
  {
    Audience earlier(scene.OpenDevice(), scene.settings());
    earlier.Subscribe({.table = "notes"});
    earlier.Await();
    position = Must(earlier.subscription(0).position());
  }
  // With no device meanwhile, only the clients' resuming reads these changes.
  scene.CloseDevice();
  scene.connection().Run(NotesAroundNoise(changes));

  Audience audience(scene.OpenDevice(), scene.settings());
  scene.Measure([&] {
    for (int client = 0; client < kClients; ++client) {
      audience.ExpectRows(audience.Subscribe({.table = "notes", .after = position}), {0, 2});
      audience.Await();
    }
  });
}

}  // namespace bench
