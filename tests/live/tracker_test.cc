// The screens of an issue tracker, through its everyday life and through the changes on which
// incremental queries are known to go wrong.

#include "support/tracker.h"

#include <memory>
#include <optional>

#include "live/dashboard.h"
#include "support/pooler.h"
#include "support/proxy.h"
#include "support/testing.h"

namespace pgrt::test::live {
namespace {

struct TrackerScreen {
  const char* spec;
  const char* select;
};

constexpr TrackerScreen kTrackerScreens[] = {
    {R"({"table": "issues", "live": true})", "TABLE issues"},
    {R"({"table": "projects", "live": true})", "TABLE projects"},
    {R"({"table": "comments", "live": true})", "TABLE comments"},
    {R"({"table": "issue_labels", "live": true})", "TABLE issue_labels"},
    {R"({"table": "users", "live": true})", "TABLE users"},
    {R"({"table": "messages", "condition": {"channel_id": 1}, "order_by": [{"id": "desc"}], "limit": 3})",
     "SELECT * FROM messages WHERE channel_id = 1 ORDER BY id DESC LIMIT 3"},
    // Nested subqueries.
    {R"({"table": "issues", "columns": ["title"], "condition": {"_exists": {"table": "issue_labels",
         "condition": {"_exists": {"table": "labels", "condition": {"name": "bug"}}}}}})",
     R"(SELECT id, title FROM issues WHERE id IN (
          SELECT issue_id FROM issue_labels JOIN labels ON labels.id = label_id WHERE name = 'bug'))"},
    // Two reasons to hold a row.
    {R"({"table": "issues", "columns": ["id"], "condition": {"_or": [{"assignee_id": 2},
         {"_exists": {"table": "comments", "condition": {"author_id": 2}}}]}})",
     R"(SELECT id FROM issues
        WHERE assignee_id = 2 OR id IN (SELECT issue_id FROM comments WHERE author_id = 2))"},
    // Two subqueries on different columns of one table.
    {R"({"table": "users", "columns": ["id"], "condition": {"_and": [
         {"_exists": {"table": "issues"}}, {"_exists": {"table": "issues", "on": {"id": "org_id"}}}]}})",
     R"(SELECT id FROM users
        WHERE id IN (SELECT assignee_id FROM issues) AND id IN (SELECT org_id FROM issues))"},
    // Negation.
    {R"({"table": "issues", "columns": ["id"], "condition": {"_not": {"_exists": {"table": "comments",
         "on": {"assignee_id": "author_id"}, "condition": {"_not": {"body": "spam"}}}}}})",
     R"(SELECT id FROM issues i WHERE NOT EXISTS (
          SELECT FROM comments WHERE author_id = i.assignee_id AND NOT body = 'spam'))"},
    // Windows.
    {R"({"table": "issues", "columns": ["due"], "order_by": [{"due": "asc"}], "limit": 2})",
     "SELECT id, due FROM issues ORDER BY due, id LIMIT 2"},
    {R"({"table": "issues", "columns": ["title"], "order_by": [{"title": "asc"}], "limit": 2})",
     "SELECT id, title FROM issues ORDER BY title, id LIMIT 2"},
    {R"({"table": "issues", "columns": ["id"], "limit": 2,
         "order_by": [{"status": "desc"}, {"custom": "desc"}, {"tags": "desc"}]})",
     "SELECT id FROM issues ORDER BY status DESC, custom DESC, tags DESC, id LIMIT 2"},
    // Aggregates.
    {R"({"table": "issues", "aggregate": {"group_by": ["status"], "count": true}})",
     "SELECT status, count(*) FROM issues GROUP BY 1"},
    {R"({"table": "issues", "aggregate": {"sum": ["rank"], "min": ["due"]}})",
     R"(SELECT json_build_object('rank', sum(rank)) AS sum, json_build_object('due', min(due)) AS min
        FROM issues)"},
    // Includes.
    {R"({"table": "projects", "columns": ["name"], "include": {"issues": {"table": "issues",
         "columns": ["title"], "include": {
           "assignee": {"table": "users", "columns": ["name"]},
           "comments": {"table": "comments", "order_by": [{"id": "desc"}], "limit": 1}}}}})",
     R"(SELECT id, name, ARRAY(
          SELECT json_build_object('id', id, 'title', title,
            'assignee', (SELECT u FROM (SELECT id, name FROM users WHERE id = assignee_id) u),
            'comments', ARRAY(SELECT c FROM comments c WHERE issue_id = i.id ORDER BY id DESC LIMIT 1))
          FROM issues i WHERE project_id = p.id ORDER BY id) AS issues
        FROM projects p)"},
};

struct TrackerStep {
  const char* what;
  // One transaction.
  const char* sql;
};

constexpr TrackerStep kTrackerSteps[] = {
    {"messages are sent",
     "INSERT INTO messages (org_id, channel_id) SELECT 1, 1 FROM generate_series(1, 5)"},
    {"joining a private project", "INSERT INTO project_members VALUES (11, 2)"},
    {"leaving it", "DELETE FROM project_members WHERE user_id = 2"},
    {"joining an organization", "INSERT INTO memberships VALUES (1, 3)"},
    {"leaving it", "DELETE FROM memberships WHERE (org_id, user_id) = (1, 3)"},
    {"a project is made private", "UPDATE projects SET is_private = true WHERE id = 12"},
    {"a policy's function is replaced", R"(
      CREATE OR REPLACE FUNCTION private.can_see_project(p int) RETURNS bool
      LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = '' AS $$ BEGIN
        RETURN EXISTS (
          SELECT FROM public.projects pr JOIN public.memberships m USING (org_id)
          WHERE pr.id = p AND m.user_id = auth.uid() AND (NOT is_private OR name = 'old' OR EXISTS (
            SELECT FROM public.project_members WHERE project_id = p AND user_id = auth.uid())));
      END $$)"},
    {"a project is deleted", "DELETE FROM projects WHERE id = 12"},
    {"a column is added with a default", "ALTER TABLE issues ADD points int DEFAULT 3"},
    {"it is written", "UPDATE issues SET points = 5 WHERE id = 2"},
    {"it is dropped", "ALTER TABLE issues DROP points"},

    {"a foreign key changes while its parent's rows enter", R"(
      INSERT INTO project_members VALUES (11, 2);
      UPDATE issues SET project_id = 11 WHERE id = 2;
      UPDATE issues SET project_id = 10 WHERE id = 3)"},
    {"a child moves, and its new parent is hidden", R"(
      UPDATE comments SET issue_id = 4, body = 'hidden' WHERE id = 1;
      DELETE FROM project_members WHERE user_id = 2)"},
    {"a value enters and leaves a subquery several times", R"(
      INSERT INTO issue_labels VALUES (3, 1); DELETE FROM issue_labels WHERE issue_id IN (1, 3);
      INSERT INTO issue_labels VALUES (1, 1), (3, 1); DELETE FROM issue_labels WHERE issue_id = 1;
      INSERT INTO project_members VALUES (11, 2); DELETE FROM project_members WHERE user_id = 2;
      INSERT INTO labels VALUES (2, 1, 'idea'))"},
    {"only the middle link changes", "UPDATE issue_labels SET label_id = 2 WHERE issue_id = 3"},
    {"only the last link changes", "UPDATE labels SET name = 'bug' WHERE id = 2"},
    {"a row loses one of two reasons", "UPDATE issues SET assignee_id = NULL WHERE id = 1"},
    {"and then the other", "UPDATE comments SET author_id = NULL WHERE id = 2"},
    {"one of two subqueries on a table changes", "UPDATE issues SET org_id = 2 WHERE id = 3"},
    {"a negated condition becomes NULL", "UPDATE comments SET body = NULL WHERE id = 1"},
    {"and then true", "UPDATE comments SET body = 'fine', author_id = 2 WHERE id = 1"},

    {"a window's edge is tied", "UPDATE issues SET due = '2026-01-05' WHERE id IN (2, 3, 4)"},
    {"a window's edge is NULL", "UPDATE issues SET due = NULL WHERE id IN (2, 3)"},
    {"the order is a collation's",
     "UPDATE issues SET title = ('{é, B, a, Z}'::text[])[id] WHERE id < 5"},
    {"the order is an enum's",
     "UPDATE issues SET status = ('{todo, doing, done, doing}'::issue_status[])[id] WHERE id < 5"},
    {"the order is that of jsonb", R"(UPDATE issues SET custom = '{"a": 1}' WHERE id = 4)"},
    {"policies hide most of the first rows", R"(
      INSERT INTO issues (org_id, project_id, title, due)
      SELECT 1, CASE WHEN n % 40 = 0 THEN 10 ELSE 11 END, '', date '2020-01-01' + n
      FROM generate_series(1, 120) n)"},
    {"min loses its row", "DELETE FROM issues WHERE due < '2020-03-01'"},
    {"a float sum absorbs a small value",
     "UPDATE issues SET rank = ('{0.1, 0, 1e17}'::float8[])[id] WHERE id < 4"},
    {"and must give it back", "UPDATE issues SET rank = 0 WHERE id = 3"},
    {"a group empties", "UPDATE issues SET status = 'todo' WHERE status = 'done'"},
    {"an issue is deleted with its comments and labels", R"(
      INSERT INTO issue_labels VALUES (1, 1); DELETE FROM issues WHERE id IN (1, 3))"},
    {"a table is truncated, and refilled", R"(
      TRUNCATE issues CASCADE; INSERT INTO issues (id, org_id, project_id) VALUES (1, 1, 10))"},
    {"the table that policies read is truncated", "TRUNCATE memberships"},
};

// A fixture whose devices log in as `rt`, who owns nothing and is no superuser.
struct TrackerStage {
  explicit TrackerStage(Cluster* cluster = nullptr) : db({.cluster = cluster}) {
    BuildTracker(db);
    if (db.Number("SELECT count(*) FROM pg_collation WHERE collname = 'en-x-icu'") > 0) {
      db.Run(R"(ALTER TABLE issues ALTER title TYPE text COLLATE "en-x-icu")");
    }
    MakeTrackerSubscribable(db);
    db.Run("CREATE POLICY anybody ON postg_realtime.subscriptions TO authenticated USING (true)");
    options.install = options.maintain = false;
  }

  // Each user watches each screen. `oracle` must reach the same database as the port.
  void Open(int port, Connection& oracle, const std::vector<int>& users) {
    options.dsn = db.DsnAt(port, "rt");
    device = Must(Device::Open(options));
    dashboard.emplace(oracle, *device);
    for (const int user : users) {
      for (const TrackerScreen& screen : kTrackerScreens) {
        SubscriptionSpec spec = Spec(screen.spec);
        spec.role = "authenticated";
        spec.settings = {{"request.jwt.claims", absl::StrCat(R"({"sub": )", user, "}")}};
        screens.push_back(&dashboard->Watch(spec, screen.select));
      }
    }
    REQUIRE(dashboard->Problems() == Strings{});
  }

  Database db;
  DeviceOptions options = db.device_options();
  std::optional<Pooler> pooler;
  std::optional<Proxy> proxy;
  std::unique_ptr<Device> device;
  std::optional<Dashboard> dashboard;
  std::vector<Screen*> screens;
};

TEST_CASE_FIXTURE(TrackerStage, "a tracker's screens equal each user's SELECT after every change") {
  int port = db.cluster().port();
  SUBCASE("directly") {}
  SUBCASE("through PgBouncer, and with concerns") {
    port = pooler.emplace(db).port();
    db.Run(R"sql(
      SELECT postg_realtime.make_subscribable('project_members', concerns => '{"user_id": "auth.uid()"}'),
             postg_realtime.make_subscribable('memberships', concerns =>
               '{"user_id": "auth.uid()", "org_id": "private.my_orgs()"}'))sql");
  }
  Open(port, db, {1, 2, 3});
  for (const TrackerStep& step : kTrackerSteps) {
    INFO(step.what);
    REQUIRE(dashboard->ProblemsAfter(step.sql) == Strings{});
  }
}

TEST_CASE("a tracker's screens come right after an outage that falls while rows are entering" *
          doctest::test_suite("concurrent")) {
  const std::unique_ptr<Cluster> primary = Cluster::Private();
  std::unique_ptr<Cluster> standby;
  std::optional<Connection> oracle;
  TrackerStage stage(primary.get());
  stage.db.Run("INSERT INTO issues (org_id, project_id) SELECT 1, 11 FROM generate_series(1, 100)");
  stage.options.read_chunk_size = 10;
  Proxy& proxy = stage.proxy.emplace(primary->port());
  stage.Open(proxy.port(), oracle.emplace(stage.db.DsnAt(proxy.port())), {2});
  const Screen& issues = *stage.screens.front();

  const auto interrupt = [&](const char* what, const std::function<void()>& outage) {
    INFO(what);
    // The lock keeps some screens from getting their rows, while `issues` has had its first.
    Connection blocker(stage.db.DsnAt(proxy.port()));
    blocker.Run("BEGIN; LOCK TABLE comments");
    const size_t changes = issues.feed().changes.size();
    oracle->Run("INSERT INTO project_members VALUES (11, 2)");
    stage.dashboard->consumer().WaitForChanges(issues.feed(), changes + 1);
    outage();
    oracle->Reconnect();
    REQUIRE(stage.dashboard->Problems() == Strings{});
    REQUIRE(stage.dashboard->ProblemsAfter(R"(
      DELETE FROM project_members WHERE user_id = 2;
      UPDATE comments SET body = body || '!')") == Strings{});
  };
  const auto restart = [&](Shutdown how) {
    primary->Stop(how);
    primary->Start();
  };
  interrupt("a reconnect", [&] { proxy.Cut(); });
  interrupt("a restart", [&] { restart(Shutdown::kClean); });
  interrupt("a crash", [&] { restart(Shutdown::kImmediate); });
  standby = Cluster::StandbyOf(*primary);
  interrupt("a failover that takes the membership back", [&] {
    proxy.Redirect(standby->port());
    primary->Stop(Shutdown::kImmediate);
    standby->Promote();
  });
}

}  // namespace
}  // namespace pgrt::test::live
