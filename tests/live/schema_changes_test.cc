#include "live/live_stage.h"

namespace pgrt::test::live {
namespace {

TEST_CASE_FIXTURE(LiveStage, "a live query follows its tables' columns through migrations") {
  db.Run("CREATE TYPE mood AS ENUM ('calm', 'busy')");
  Watch(kFirstTwoTasks, kSelectFirstTwoTasks);
  Watch(R"({"table": "notes", "include": {"task": {"table": "tasks"}}})",
        "SELECT *, (SELECT t FROM tasks t WHERE id = task_id) AS task FROM notes");
  for (const char* migration : {
           "ALTER TABLE tasks ADD mood mood DEFAULT 'calm'",
           "ALTER TYPE mood RENAME VALUE 'calm' TO 'idle'",
           "ALTER TABLE tasks RENAME state TO phase",
           "ALTER TABLE tasks ALTER rank TYPE int USING -rank",
           "ALTER TABLE tasks ALTER rank TYPE text",
           "UPDATE tasks SET phase = 'x'; ALTER TABLE tasks DROP mood; UPDATE tasks SET rank = id",
           "DELETE FROM tasks WHERE id = 2",
       }) {
    INFO(migration);
    REQUIRE(ProblemsAfter(migration) == Strings{});
  }
}

TEST_CASE_FIXTURE(LiveStage,
                  "a live query follows changes of policies, views, functions and grants") {
  db.CreateSubscribable("bans", "user_id int PRIMARY KEY");
  db.Run(R"(CREATE VIEW chosen AS SELECT id FROM lists WHERE id = 1;
            CREATE FUNCTION allowed(list int) RETURNS bool LANGUAGE sql STABLE AS 'SELECT list = 2';
            GRANT SELECT ON bans, chosen TO viewer)");
  Screen& tasks = WatchAs(1, kAllTasks, "TABLE tasks");
  WatchAs(1, R"({"table": "chosen", "key": ["id"]})", "TABLE chosen");
  for (const char* change : {
           "ALTER TABLE tasks ENABLE ROW LEVEL SECURITY",
           "CREATE POLICY guard ON tasks USING (allowed(list_id))",
           R"(CREATE OR REPLACE FUNCTION allowed(list int) RETURNS bool LANGUAGE sql STABLE
              AS 'SELECT me() NOT IN (TABLE bans)')",
           "INSERT INTO bans VALUES (1)",
           "ALTER POLICY guard ON tasks USING (list_id IN (TABLE chosen))",
           "CREATE OR REPLACE VIEW chosen AS SELECT task_id + 1 AS id FROM notes WHERE id = 1",
           "DELETE FROM notes",
           "ALTER TABLE tasks DISABLE ROW LEVEL SECURITY",
       }) {
    INFO(change);
    REQUIRE(ProblemsAfter(change) == Strings{});
  }
  tasks.select = "SELECT id, rank FROM tasks";
  db.Run("REVOKE SELECT ON tasks FROM viewer; GRANT SELECT (id, rank) ON tasks TO viewer");
  CHECK(Problems() == Strings{});
}

TEST_CASE_FIXTURE(LiveStage, "a live query follows partitions that come, go or are truncated") {
  db.Run(R"(CREATE TABLE parts (id int PRIMARY KEY) PARTITION BY RANGE (id);
            CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (10);
            CREATE TABLE high (id int PRIMARY KEY);
            INSERT INTO high VALUES (11), (12);
            SELECT postg_realtime.make_subscribable('parts'))");
  Watch(R"({"table": "parts", "live": true})", "TABLE parts");
  Watch(R"({"table": "parts", "aggregate": {"count": true}})", "SELECT count(*) FROM parts");
  for (const char* change : {
           "INSERT INTO low VALUES (1), (2)",
           "ALTER TABLE parts ATTACH PARTITION high FOR VALUES FROM (10) TO (20)",
           "UPDATE parts SET id = 13 WHERE id = 1",
           "TRUNCATE high",
           "ALTER TABLE parts DETACH PARTITION low",
       }) {
    INFO(change);
    REQUIRE(ProblemsAfter(change) == Strings{});
  }
}

TEST_CASE("a change that a live query cannot follow ends it, and only it, with the cause") {
  struct Case {
    const char* change;
    Error error;
  };
  for (const Case& broken : std::vector<Case>{
           {"ALTER TABLE notes DROP body", {Code::kNotFound, {"body"}}},
           {"DROP TABLE notes", {Code::kNotFound, {"notes"}}},
           {"SELECT postg_realtime.remove_subscribable('notes')",
            {Code::kFailedPrecondition, {"notes", "make_subscribable"}}},
           {"ALTER TABLE notes DISABLE TRIGGER USER", {Code::kFailedPrecondition, {"notes"}}},
           {"REVOKE SELECT ON notes FROM viewer", {Code::kPermissionDenied, {"notes"}}},
           {R"(CREATE TABLE flags (id int); GRANT SELECT ON flags TO viewer;
               ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
               CREATE POLICY flagged ON notes USING (id IN (TABLE flags)))",
            {Code::kFailedPrecondition, {"flags", "make_subscribable"}}},
       }) {
    INFO(broken.change);
    LiveStage stage;
    const Screen& noted = stage.WatchAs(1, R"({"table": "tasks", "condition": {
      "_exists": {"table": "notes", "condition": {"body": "first"}}}})");
    stage.WatchAs(1, kAllTasks, "TABLE tasks");
    stage.db.Run(broken.change);
    CHECK(stage.consumer().WaitForError(noted.feed()) == broken.error);
    CHECK(stage.ProblemsAfter("UPDATE tasks SET rank = 0") == Strings{});
  }
}

TEST_CASE_FIXTURE(LiveStage,
                  "a live query does not go over to another table that takes its table's name") {
  Screen& members = Watch(R"({"table": "members", "live": true})");
  db.Run(R"(ALTER TABLE members RENAME TO former;
            CREATE TABLE members (list_id int, user_id int, PRIMARY KEY (list_id, user_id));
            INSERT INTO members VALUES (9, 9))");
  CHECK(consumer().WaitForError(members.feed()) == Error{Code::kFailedPrecondition, {"members"}});
  CHECK(members.feed().changes.size() == 2);
}

TEST_CASE_FIXTURE(LiveStage, "a live query ends when its role may no longer subscribe") {
  const Screen& tasks = WatchAs(1, kAllTasks);
  db.Run(
      "DROP POLICY anybody ON postg_realtime.subscriptions;"
      "SELECT postg_realtime.revoke_role('viewer')");
  consumer().PollUntil("its end", [&] { return tasks.feed().ended(); });
  CHECK(tasks.feed().changes.size() == 4);
}

}  // namespace
}  // namespace pgrt::test::live
