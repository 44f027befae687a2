// Policies that read tables, and above all those that look the changed row itself up.

#include <map>

#include "access/policy_stage.h"

namespace pgrt::test {
namespace {

constexpr const char* kCanSeeSql = R"(
  CREATE FUNCTION can_see(p int) RETURNS boolean LANGUAGE plpgsql STABLE SECURITY DEFINER AS
    'BEGIN RETURN EXISTS (SELECT FROM page WHERE id = p AND is_public); END')";

// "none", "warned" or "current only".
std::string TreatmentOf(PolicyStage& stage, const std::string& table) {
  const bool warned = stage.Described(table, "warning") != "NULL";
  if (stage.Described(table, "current_only") == "true") return warned ? "current only" : "unwarned";
  return warned ? "warned" : "none";
}

TEST_CASE_FIXTURE(PolicyStage, "a policy that looks its row up shows only the current version") {
  db.Run(kCanSeeSql);
  std::string id = "id int PRIMARY KEY";
  SUBCASE("with a key") {}
  SUBCASE("without one") { id = "id int"; }
  CreateGuarded("page", id + ", name text, is_public boolean", "can_see(id)");
  Feed& feed = consumer.Subscribe(AsViewer("page"));
  consumer.WaitFor(feed, BatchKind::kReady);
  CHECK(Contains(std::string(feed.batches.front().warning()), "an update arrives as enter"));

  db.Run(R"(INSERT INTO page VALUES (1, 'layoffs', false);
            UPDATE page SET name = 'news', is_public = true)");
  CHECK(consumer.Take(feed, 1) == Strings{R"(enter {"id":1,"name":"news","is_public":true})"});
  db.Run(R"(DELETE FROM page;
            INSERT INTO page VALUES (1, 'layoffs', false); DELETE FROM page;
            INSERT INTO page VALUES (1, 'again', true))");
  CHECK(consumer.Take(feed, 1) == Strings{R"(insert {"id":1,"name":"again","is_public":true})"});
  CHECK(!EverShowed(feed, "layoffs"));
}

TEST_CASE_FIXTURE(PolicyStage, "a current version is recognized whatever its columns hold") {
  db.Run(kCanSeeSql);
  db.Run(R"(CREATE TYPE kind AS ENUM ('a'); CREATE DOMAIN own_kind AS kind;
            CREATE TYPE pair AS (n int, doc json))");
  CreateGuarded("page",
                R"(id int, kind own_kind DEFAULT 'a', is_public boolean DEFAULT true, doc json,
                   bin jsonb, spot point, nums int[], price numeric, pad char(4), at timestamptz,
                   pair pair, "Odd ""name" float8, unseen text,
                   bins jsonb[] DEFAULT ARRAY['[1, 2]'::jsonb], PRIMARY KEY (kind, id))",
                "can_see(id)");
  db.Run(R"(REVOKE SELECT ON page FROM viewer;
            GRANT SELECT (id, kind, doc, bin, spot, nums, price, pad, at, pair, "Odd ""name", bins)
            ON page TO viewer)");
  Feed& feed = consumer.Subscribe(AsViewer("page"));
  db.Run(R"(SELECT postg_realtime.mark_device_active('d1');
            INSERT INTO postg_realtime.subscriptions (worker_device_id, topic, role)
            VALUES ('d1', 'public.page.*', 'viewer'))");
  db.Run(R"sql(
    INSERT INTO page (id, doc, bin, spot, nums, price, pad, at, pair, "Odd ""name", unseen) VALUES
      (1, E' {"a":\r\n 1, "a": 2} ', 'null', '(1,2)', '[3:4]={1,2}', 1.50, 'a', now(),
       (1, E'[1,\n2]'), 'NaN', 'x');
    INSERT INTO page (id, doc) VALUES (2, NULL), (3, 'null'), (4, '"\u00e9\/\ud83d\ude00\\u0000"');
    INSERT INTO page (id, price) VALUES (5, 1.0);
    UPDATE page SET price = 1.00 WHERE id = 5)sql");
  consumer.Take(feed, 5);
  CHECK(OpsAndIds(feed) == Strings{"insert 1", "insert 2", "insert 3", "insert 4", "enter 5"});
  CHECK(db.Column("SELECT concat(topic, row_data->'id', row_before) "
                  "FROM postg_realtime.get_events_for_subscriptions('d1')") ==
        Strings{"public.page.INSERT1", "public.page.INSERT2", "public.page.INSERT3",
                "public.page.INSERT4", "public.page.UPDATE5"});

  // A present value that Postgres cannot parse ends nothing.
  db.Run(R"(INSERT INTO page (id) VALUES (6); UPDATE page SET doc = '"\u0000"' WHERE id = 6;
            INSERT INTO page (id) VALUES (7))");
  consumer.WaitForChanges(feed, 6);
  CHECK(OpsAndIds(feed).back() == "insert 7");
}

TEST_CASE_FIXTURE(PolicyStage, "the plain-SQL reader shows only the current version likewise") {
  db.Run(kCanSeeSql);
  CreateGuarded("page", "id int PRIMARY KEY, name text, is_public boolean", "can_see(id)");
  db.Run(R"(SELECT postg_realtime.mark_device_active('d1');
            INSERT INTO postg_realtime.subscriptions (worker_device_id, topic, role)
            VALUES ('d1', 'public.page.*', 'viewer'))");
  db.Run(R"(INSERT INTO page VALUES (1, 'layoffs', false);
            UPDATE page SET name = 'news', is_public = true;
            DELETE FROM page; INSERT INTO page VALUES (1, 'news', true))");
  CHECK(db.Column("SELECT concat(topic, ' ', row_data->>'name', row_before, diff) "
                  "FROM postg_realtime.get_events_for_subscriptions('d1')") ==
        Strings{"public.page.UPDATE news", "public.page.INSERT news"});
}

TEST_CASE_FIXTURE(PolicyStage, "a lookup of the changed row is found however it is hidden") {
  CreateGuarded("page", "id int PRIMARY KEY, org int", "true");
  db.Run(R"(
    CREATE TABLE member (org int, page int); GRANT SELECT ON member TO viewer;
    CREATE VIEW page_view AS TABLE page; GRANT SELECT ON page_view TO viewer;
    CREATE SCHEMA elsewhere; CREATE TABLE elsewhere.page (id int);
    CREATE FUNCTION direct(int) RETURNS boolean SECURITY DEFINER LANGUAGE sql
      AS 'SELECT EXISTS (SELECT FROM member, /* it''s */ PUBLIC . "page" WHERE id = $1)';
    CREATE FUNCTION atomic(int) RETURNS boolean SECURITY DEFINER LANGUAGE sql
      RETURN EXISTS (SELECT FROM page_view WHERE id = $1);
    CREATE FUNCTION nested(page) RETURNS boolean LANGUAGE plpgsql
      AS 'BEGIN RETURN Direct($1.id); END';
    CREATE FUNCTION dynamic(int) RETURNS boolean LANGUAGE plpgsql
      AS $$DECLARE yes boolean; BEGIN EXECUTE current_setting('app.q') INTO yes; RETURN yes; END$$;
    CREATE FUNCTION quoting(int) RETURNS boolean SECURITY DEFINER LANGUAGE sql
      AS $body$SELECT $$it's -- $$ <> '' FROM page WHERE id = $1 AND 'a' = 'a'$body$;
    CREATE OPERATOR ?! (RIGHTARG = int, FUNCTION = direct);
    CREATE FUNCTION by_operator(int) RETURNS boolean LANGUAGE sql AS 'SELECT ?! $1';
    CREATE FUNCTION my_orgs() RETURNS SETOF int SECURITY DEFINER LANGUAGE sql
      AS 'SELECT org FROM page';
    CREATE FUNCTION is_member(int) RETURNS boolean SECURITY DEFINER LANGUAGE plpgsql AS $$BEGIN
      -- Not from page, and no need to execute anything.
      RAISE DEBUG 'execute from page';
      RETURN EXISTS (SELECT FROM member WHERE page = $1); END$$;
    CREATE FUNCTION namesake(int) RETURNS boolean SET search_path = elsewhere LANGUAGE sql
      AS 'SELECT EXISTS (SELECT FROM page WHERE id = $1)';
    CREATE FUNCTION pure(int) RETURNS boolean LANGUAGE sql AS 'SELECT $1 > 0';
    ALTER TABLE member ENABLE ROW LEVEL SECURITY;
    CREATE POLICY p ON member USING (direct(page)))");
  const std::map<std::string, std::string> treatments = {
      {"direct(id)", "current only"},
      {"atomic(id + 0)", "current only"},
      {"nested(page)", "current only"},
      {"dynamic(id)", "current only"},
      {"quoting(id)", "current only"},
      {"?! id", "current only"},
      {"by_operator(id)", "current only"},
      {"(SELECT direct(id))", "current only"},
      {"EXISTS (SELECT FROM page_view v WHERE v.id = page.id)", "current only"},
      {"EXISTS (SELECT FROM member m WHERE m.page = id)", "current only"},
      {"query_to_xml('SELECT ' || id, true, true, '') IS NOT NULL", "current only"},
      {"org IN (SELECT my_orgs())", "warned"},
      {"org = ANY (ARRAY(SELECT org FROM page_view)) AND pure(id)", "warned"},
      {"dynamic(1) AND id > 0", "warned"},
      // Its owner reads `member` without the policy that leads back here.
      {"is_member(id)", "warned"},
      {"namesake(id)", "warned"},
      {"pure(id)", "none"},
      {"org = (SELECT current_setting('app.org')::int)", "none"}};
  for (const auto& entry : treatments) {
    INFO(entry.first);
    db.Run("ALTER POLICY p ON page USING (" + entry.first + ")");
    CHECK(TreatmentOf(*this, "page") == entry.second);
  }
}

TEST_CASE_FIXTURE(PolicyStage,
                  "in an issue tracker, only projects and their members lose history") {
  db.Run(R"(
    CREATE SCHEMA private; GRANT USAGE ON SCHEMA private TO viewer;
    SET check_function_bodies = off;
    CREATE FUNCTION uid() RETURNS int LANGUAGE sql STABLE AS 'SELECT 1';
    CREATE FUNCTION private.my_orgs() RETURNS SETOF int LANGUAGE sql STABLE SECURITY DEFINER
      SET search_path = '' AS 'SELECT org_id FROM public.memberships WHERE user_id = public.uid()';
    CREATE FUNCTION private.can_see_project(p int) RETURNS boolean LANGUAGE sql STABLE
      SECURITY DEFINER SET search_path = '' AS $$
      SELECT EXISTS (
        SELECT FROM public.projects pr JOIN public.memberships m USING (org_id)
        WHERE pr.id = p AND m.user_id = public.uid() AND (NOT pr.is_private OR EXISTS (
          SELECT FROM public.project_members WHERE project_id = p AND user_id = public.uid())))$$)");
  struct Case {
    const char* table;
    const char* columns;
    const char* policy;
    std::string treatment;
  };
  const Case cases[] = {
      {"orgs", "id int", "id IN (SELECT private.my_orgs())", "warned"},
      {"memberships", "org_id int, user_id int", "org_id IN (SELECT private.my_orgs())", "warned"},
      {"users", "id int", "id IN (SELECT user_id FROM memberships)", "warned"},
      {"projects", "id int, org_id int, is_private boolean", "private.can_see_project(id)",
       "current only"},
      {"project_members", "project_id int, user_id int", "private.can_see_project(project_id)",
       "current only"},
      {"issues", "id int, project_id int", "private.can_see_project(project_id)", "warned"},
      {"comments", "issue_id int", "EXISTS (SELECT FROM issues i WHERE i.id = issue_id)", "warned"},
      {"messages", "org_id int",
       "org_id IN (SELECT org_id FROM memberships WHERE user_id = (SELECT uid()))", "warned"}};
  for (const Case& each : cases) CreateGuarded(each.table, each.columns, each.policy);
  for (const Case& each : cases) {
    INFO(std::string(each.table));
    CHECK(TreatmentOf(*this, each.table) == each.treatment);
  }

  db.Run("INSERT INTO memberships VALUES (1, 1); INSERT INTO projects VALUES (10, 1, false)");
  Feed& issues = consumer.Subscribe(AsViewer("issues"));
  Feed& docs = consumer.Subscribe(Viewer("red"));
  db.Run("INSERT INTO issues VALUES (1, 10); UPDATE issues SET id = 2; DELETE FROM issues");
  consumer.Take(issues, 3);
  CHECK(OpsAndIds(issues) == Strings{"insert 1", "update 2", "delete 2"});
  CHECK(Contains(std::string(issues.batches.front().warning()), "no copy"));
  CHECK(Contains(std::string(issues.batches.front().warning()), "\"live\""));
  consumer.WaitFor(docs, BatchKind::kReady);
  CHECK(docs.batches.front().warning().empty());
}

}  // namespace
}  // namespace pgrt::test
