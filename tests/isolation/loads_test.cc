// Initial loads that are large, unpolled or very many.

#include <algorithm>
#include <list>

#include "absl/strings/substitute.h"
#include "isolation/isolation_stage.h"

namespace pgrt::test {
namespace {

TEST_CASE_FIXTURE(IsolationStage, "a load keeps to its byte limits when its rows turn wide") {
  constexpr int64_t kWidth = 50'000;
  constexpr int64_t kLimit = 4 * kWidth;
  db.Run(absl::Substitute(R"(
    INSERT INTO note SELECT n, 1, repeat('z', CASE WHEN n > 200 THEN $0 ELSE 0 END)
    FROM generate_series(1, 300) n)",
                          kWidth));
  options.read_chunk_bytes = kLimit;
  Open();
  Consumer slow(*device, {.max_queued_bytes = kLimit});
  Feed& load = slow.Subscribe({.table = "note", .initial = true});
  WaitUntil("the load to stall",
            [&] { return Contains(load.subscription.statistics().delay, "queue is full"); });
  CHECK(device->statistics().queued_bytes < 3 * kLimit);
  slow.WaitFor(load, BatchKind::kReady);
  RequireNotes({&load}, 1, 300, "initial");
  for (const Batch& batch : load.batches) {
    int64_t bytes = 0;
    for (const Item item : batch) bytes += std::ssize(item.value("body").value_or(""));
    CHECK(bytes <= kLimit + kWidth);
  }
}

TEST_CASE_FIXTURE(IsolationStage, "large loads that nobody polls delay no small one" *
                                      doctest::test_suite("concurrent")) {
  constexpr int kPage = 10;
  InsertNotes(1, 100);
  options.read_chunk_size = kPage;
  Open();
  std::list<Consumer> idle;
  Feeds loads;
  // One more than may run at once.
  for (int64_t i = 0; i <= options.max_initial_loads; ++i) {
    idle.emplace_back(*device, StreamOptions{.max_queued_items = kPage});
    loads.push_back(&idle.back().Subscribe({.table = "note", .initial = true}));
  }
  const auto waiting_for = [&](const char* words) {
    return std::ranges::count_if(loads, [&](const Feed* feed) {
      return Contains(feed->subscription.statistics().delay, words);
    });
  };
  WaitUntil("the loads to stall", [&] {
    return waiting_for("queue is full") == options.max_initial_loads &&
           waiting_for("max_initial_loads") == 1;
  });
  RequireBystanderIsServed();
  WaitUntil("all loads", [&] {
    for (Consumer& polled : idle) polled.Poll();
    return TotalChanges(loads) == 100 * loads.size();
  });
  RequireNotes(loads, 1, 100, "initial");
}

TEST_CASE_FIXTURE(IsolationStage,
                  "queued loads share their connections and their reads of the log") {
  constexpr int kLoads = 500;
  InsertNotes(1, kLoads);
  Open();
  Feeds loads;
  for (int id = 1; id <= kLoads; ++id) {
    loads.push_back(&consumer->SubscribeAsync(
        {.table = "note", .condition = absl::Substitute(R"({"id": $0})", id), .initial = true}));
  }
  AwaitReady(loads);
  db.Run("UPDATE note SET body = 'changed'");
  for (const Feed* feed : loads) consumer->WaitForChanges(*feed, 2);
  CHECK(TotalChanges(loads) == 2 * kLoads);
  CHECK(device->statistics().events_read <= 5 * kLoads);
  CHECK(logins() < 20);
  CloseAndCount();
  CHECK(CallsOf("fetch_rows") >= kLoads);
  CHECK(CallsOf("fetch_rows") < 2 * kLoads);
}

}  // namespace
}  // namespace pgrt::test
