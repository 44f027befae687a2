// What a live query delivers. `Copy` checks every item's op, key, index, old row and patch.

#include "live/live_stage.h"

namespace pgrt::test::live {
namespace {

const Change& LastChange(const Screen& screen) { return screen.feed().changes.back(); }

TEST_CASE_FIXTURE(LiveStage,
                  "a live query gives its rows, ready, and then what enters, changes and leaves") {
  Screen& todo = dashboard().Watch(
      Spec(R"({"table": "tasks", "live": true, "condition": {"list_id": 1, "state": "done"}})"));
  CHECK(todo.Take(1) == Strings{R"(initial {"id":3})"});
  CHECK(todo.feed().Kinds() == Strings{"events", "ready"});

  db.Run("INSERT INTO tasks VALUES (5, 1, 'done', 50), (6, 1, 'todo', 60)");
  CHECK(todo.Take(1) == Strings{R"(enter {"id":5})"});
  db.Run("UPDATE tasks SET rank = NULL WHERE id >= 5");
  CHECK(todo.Take(1) == Strings{R"(update {"id":5})"});
  CHECK(LastChange(todo).patch == R"({"rank":null})");
  CHECK(todo.feed().batches.back()[0].table() == "public.tasks");

  db.Run("UPDATE tasks SET rank = 1 WHERE id = 5; UPDATE tasks SET state = 'todo' WHERE id = 5");
  CHECK(todo.Take(1) == Strings{R"(leave {"id":5})"});
  CHECK(LastChange(todo).row == R"({"id":5,"list_id":1,"state":"done","rank":null})");
  db.Run("UPDATE tasks SET id = 7 WHERE id = 3");
  CHECK(todo.Take(2) == Strings{R"(leave {"id":3})", R"(enter {"id":7})"});
  db.Run("DELETE FROM tasks WHERE id = 7");
  CHECK(todo.Take(1) == Strings{R"(leave {"id":7})"});
}

TEST_CASE_FIXTURE(LiveStage, "what leaves a result as it was is not delivered") {
  Screen& states = Watch(R"({"table": "tasks", "live": true, "columns": ["state"]})",
                         "SELECT id, state FROM tasks");
  db.Run("UPDATE tasks SET rank = 0");
  db.Run("UPDATE tasks SET state = state");
  db.Run("INSERT INTO tasks VALUES (5); DELETE FROM tasks WHERE id = 5");
  db.Run("UPDATE tasks SET state = 'x' WHERE id = 1; UPDATE tasks SET state = 'todo' WHERE id = 1");
  CHECK(states.Take() == Strings{});
  CHECK(Problems() == Strings{});
}

TEST_CASE_FIXTURE(LiveStage, "a window places each row, breaks ties by key, and refills") {
  Screen& window = Watch(kFirstTwoTasks, kSelectFirstTwoTasks);
  db.Run("INSERT INTO tasks VALUES (0, 1, 'todo', 10)");
  CHECK(window.Take(2) == Strings{R"(leave {"id":2})", R"(enter {"id":0} at 0)"});
  db.Run("UPDATE tasks SET rank = 15 WHERE id = 0");
  CHECK(window.Take(1) == Strings{R"(update {"id":0} at 1)"});
  db.Run("DELETE FROM tasks WHERE id = 1");
  CHECK(window.Take(2) == Strings{R"(leave {"id":1})", R"(enter {"id":2} at 1)"});

  db.Run("INSERT INTO tasks SELECT n, 1, 'todo', n FROM generate_series(100, 400) n");
  CHECK(window.Take() == Strings{});
  for (const char* below : {"100", "103", "350", "400"}) {
    CHECK(ProblemsAfter(absl::StrCat("DELETE FROM tasks WHERE id < ", below)) == Strings{});
  }
}

TEST_CASE_FIXTURE(LiveStage, "SetLimit sends only the difference, and to that subscription alone") {
  Screen& scrolled = Watch(kFirstTwoTasks);
  Screen& twin = Watch(kFirstTwoTasks, kSelectFirstTwoTasks);
  Must(scrolled.subscription().SetLimit(100));
  CHECK(scrolled.Take(2) == Strings{R"(enter {"id":3} at 2)", R"(enter {"id":4} at 3)"});
  db.Run("INSERT INTO tasks VALUES (5, 1, 'todo', 50)");
  CHECK(scrolled.Take(1) == Strings{R"(enter {"id":5} at 4)"});
  Must(scrolled.subscription().SetLimit(4));
  CHECK(scrolled.Take(1) == Strings{R"(leave {"id":5})"});
  CHECK(twin.Take() == Strings{});

  Screen& unlimited = Watch(R"({"table": "tasks", "order_by": [{"rank": "desc"}]})");
  Must(unlimited.subscription().SetLimit(4));
  CHECK(unlimited.Take(1) == Strings{R"(leave {"id":1})"});

  CHECK(scrolled.subscription().SetLimit(0) == Error{Code::kInvalidArgument, {"1 or more"}});
  CHECK(Watch(kAllTasks).subscription().SetLimit(1) ==
        Error{Code::kFailedPrecondition, {"order_by"}});
}

TEST_CASE_FIXTURE(LiveStage, "an aggregate has a row for each group, or else exactly one") {
  Screen& by_state = Watch(R"({"table": "tasks", "aggregate": {
    "group_by": ["state"], "count": true, "sum": ["rank"]}})");
  Screen& total = Watch(R"({"table": "tasks", "aggregate": {
    "count": true, "avg": ["rank"], "min": ["rank", "state"], "max": ["rank"]}})");
  Watch(R"({"table": "tasks", "aggregate": {"group_by": ["list_id"], "count": true},
            "order_by": [{"count": "desc"}], "limit": 1})",
        "SELECT list_id, count(*) FROM tasks GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 1");

  CHECK(ProblemsAfter("UPDATE tasks SET list_id = 2 WHERE id < 3") == Strings{});
  db.Run("UPDATE tasks SET rank = 31 WHERE id = 3");
  CHECK(by_state.Take(1) == Strings{R"(update {"state":"done"})"});
  CHECK(JsonMinify(LastChange(by_state).row) == R"({"state":"done","count":1,"sum":{"rank":31}})");
  db.Run("UPDATE tasks SET state = NULL, rank = NULL WHERE id = 3");
  CHECK(by_state.Take(2) == Strings{R"(leave {"state":"done"})", R"(enter {"state":null})"});
  CHECK(JsonMinify(LastChange(by_state).row) == R"({"state":null,"count":1,"sum":{"rank":null}})");

  total.Take();
  CHECK(ProblemsAfter("TRUNCATE tasks CASCADE") == Strings{});
  CHECK(by_state.copy().rows() == Strings{});
  CHECK(total.Take(1) == Strings{"update {}"});
  CHECK(total.copy().rows() ==
        Strings{R"({"count":0,"avg":{"rank":null},"min":{"rank":null,"state":null},)"
                R"("max":{"rank":null}})"});
}

TEST_CASE_FIXTURE(LiveStage,
                  "an include is an object, null or an array, and a change to it updates its row") {
  Screen& task = Watch(R"({"table": "tasks", "condition": {"id": 1}, "columns": ["id"], "include": {
    "list": {"table": "lists", "columns": ["name"]},
    "notes": {"table": "notes", "columns": ["body"], "order_by": [{"id": "desc"}], "limit": 1}}})");
  CHECK(task.copy().rows() ==
        Strings{R"({"id":1,"list":{"id":1,"name":"home"},"notes":[{"id":2,"body":"second"}]})"});
  db.Run("DELETE FROM notes WHERE id = 2");
  CHECK(task.Take(1) == Strings{R"(update {"id":1})"});
  CHECK(JsonMinify(LastChange(task).patch) == R"({"notes":[{"id":1,"body":"first"}]})");
  db.Run("UPDATE lists SET name = 'other' WHERE id = 2; INSERT INTO notes VALUES (0, 1), (9, 2)");
  CHECK(task.Take() == Strings{});
  db.Run("UPDATE tasks SET list_id = NULL; TRUNCATE notes");
  CHECK(task.Take(1) == Strings{R"(update {"id":1})"});
  CHECK(task.copy().rows() == Strings{R"({"id":1,"list":null,"notes":[]})"});
}

TEST_CASE_FIXTURE(LiveStage, "a related table's policies and column privileges apply") {
  GuardTasks(kInMyLists);
  db.Run("REVOKE SELECT ON tasks FROM viewer; GRANT SELECT (id, list_id) ON tasks TO viewer");
  Screen& notes = WatchAs(2, R"({"table": "notes", "condition": {"id": 1}, "columns": ["id"],
                                 "include": {"task": {"table": "tasks"}}})");
  Screen& lists = WatchAs(2, R"({"table": "lists", "condition": {"_exists": {"table": "tasks"}}})");
  CHECK(notes.copy().rows() == Strings{R"({"id":1,"task":null})"});
  CHECK(lists.copy().rows() == Strings{R"({"id":2,"name":"work"})"});
  db.Run("INSERT INTO members VALUES (1, 2)");
  CHECK(lists.Take(1) == Strings{R"(enter {"id":1})"});
  CHECK(notes.Take(1) == Strings{R"(update {"id":1})"});
  CHECK(notes.copy().rows() == Strings{R"({"id":1,"task":{"id":1,"list_id":1}})"});
  db.Run("UPDATE tasks SET rank = 0");
  CHECK(notes.Take() == Strings{});
}

TEST_CASE_FIXTURE(LiveStage, "with key, a view or a table without a primary key is live") {
  db.CreateSubscribable("tags", "name text, uses int");
  db.Run(R"(CREATE VIEW ranked AS
            SELECT t.id, l.name, rank() OVER (PARTITION BY l.id ORDER BY t.rank) AS place
            FROM tasks t JOIN lists l ON l.id = t.list_id)");
  Screen& ranked = Watch(R"({"table": "ranked", "key": ["id"], "condition": {"place": 1}})",
                         "SELECT * FROM ranked WHERE place = 1");
  Watch(R"({"table": "tags", "key": ["name"]})", "TABLE tags");
  CHECK(ProblemsAfter("UPDATE lists SET name = 'house' WHERE id = 1") == Strings{});
  CHECK(ranked.Take() == Strings{R"(update {"id":1})"});
  CHECK(ProblemsAfter("UPDATE tasks SET rank = 0 WHERE id = 3") == Strings{});
  CHECK(ProblemsAfter("INSERT INTO tags VALUES ('a', 1), (NULL, 2)") == Strings{});
  CHECK(ProblemsAfter("UPDATE tags SET uses = uses + 1") == Strings{});
}

TEST_CASE_FIXTURE(LiveStage, "refresh_ms follows the clock, and tables that are not subscribable") {
  db.CreateSubscribable("offers", "id int PRIMARY KEY, ends timestamptz");
  db.Run(R"(CREATE TABLE hidden (id int); GRANT SELECT ON hidden TO viewer;
            CREATE VIEW ended AS SELECT id FROM offers WHERE ends < now())");
  GuardTasks("id NOT IN (TABLE hidden)");
  WatchAs(1, R"({"table": "tasks", "refresh_ms": 20})", "TABLE tasks");
  Screen& ended = Watch(R"({"table": "ended", "key": ["id"], "refresh_ms": 20})");
  CHECK(ProblemsAfter("INSERT INTO hidden VALUES (2)") == Strings{});
  db.Run("INSERT INTO offers VALUES (1, now() + '300 ms'), (2, 'infinity')");
  CHECK(ended.Take(1) == Strings{R"(enter {"id":1})"});
}

TEST_CASE_FIXTURE(LiveStage, "a window's marks follow the events of all its live queries") {
  Watch(R"({"table": "tasks", "aggregate": {"count": true}, "marks": true})");
  Watch(R"({"table": "lists", "live": true, "marks": true})");
  db.Run("INSERT INTO lists VALUES (3); INSERT INTO tasks VALUES (5, 3)");
  Strings kinds;
  while (kinds.size() < 4) kinds.emplace_back(BatchKindName(NextBatch(consumer().stream()).kind()));
  CHECK(kinds == Strings{"events", "events", "mark", "mark"});
}

TEST_CASE_FIXTURE(LiveStage, "names and values that look like SQL stay text") {
  db.CreateSubscribable(R"("it's ""odd""")", R"("a""b" text PRIMARY KEY, "t0" int, "r" json)");
  Watch(R"({"table": "\"it's \"\"odd\"\"\"", "order_by": [{"a\"b": "desc"}], "limit": 5,
            "condition": {"a\"b": {"_neq": "'); DROP TABLE tasks; --"}},
            "include": {"x\"; --": {"table": "lists", "on": {"t0": "id"}}}})",
        R"(SELECT *, (SELECT l FROM lists l WHERE id = t0) AS "x""; --" FROM "it's ""odd"""
           WHERE "a""b" NOT LIKE '%DROP%' ORDER BY 1 DESC)");
  CHECK(ProblemsAfter(R"(INSERT INTO "it's ""odd""" VALUES (E'{"\\,\n}', 1, E'[1,\n2]'),
    ('NULL', 2, 'null'), ('', NULL, NULL), ('''); DROP TABLE tasks; --', 1, NULL))") == Strings{});
  CHECK(ProblemsAfter("UPDATE lists SET name = E'\"\\\\'") == Strings{});
  CHECK(ProblemsAfter(R"(UPDATE "it's ""odd""" SET t0 = 2)") == Strings{});
}

}  // namespace
}  // namespace pgrt::test::live
