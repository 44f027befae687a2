// How live queries say that they are served, and what changes cost them.

#include <tuple>

#include "live/live_stage.h"

namespace pgrt::test::live {
namespace {

constexpr const char* kCanSee = R"(
  CREATE FUNCTION can_see(list int) RETURNS bool LANGUAGE plpgsql STABLE SECURITY DEFINER
  AS $$ BEGIN RETURN EXISTS (SELECT FROM members WHERE list_id = list AND user_id = me()); END $$)";
constexpr const char* kHintMembers =
    R"sql(SELECT postg_realtime.make_subscribable('members', concerns => '{"user_id": "me()"}'))sql";

struct CostStage : LiveStage {
  struct Cost {
    int64_t queries() const { return refreshes + lookups; }

    int64_t refreshes;
    int64_t lookups;
    int64_t decisions;
  };

  Cost CostOf(const std::string& writes) {
    REQUIRE(Problems() == Strings{});
    const Statistics before = device->statistics();
    db.Run(writes);
    REQUIRE(Problems() == Strings{});
    const Statistics after = device->statistics();
    return {after.live_refreshes - before.live_refreshes, after.live_lookups - before.live_lookups,
            after.live_decisions - before.live_decisions};
  }

  // On a busy machine the device may stop waiting for an answer, and run the query once more.
  Cost LeastCostOf(const std::string& writes, const std::string& undo) {
    Cost least = CostOf(writes);
    for (int tries = 1; tries < 4; ++tries) {
      db.Run(undo);
      const Cost cost = CostOf(writes);
      if (std::tie(cost.refreshes, cost.lookups) < std::tie(least.refreshes, least.lookups))
        least = cost;
    }
    return least;
  }
};

Strings DependenciesOf(Screen& screen) {
  Strings lines;
  for (const Dependency& read : screen.subscription().dependencies()) {
    lines.push_back(absl::StrCat(read.table, " ", read.through, " ", read.narrowed_by));
  }
  return lines;
}

TEST_CASE_FIXTURE(LiveStage,
                  "a live query reports the tables that it reads, and what narrows each") {
  db.Run(kCanSee);
  db.Run(R"(CREATE TABLE plain (id int);
            CREATE VIEW mixed AS SELECT id FROM lists UNION TABLE plain)");
  GuardTasks("can_see(list_id)");
  Screen& tasks = WatchAs(1, R"({"table": "tasks", "condition": {"state": "todo"},
                                 "include": {"notes": {"table": "notes"}}})");
  CHECK(DependenciesOf(tasks) == Strings{"public.members policy nothing", "public.notes query join",
                                         "public.tasks query condition"});
  CHECK(DependenciesOf(Watch(kAllTasks)) == Strings{"public.tasks query nothing"});
  CHECK(DependenciesOf(Watch(R"({"table": "mixed", "key": ["id"], "refresh_ms": 60000})")) ==
        Strings{"public.lists view nothing", "public.plain view refresh_ms"});
  db.Run(kHintMembers);
  consumer().PollUntil("the hint to be used", [&] {
    return DependenciesOf(tasks).front() == "public.members policy concerns";
  });
}

TEST_CASE("a live query is served at the level that it reports, and at none above live_level") {
  const Strings levels = {"refresh", "narrow", "in_process"};
  for (size_t level = 1; level <= levels.size(); ++level) {
    INFO(levels[level - 1]);
    CostStage stage;
    stage.options.live_level = static_cast<int64_t>(level);
    for (Screen* screen : {
             &stage.Watch(kFirstTwoTasks, kSelectFirstTwoTasks),
             &stage.Watch(
                 R"({"table": "tasks", "aggregate": {"group_by": ["state"], "count": true}})",
                 "SELECT state, count(*) FROM tasks GROUP BY 1"),
         }) {
      CHECK(screen->subscription().statistics().level == levels[level - 1]);
    }
    const CostStage::Cost cost = stage.LeastCostOf("INSERT INTO tasks VALUES (5, 1, 'todo', 0)",
                                                   "DELETE FROM tasks WHERE id = 5");
    CHECK(cost.refreshes == (level == 1 ? 2 : 0));
    CHECK(cost.lookups == (level == 2 ? 2 : 0));
    CHECK((cost.decisions > 0) == (level == 3));
  }
}

TEST_CASE_FIXTURE(LiveStage, "what only Postgres can work out keeps a query at a lower level") {
  db.CreateSubscribable("scores", "id int PRIMARY KEY, team int, value float8");
  db.Run("CREATE VIEW over_tasks AS TABLE tasks");
  const auto level_of = [&](const char* json) {
    return Watch(json).subscription().statistics().level;
  };
  CHECK(level_of(R"({"table": "over_tasks", "key": ["id"]})") == "refresh");
  CHECK(level_of(R"({"table": "scores", "aggregate": {"group_by": ["team"], "sum": ["value"]}})") ==
        "narrow");
  CHECK(level_of(R"({"table": "tasks", "condition": {"_exists": {"table": "notes"}}})") ==
        "narrow");
  CHECK(level_of(R"({"table": "tasks", "include": {"notes": {"table": "notes"}}})") == "narrow");
}

TEST_CASE_FIXTURE(CostStage, "a change that touches no live query costs no query") {
  GuardTasks(kInMyLists);
  WatchAs(
      1,
      R"({"table": "tasks", "condition": {"list_id": 1}, "order_by": [{"state": "asc"}], "limit": 2})",
      "SELECT * FROM tasks WHERE list_id = 1 ORDER BY state, id LIMIT 2");
  WatchAs(1, R"({"table": "tasks", "condition": {"list_id": 1}, "aggregate": {"avg": ["rank"]}})");
  WatchAs(
      1,
      R"({"table": "tasks", "condition": {"list_id": 1}, "include": {"notes": {"table": "notes"}}})");
  WatchAs(1, R"({"table": "tasks", "condition": {"list_id": 1,
                 "_exists": {"table": "notes", "condition": {"body": "first"}}}})");
  for (const char* write : {
           "INSERT INTO tasks VALUES (5, 2, 'todo', 0)",
           "UPDATE tasks SET rank = 1 WHERE list_id = 2",
           "INSERT INTO notes VALUES (3, 4, 'elsewhere')",
           "INSERT INTO members VALUES (1, 3)",
           "UPDATE lists SET name = 'other'",
       }) {
    INFO(write);
    CHECK(CostOf(write).queries() == 0);
  }
  CHECK(CostOf("UPDATE tasks SET rank = 1 WHERE id = 1").queries() > 0);
}

TEST_CASE_FIXTURE(CostStage, "a change of a related row costs a lookup, and no refresh") {
  Watch(R"({"table": "tasks", "condition": {"_exists": {"table": "notes"}}})",
        "SELECT * FROM tasks WHERE id IN (SELECT task_id FROM notes)");
  Watch(R"({"table": "tasks", "include": {"notes": {"table": "notes"}}})",
        "SELECT *, ARRAY(SELECT n FROM notes n WHERE task_id = t.id ORDER BY id) AS notes FROM "
        "tasks t");
  const Cost cost =
      LeastCostOf("INSERT INTO notes VALUES (3, 4, 'new')", "DELETE FROM notes WHERE id = 3");
  CHECK(cost.lookups == 2);
  CHECK(cost.refreshes == 0);
}

TEST_CASE_FIXTURE(CostStage, "a membership change costs only that member's queries") {
  constexpr int kMembers = 8;
  int64_t most_queries = 2;
  db.Run(kCanSee);
  GuardTasks("can_see(list_id)");
  SUBCASE("under a subquery") { GuardTasks(kInMyLists); }
  SUBCASE("under a function, with concerns") { db.Run(kHintMembers); }
  SUBCASE("but everybody's under a function without") { most_queries *= kMembers; }
  for (int user = 1; user <= kMembers; ++user) {
    dashboard().Watch(SpecOf(user, kFirstTwoTasks), kSelectFirstTwoTasks);
    dashboard().Watch(SpecOf(user, R"({"table": "tasks", "aggregate": {"count": true}})"),
                      "SELECT count(*) FROM tasks");
  }
  const std::string join = "INSERT INTO members VALUES (1, 5)";
  const std::string leave = "DELETE FROM members WHERE user_id = 5";
  CHECK(LeastCostOf(join, leave).queries() == most_queries);
  CHECK(LeastCostOf(leave, join).queries() == most_queries);
  CHECK(LeastCostOf("UPDATE members SET user_id = 6 WHERE user_id = 1",
                    "UPDATE members SET user_id = 1 WHERE user_id = 6")
            .queries() == std::max<int64_t>(4, most_queries));
}

TEST_CASE_FIXTURE(CostStage, "a window refills from its spare rows without asking") {
  db.Run("INSERT INTO tasks SELECT n, 1, 'todo', n FROM generate_series(100, 200) n");
  Watch(kFirstTwoTasks, kSelectFirstTwoTasks);
  CHECK(CostOf("DELETE FROM tasks WHERE id = 2").queries() == 0);
  CHECK(device->statistics().live_rows < 50);
  CHECK(CostOf("DELETE FROM tasks WHERE id < 190").refreshes > 0);
}

TEST_CASE_FIXTURE(CostStage,
                  "equal live queries are held once, and so is a row that several hold") {
  options.live_level = 2;
  std::vector<Screen*> screens = {&Watch(kAllTasks, "TABLE tasks")};
  const Statistics one = device->statistics();
  CHECK(one.live_queries == 1);
  CHECK(one.live_rows == 4);
  for (int count = 0; count < 5; ++count) screens.push_back(&Watch(kAllTasks, "TABLE tasks"));
  CHECK(device->statistics().live_queries == 1);
  CHECK(LeastCostOf("UPDATE tasks SET rank = 11 WHERE id = 1",
                    "UPDATE tasks SET rank = 10 WHERE id = 1")
            .queries() == 1);

  screens.push_back(&Watch(R"({"table": "tasks", "live": true, "condition": {"list_id": 1}})"));
  screens.push_back(&WatchAs(1, kAllTasks));
  screens.push_back(&WatchAs(2, kAllTasks));
  CHECK(device->statistics().live_rows == 4);
  CHECK(device->statistics().live_bytes == one.live_bytes);

  for (Screen* screen : screens) Must(screen->subscription().Cancel());
  consumer().PollUntil("all to be let go", [&] {
    const Statistics now = device->statistics();
    return now.live_queries == 0 && now.live_rows == 0 && now.live_bytes == 0;
  });
}

}  // namespace
}  // namespace pgrt::test::live
