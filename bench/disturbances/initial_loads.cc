// Initial loads that are large, stuck or very many.

#include <algorithm>
#include <future>
#include <list>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "disturbances/disturbances.h"
#include "harness/audience.h"
#include "harness/failure.h"
#include "harness/meters.h"

namespace bench {
namespace {

constexpr int64_t kStuckMilliseconds = 3000;

std::string NarrowRows(int64_t count) {
  return absl::Substitute("SELECT generate_series(0, $0), 1, 0, repeat('z', 200)", count - 1);
}

// Loads the one row of `tiny`, and waits for all that is due to `audience`. Meanwhile another
// thread leaves the other loads stuck for a while, and then calls `release`.
void LoadOneRowBeside(Scene& scene, Audience& audience, absl::FunctionRef<void()> release) {
  std::future<void> releasing = std::async(std::launch::async, [&] {
    scene.Hold(kStuckMilliseconds);
    release();
  });
  audience.CheckRows([&scene, loading = Stopwatch()](int64_t, const pgrt::Item& item) {
    if (item.table() == "public.tiny") scene.NoteSmallLoad(1000 * loading.Seconds());
  });
  audience.Subscribe({.table = "tiny", .initial = true}, {0, 1});
  audience.Await();
  releasing.get();
}

}  // namespace

void WideningLoad(Scene& scene, int64_t rows) {
  constexpr int64_t kEmptyRows = 200;
  constexpr size_t kWidth = 500'000;
  scene.CreateTable("notes", absl::Substitute(R"(
    SELECT id, 1, 0, repeat('z', CASE WHEN id < $0 THEN 0 ELSE $1 END)
    FROM generate_series(0, $2) id)",
                                              kEmptyRows, kWidth, kEmptyRows + rows - 1));
  Audience audience(scene.OpenDevice(), scene.settings());
  audience.CheckRows([](int64_t id, const pgrt::Item& item) {
    if (item.value("body").value_or("").size() != (id < kEmptyRows ? 0 : kWidth) + 2) {
      Fail("row ", id, " is not whole");
    }
  });
  scene.Measure([&] {
    audience.Subscribe({.table = "notes", .initial = true}, {0, kEmptyRows + rows});
    audience.Await();
  });
}

void UnpolledLoads(Scene& scene, int64_t rows) {
  constexpr int kStreams = 4;
  scene.CreateTable("notes", NarrowRows(rows));
  scene.CreateTable("tiny", NarrowRows(1));
  // At any size, a load is many pages and its first fills the queue.
  const int64_t page = std::clamp<int64_t>(rows / 4, 1, scene.options().read_chunk_size);
  scene.options().read_chunk_size = page;
  scene.OpenDevice();
  std::list<Audience> audiences;
  for (int i = 0; i < kStreams; ++i) {
    audiences.emplace_back(scene.device(), scene.settings(),
                           pgrt::StreamOptions{.max_queued_items = page});
  }
  scene.Measure([&] {
    for (Audience& audience : audiences) {
      audience.Subscribe({.table = "notes", .initial = true}, {0, rows});
    }
    for (const Audience& audience : audiences) audience.AwaitQueued();
    Audience polled(scene.device(), scene.settings());
    LoadOneRowBeside(scene, polled, [&] {
      for (Audience& audience : audiences) audience.Await();
    });
  });
}

void LockedLoads(Scene& scene, int64_t rows) {
  scene.CreateTable("notes", NarrowRows(rows));
  scene.CreateTable("tiny", NarrowRows(1));
  Audience audience(scene.OpenDevice(), scene.settings());
  // Once the device knows the table, it is the loads that meet the lock, not their admission.
  audience.Subscribe({.table = "notes"});
  audience.Await();
  Connection migration(scene.database().dsn());
  scene.Measure([&] {
    migration.Run("BEGIN; LOCK notes");
    for (int load = 0; load < 2; ++load) {
      audience.Subscribe({.table = "notes", .initial = true}, {0, rows});
      // A device need not queue for the lock, so there is nothing to wait for but time.
      scene.Hold(250);
    }
    LoadOneRowBeside(scene, audience, [&] { migration.Run("COMMIT"); });
  });
}

void QueuedLoads(Scene& scene, int64_t loads) {
  scene.CreateTable("notes", NarrowRows(loads));
  Audience audience(scene.OpenDevice(), scene.settings());
  scene.Measure([&] {
    for (int64_t id = 0; id < loads; ++id) {
      audience.Subscribe(
          {.table = "notes", .condition = absl::Substitute(R"({"id": $0})", id), .initial = true},
          {id, 1});
    }
    audience.Await();
  });
}

void LoadsAtConnectionLimit(Scene& scene, int64_t loads) {
  scene.connection().Run(absl::StrCat("ALTER ROLE ", scene.login(), " CONNECTION LIMIT 5"));
  QueuedLoads(scene, loads);
}

}  // namespace bench
