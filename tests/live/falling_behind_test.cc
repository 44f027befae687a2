#include "live/live_stage.h"

namespace pgrt::test::live {
namespace {

// Rejects the next batch of that kind, once the copy has applied it.
void RejectNext(Screen& screen, BatchKind kind) {
  screen.accept = [kind, rejected = false](const Batch& batch) mutable {
    return batch.kind() != kind || std::exchange(rejected, true);
  };
}

TEST_CASE_FIXTURE(LiveStage,
                  "a resumed live query gets the net difference, and its equals go on meanwhile") {
  Screen& paused = Watch(kFirstTwoTasks);
  Watch(kFirstTwoTasks, kSelectFirstTwoTasks);
  Must(paused.subscription().Pause());
  CHECK(ProblemsAfter("INSERT INTO tasks VALUES (5, 1, 'todo', 5)") == Strings{});
  CHECK(ProblemsAfter("UPDATE tasks SET state = 'doing' WHERE id = 1") == Strings{});
  CHECK(ProblemsAfter("DELETE FROM tasks WHERE id = 5") == Strings{});
  CHECK(paused.Take() == Strings{});
  CHECK(paused.subscription().statistics().state == "paused");
  Must(paused.subscription().Resume());
  CHECK(paused.Take(1) == Strings{R"(update {"id":1} at 0)"});
  paused.select = kSelectFirstTwoTasks;
  CHECK(ProblemsAfter("DELETE FROM tasks WHERE id = 1") == Strings{});
}

TEST_CASE_FIXTURE(LiveStage, "a row that was visible only during a pause is never shown") {
  GuardTasks(kInMyLists);
  Screen& tasks = WatchAs(1, kAllTasks);
  Must(tasks.subscription().Pause());
  db.Run("INSERT INTO members VALUES (2, 1)");
  consumer().Settle();
  db.Run("DELETE FROM members WHERE (list_id, user_id) = (2, 1); DELETE FROM tasks WHERE id = 3");
  consumer().Settle();
  Must(tasks.subscription().Resume());
  CHECK(tasks.Take(1) == Strings{R"(leave {"id":3})"});
}

TEST_CASE_FIXTURE(LiveStage, "rejecting gives reset and the rows again, even for initial rows") {
  Screen& window = dashboard().Watch(Spec(kFirstTwoTasks), kSelectFirstTwoTasks);
  RejectNext(window, BatchKind::kEvents);
  CHECK(window.Take(5) == Strings{R"(initial {"id":1} at 0)", R"(initial {"id":2} at 1)", "reset",
                                  R"(initial {"id":1} at 0)", R"(initial {"id":2} at 1)"});
  RejectNext(window, BatchKind::kEvents);
  db.Run("UPDATE tasks SET rank = 0 WHERE id = 2");
  CHECK(window.Take(4) == Strings{R"(update {"id":2} at 0)", "reset", R"(initial {"id":2} at 0)",
                                  R"(initial {"id":1} at 1)"});
  CHECK(ProblemsAfter("DELETE FROM tasks WHERE id = 2") == Strings{});
  CHECK(window.feed().Count(BatchKind::kReady) == 1);
}

TEST_CASE_FIXTURE(LiveStage,
                  "a live query that resumes from a position is told to forget its rows") {
  SubscriptionSpec spec = Spec(kFirstTwoTasks);
  spec.after = Must(Watch(kFirstTwoTasks).subscription().position());
  db.Run("DELETE FROM tasks WHERE id = 1");
  const auto other = db.OpenDevice("other");
  Dashboard elsewhere(db, *other);
  CHECK(elsewhere.Watch(spec).Take(3) ==
        Strings{"reset", R"(initial {"id":2} at 0)", R"(initial {"id":3} at 1)"});
  spec.after = "nonsense";
  CHECK(RefusalOf(spec) == Error{Code::kInvalidArgument, {"position"}});
}

TEST_CASE_FIXTURE(LiveStage,
                  "a stream that is not read holds its live queries back, and no others") {
  queue.max_queued_items = 2;
  options.read_chunk_size = 2;
  Screen& unread = Watch(kAllTasks, "TABLE tasks");
  Dashboard attentive(db, *device);
  attentive.Watch(Spec(kAllTasks), "TABLE tasks");
  Screen& count = attentive.Watch(Spec(R"({"table": "tasks", "aggregate": {"max": ["rank"]}})"));
  constexpr int kRounds = 10;
  for (int round = 1; round <= kRounds; ++round) {
    db.Run("UPDATE tasks SET rank = rank + 1");
    count.Await({absl::StrCat(R"({"max":{"rank":)", 40 + round, "}}")});
  }
  CHECK(unread.subscription().statistics().state == "behind");
  CHECK(Problems() == Strings{});
  CHECK(unread.Take().size() < 4 * kRounds / 2);
  CHECK(attentive.Problems() == Strings{});
}

TEST_CASE_FIXTURE(LiveStage, "a live query outlives the log, and a transaction of many pages") {
  options.read_chunk_size = 50;
  Screen& paused = Watch(kFirstTwoTasks);
  Watch(R"({"table": "tasks", "aggregate": {"count": true}})", "SELECT count(*) FROM tasks");
  Must(paused.subscription().Pause());
  CHECK(
      ProblemsAfter("INSERT INTO tasks SELECT n, 1, 'todo', -n FROM generate_series(5, 3000) n") ==
      Strings{});
  CHECK(ProblemsAfter("DELETE FROM tasks WHERE id > 2000; DELETE FROM postg_realtime.events_0") ==
        Strings{});
  Must(paused.subscription().Resume());
  paused.select = kSelectFirstTwoTasks;
  CHECK(Problems() == Strings{});
}

TEST_CASE_FIXTURE(LiveStage, "cancelling a live query or closing its device ends it with closed") {
  Screen& cancelled = Watch(kAllTasks);
  Screen& twin = Watch(kAllTasks, "TABLE tasks");
  Must(cancelled.subscription().Cancel());
  consumer().WaitFor(cancelled.feed(), BatchKind::kClosed);
  CHECK(ProblemsAfter("DELETE FROM tasks WHERE id = 4") == Strings{});
  db.WaitFor("SELECT count(*) = 1 FROM postg_realtime.subscriptions");
  Must(device->Close());
  CHECK(NextBatch(consumer().stream()).kind() == BatchKind::kClosed);
  CHECK(twin.subscription().statistics().state == "ended");
}

TEST_CASE_FIXTURE(LiveStage, "a fenced device's live queries end in error") {
  const Screen& tasks = Watch(kAllTasks);
  const auto successor = db.OpenDevice();
  CHECK(NextBatch(consumer().stream()).error() == Error{Code::kAborted});
  CHECK(tasks.feed().subscription.statistics().state == "ended");
}

}  // namespace
}  // namespace pgrt::test::live
