#include "live/live_stage.h"

namespace pgrt::test::live {
namespace {

struct BadSpec {
  std::string json;
  Error error;
};

std::string NestedExists(int depth) {
  return depth == 0 ? "{}"
                    : R"({"_exists": {"table": "tasks", "on": {"id": "id"}, "condition": )" +
                          NestedExists(depth - 1) + "}}";
}

std::string ManyExists(size_t count) {
  return R"({"_or": [)" + absl::StrJoin(Strings(count, NestedExists(1)), ", ") + "]}";
}

// The members of a spec of `tasks`.
std::string OnTasks(const std::string& members) { return R"({"table": "tasks", )" + members + "}"; }

TEST_CASE("a live query that is malformed is refused without a database") {
  const auto invalid = [](const Strings& words) { return Error{Code::kInvalidArgument, words}; };
  for (const BadSpec& bad : std::vector<BadSpec>{
           {R"("live": true, "name": "n")", invalid({"name", "feeds"})},
           {R"("live": true, "ops": ["insert"])", invalid({"ops", "feeds"})},
           {R"("key": ["id"], "fields": ["rank"])", invalid({"fields", "feeds"})},
           {R"("refresh_ms": 5, "conditions_sql": "true")", invalid({"conditions_sql", "feeds"})},
           {R"("limit": 3)", invalid({"limit needs order_by"})},
           {R"("order_by": [{"id": "asc"}], "limit": -1)", invalid({"limit", "1 or more"})},
           {R"("order_by": [{"id": "up"}])", invalid({"up", "asc_nulls_first"})},
           {R"("order_by": [{"id": "asc", "rank": "asc"}])", invalid({"one column"})},
           {R"("aggregate": {})", invalid({"asks for nothing"})},
           {R"("aggregate": {"median": ["rank"]})", invalid({"median", "sum"})},
           {R"("aggregate": {"count": true}, "columns": ["id"])", invalid({"leave out columns"})},
           {R"("include": {"notes": "notes"})", invalid({"takes a relation"})},
           {R"("include": {"notes": {"table": "notes", "limit": 1}})", invalid({"needs order_by"})},
           {R"("condition": {"_exists": {"table": "notes", "limit": 1}})",
            invalid({"unknown key"})},
           {R"("refresh_ms": 86400001)", invalid({"refresh_ms", "86400000"})},
           {R"("condition": )" + NestedExists(6), invalid({"nested", "limit of 5"})},
           {R"("condition": )" + ManyExists(33), invalid({"relations", "limit of 32"})},
       }) {
    INFO(bad.json);
    CHECK(SubscriptionSpec::FromJson(OnTasks(bad.json)).status() == bad.error);
  }
}

TEST_CASE_FIXTURE(
    LiveStage,
    "a live query that does not fit the database is refused with the cause and the remedy") {
  db.CreateSubscribable(
      "links",
      "id int PRIMARY KEY, a int REFERENCES tasks, b int REFERENCES tasks, doc json, at point");
  db.CreateSubscribable("keyless", "n int");
  db.Run(R"(CREATE TABLE plain (id int PRIMARY KEY, task_id int REFERENCES tasks);
            CREATE VIEW over_plain AS TABLE plain;
            CREATE VIEW over_tasks AS TABLE tasks)");
  Watch(kAllTasks, "TABLE tasks");
  Watch(OnTasks(R"("condition": )" + NestedExists(5)), "TABLE tasks");
  Watch(OnTasks(R"("condition": )" + ManyExists(32)), "TABLE tasks");
  for (const BadSpec& bad : std::vector<BadSpec>{
           {OnTasks(R"("condition": {"_exists": {"table": "nowhere"}})"),
            {Code::kNotFound, {"nowhere"}}},
           {OnTasks(R"("include": {"m": {"table": "members"}})"),
            {Code::kInvalidArgument, {"no foreign key", "members", R"("on")"}}},
           {OnTasks(R"("include": {"l": {"table": "links"}})"),
            {Code::kInvalidArgument, {"ambiguous", R"({"id":"a"} or {"id":"b"})"}}},
           {OnTasks(R"("include": {"n": {"table": "notes", "on": {"id": "nope"}}})"),
            {Code::kNotFound, {"nope"}}},
           {OnTasks(R"("include": {"n": {"table": "notes", "on": {"id": "body"}}})"),
            {Code::kInvalidArgument, {"text", "integer", "view"}}},
           {OnTasks(R"("include": {"rank": {"table": "notes"}})"),
            {Code::kInvalidArgument, {"rank", "another"}}},
           {OnTasks(R"("order_by": [{"nope": "asc"}])"), {Code::kNotFound, {"nope"}}},
           {R"({"table": "links", "order_by": [{"doc": "asc"}]})",
            {Code::kInvalidArgument, {"order", "json", "view"}}},
           {R"({"table": "links", "aggregate": {"group_by": ["at"]}})",
            {Code::kInvalidArgument, {"point", "view"}}},
           {R"({"table": "links", "aggregate": {"min": ["doc"]}})",
            {Code::kInvalidArgument, {"min", "json"}}},
           {OnTasks(R"("aggregate": {"sum": ["state"]})"),
            {Code::kInvalidArgument, {"sum", "state", "text", "numbers"}}},
           {OnTasks(R"("aggregate": {"group_by": ["state"]}, "order_by": [{"rank": "asc"}])"),
            {Code::kInvalidArgument, {"rank", "group_by"}}},
           {R"({"table": "keyless", "live": true})",
            {Code::kFailedPrecondition, {"no primary key", "needs key"}}},
           {R"({"table": "over_tasks", "live": true})",
            {Code::kFailedPrecondition, {"view", "needs key"}}},
           {R"({"table": "over_tasks", "key": ["nope"]})", {Code::kNotFound, {"nope"}}},
           {R"({"table": "over_tasks", "key": ["state"]})",
            {Code::kFailedPrecondition, {"key", "state"}}},
           {R"({"table": "plain", "live": true})",
            {Code::kFailedPrecondition, {"make_subscribable('public.plain')"}}},
           {OnTasks(R"("include": {"p": {"table": "plain"}})"),
            {Code::kFailedPrecondition, {"make_subscribable('public.plain')"}}},
           {R"({"table": "over_plain", "key": ["id"]})",
            {Code::kFailedPrecondition, {"make_subscribable('public.plain')", "refresh_ms"}}},
       }) {
    INFO(bad.json);
    CHECK(RefusalOf(bad.json.c_str()) == bad.error);
  }
  CHECK(ProblemsAfter("UPDATE tasks SET rank = 0") == Strings{});
}

TEST_CASE_FIXTURE(LiveStage, "a live query may name only what its role can read") {
  db.Run(R"(REVOKE SELECT ON tasks, members FROM viewer;
            GRANT SELECT (id, state) ON tasks TO viewer;
            CREATE VIEW secret AS TABLE lists)");
  for (
      const BadSpec& bad : std::vector<BadSpec>{
          {OnTasks(R"("order_by": [{"rank": "asc"}])"), {Code::kPermissionDenied, {"rank"}}},
          {OnTasks(R"("aggregate": {"max": ["rank"]})"), {Code::kPermissionDenied, {"rank"}}},
          {OnTasks(R"("aggregate": {"group_by": ["rank"]})"), {Code::kPermissionDenied, {"rank"}}},
          {OnTasks(R"("key": ["rank"])"), {Code::kPermissionDenied, {"rank"}}},
          {OnTasks(R"("include": {"list": {"table": "lists"}})"),
           {Code::kPermissionDenied, {"list_id"}}},
          {R"({"table": "notes", "condition": {"_exists": {"table": "tasks", "condition": {"rank": 1}}}})",
           {Code::kPermissionDenied, {"rank"}}},
          {R"({"table": "lists", "include": {"m": {"table": "members", "on": {"id": "list_id"}}}})",
           {Code::kPermissionDenied, {"members"}}},
          {R"({"table": "secret", "key": ["id"]})", {Code::kPermissionDenied, {"secret"}}},
      }) {
    INFO(bad.json);
    CHECK(RefusalOf(SpecOf(1, bad.json)) == bad.error);
  }
  db.Run("ALTER POLICY anybody ON postg_realtime.subscriptions USING (topic = 'public.notes.*')");
  CHECK(RefusalOf(SpecOf(1, kAllTasks)) == Error{Code::kPermissionDenied});
  CHECK(RefusalOf(SpecOf(1, R"({"table": "notes", "include": {"task": {"table": "tasks"}}})")) ==
        absl::OkStatus());
}

TEST_CASE_FIXTURE(LiveStage,
                  "a table that only a policy's function reads must be subscribable too") {
  db.Run(R"(
    CREATE TABLE admins (id int);
    CREATE FUNCTION is_admin() RETURNS bool LANGUAGE plpgsql STABLE SECURITY DEFINER
    AS $$ BEGIN RETURN me() IN (SELECT id FROM admins); END $$;
    CREATE FUNCTION is_listed_in(name text) RETURNS bool LANGUAGE plpgsql STABLE SECURITY DEFINER AS $$
    DECLARE
      answer bool;
    BEGIN
      EXECUTE format('SELECT me() IN (TABLE %I)', name) INTO answer;
      RETURN answer;
    END $$)");
  for (const char* policy : {"is_admin()", "is_listed_in('adm' || 'ins')"}) {
    GuardTasks(policy);
    CHECK(RefusalOf(SpecOf(1, kAllTasks)) ==
          Error{Code::kFailedPrecondition,
                {"SELECT postg_realtime.make_subscribable('public.admins')"}});
  }
  db.Run("SELECT postg_realtime.make_subscribable('public.admins')");
  WatchAs(1, kAllTasks, "TABLE tasks");
  CHECK(ProblemsAfter("INSERT INTO admins VALUES (1)") == Strings{});
}

TEST_CASE_FIXTURE(LiveStage, "a key that stops being unique ends that query") {
  const Screen& by_rank = Watch(R"({"table": "tasks", "key": ["rank"]})");
  Watch(kAllTasks, "TABLE tasks");
  CHECK(ProblemsAfter("UPDATE tasks SET rank = 10 WHERE id = 2") == Strings{});
  CHECK(consumer().WaitForError(by_rank.feed()) ==
        Error{Code::kFailedPrecondition, {"key", "rank"}});
}

TEST_CASE_FIXTURE(LiveStage, "a query with too many rows ends alone, however it comes by them") {
  options.max_live_rows = 4;
  const Error too_many = {Code::kResourceExhausted, {"max_live_rows", "limit"}};
  const Screen& growing = Watch(kAllTasks);
  const Screen& groups = Watch(R"({"table": "tasks", "aggregate": {"group_by": ["rank"]}})");
  Screen& scrolled = Watch(kFirstTwoTasks);
  Watch(kFirstTwoTasks, kSelectFirstTwoTasks);
  Watch(R"({"table": "tasks", "order_by": [{"id": "desc"}], "limit": 4})",
        "SELECT * FROM tasks ORDER BY id DESC LIMIT 4");
  CHECK(ProblemsAfter("INSERT INTO tasks VALUES (5, 1, 'todo', 0)") == Strings{});
  CHECK(consumer().WaitForError(growing.feed()) == too_many);
  CHECK(consumer().WaitForError(groups.feed()) == too_many);
  CHECK(RefusalOf(kAllTasks) == too_many);
  Must(scrolled.subscription().SetLimit(5));
  CHECK(consumer().WaitForError(scrolled.feed()) == too_many);
  CHECK(ProblemsAfter("DELETE FROM tasks WHERE id = 5") == Strings{});
}

TEST_CASE_FIXTURE(LiveStage,
                  "the query that takes a device past its bytes ends alone, and gives them back") {
  options.max_live_bytes = 100000;
  const Error too_large = {Code::kResourceExhausted, {"max_live_bytes"}};
  constexpr const char* kAllNotes = R"({"table": "notes", "live": true})";
  const Screen& notes = Watch(kAllNotes);
  Watch(kAllTasks, "TABLE tasks");
  CHECK(ProblemsAfter("UPDATE notes SET body = repeat('x', 60000); UPDATE tasks SET rank = 0") ==
        Strings{});
  CHECK(consumer().WaitForError(notes.feed()) == too_large);
  CHECK(RefusalOf(kAllNotes) == too_large);
  db.Run("DELETE FROM notes WHERE id = 2");
  Watch(kAllNotes, "TABLE notes");
  CHECK(ProblemsAfter("UPDATE tasks SET rank = 1") == Strings{});
}

TEST_CASE_FIXTURE(LiveStage,
                  "a policy that raises ends the queries for which it does, and quotes no row") {
  GuardTasks("CASE WHEN me() = 1 AND rank = 0 THEN state::int > 0 ELSE true END");
  const Screen& unlucky = WatchAs(1, kAllTasks);
  WatchAs(2, kAllTasks, "TABLE tasks");
  CHECK(ProblemsAfter("UPDATE tasks SET rank = 0, state = 'secret' WHERE id = 1") == Strings{});
  const absl::Status error = consumer().WaitForError(unlucky.feed());
  CHECK(SqlState(error) == "22P02");
  CHECK_FALSE(Contains(error.ToString(), "secret"));
}

}  // namespace
}  // namespace pgrt::test::live
