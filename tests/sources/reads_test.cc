// Which tables a live query depends on, and whether the log has their changes.

#include <map>
#include <utility>
#include <vector>

#include "sources/source_stage.h"

namespace pgrt::test {
namespace {

// The relations that Postgres locks for a SELECT, but that the description does not have.
Strings UndescribedLocks(SourceStage& stage, const std::string& source) {
  return stage.db.Column(R"(SELECT locked::regclass::text FROM unnest($1::oid[]) locked
                            WHERE NOT $2::jsonb @> to_jsonb(locked::bigint) ORDER BY 1)",
                         {stage.LockedBySelect(source), stage.Member(source, "relations")});
}

TEST_CASE_FIXTURE(SourceStage, "each table of the tracker reads what its SELECT locks") {
  const Strings of_projects = {"memberships", "project_members", "projects"};
  const Strings of_issues = {"issues", "memberships", "project_members", "projects"};
  const std::map<std::string, Strings> expected = {
      {"orgs", {"memberships"}},        {"users", {"memberships"}},
      {"memberships", {"memberships"}}, {"projects", of_projects},
      {"project_members", of_projects}, {"issues", of_projects},
      {"labels", {"memberships"}},      {"issue_labels", of_issues},
      {"comments", of_issues},          {"channels", {"memberships"}},
      {"messages", {"memberships"}}};
  for (const auto& entry : expected) {
    INFO(entry.first);
    CHECK(Reads(entry.first) == entry.second);
    CHECK(UndescribedLocks(*this, entry.first) == Strings{});
    CHECK(Member(entry.first, "timeless") == "true");
  }
  CHECK(Member("issues", "policy_columns") == R"(["project_id"])");
  CHECK(Member("issue_labels", "unique_keys") == R"([["issue_id","label_id"]])");
  CHECK(Member("messages", "foreign_keys") ==
        absl::StrCat(R"([{"table":)", db.Value("SELECT 'channels'::regclass::oid"),
                     R"(,"columns":["channel_id"],"references":["id"]}])"));
}

TEST_CASE_FIXTURE(SourceStage, "a policy's tables are found however it reaches them") {
  db.Run(R"sql(
    CREATE TABLE a AS SELECT 1 AS n;
    CREATE TABLE b AS SELECT 1 AS n;
    CREATE TABLE private."Odd ""one" AS SELECT 1 AS n;
    CREATE TABLE private.a AS SELECT 1 AS n;
    CREATE TABLE guarded AS SELECT 1 AS n;
    CREATE VIEW of_a AS TABLE a;
    CREATE VIEW of_view AS TABLE of_a;
    CREATE VIEW as_owner AS TABLE guarded;
    CREATE FUNCTION in_sql() RETURNS int LANGUAGE sql STABLE AS 'SELECT n FROM a';
    CREATE FUNCTION in_atomic() RETURNS int STABLE BEGIN ATOMIC SELECT n FROM a; END;
    CREATE FUNCTION in_plpgsql() RETURNS int LANGUAGE plpgsql AS $$
      DECLARE total int := (SELECT n FROM b); -- Not FROM guarded.
      BEGIN RETURN total + in_sql() + length('FROM guarded'); END $$;
    CREATE FUNCTION on_own_path() RETURNS int LANGUAGE sql SECURITY DEFINER
      SET search_path = private AS 'SELECT a.n FROM a, "Odd ""one"';
    CREATE FUNCTION as_definer() RETURNS int LANGUAGE sql SECURITY DEFINER AS 'TABLE guarded';
    CREATE FUNCTION as_caller() RETURNS int LANGUAGE sql AS 'TABLE guarded';
    CREATE FUNCTION by_default(p int = in_sql()) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN p; END';
    CREATE FUNCTION step(int, int) RETURNS int LANGUAGE sql AS 'SELECT n FROM b';
    CREATE OPERATOR +# (leftarg = int, rightarg = int, function = step);
    CREATE FUNCTION by_operator() RETURNS int LANGUAGE sql AS 'SELECT 1 +# 1';
    CREATE AGGREGATE total(int) (sfunc = step, stype = int);
    CREATE FUNCTION weight(a) RETURNS int LANGUAGE sql AS 'SELECT n FROM b';
    CREATE FUNCTION as_field() RETURNS int LANGUAGE sql AS 'SELECT a.weight FROM a';
    CREATE FUNCTION recursing(p int) RETURNS int LANGUAGE plpgsql AS
      'BEGIN RETURN CASE p WHEN 0 THEN (TABLE a) ELSE recursing(p - 1) END; END')sql");
  SetPolicy("guarded", "n IN (TABLE b)");
  const std::map<std::string, Strings> expected = {
      {"auth.uid()", {}},
      {"(TABLE a)", {"a"}},
      {"(TABLE of_view)", {"a"}},
      {"(TABLE guarded)", {"b", "guarded"}},
      {"(TABLE as_owner)", {"guarded"}},
      {"in_sql()", {"a"}},
      {"in_atomic()", {"a"}},
      {"in_plpgsql()", {"a", "b"}},
      {"on_own_path()", {R"(private."Odd ""one")", "private.a"}},
      {"as_definer()", {"guarded"}},
      {"as_caller()", {"b", "guarded"}},
      {"by_default()", {"a"}},
      {"1 +# 1", {"b"}},
      {"by_operator()", {"b"}},
      {"(SELECT total(1))", {"b"}},
      {"as_field()", {"a", "b"}},
      {"recursing(2)", {"a"}}};
  for (const auto& entry : expected) {
    INFO(entry.first);
    SetPolicy("labels", "id = " + entry.first);
    CHECK(Reads("labels") == entry.second);
    CHECK(UndescribedLocks(*this, "labels") == Strings{});
    CHECK(Member("labels", "unseen") == "false");
  }
}

TEST_CASE_FIXTURE(SourceStage, "policies that do not apply to the role's SELECT read nothing") {
  SetPolicy("labels", "true");
  db.Run(R"(CREATE POLICY other_role ON labels TO rt USING (id IN (SELECT id FROM orgs));
            CREATE POLICY other_command ON labels FOR UPDATE USING (id IN (SELECT id FROM orgs));
            ALTER TABLE issues DISABLE ROW LEVEL SECURITY)");
  CHECK(Reads("labels") == Strings{});
  CHECK(Reads("issues") == Strings{});
  CHECK(Member("issues", "row_security") == "false");
}

TEST_CASE_FIXTURE(SourceStage, "a view reads its tables, and what their policies read for it") {
  db.Run(R"(CREATE VIEW board AS
              SELECT i.id, p.name FROM issues i JOIN projects p ON p.id = project_id;
            CREATE VIEW mine AS SELECT private.my_orgs() AS id)");
  CHECK(Member("board", "table_id") == "null");
  CHECK(Reads("board", "through") == Strings{"issues view", "projects view"});
  CHECK(Hint("memberships", R"json({"user_id": "auth.uid()"})json").error == "");
  // A hint speaks of access, and says nothing of what a view makes of the rows.
  CHECK(Reads("mine", "through") == Strings{"memberships view"});
  CHECK(Concerns("mine") == Strings{});

  if (db.Number("SHOW server_version_num") >= 150000) {
    db.Run("ALTER VIEW board SET (security_invoker)");
  } else {
    db.Run("ALTER TABLE issues FORCE ROW LEVEL SECURITY");
  }
  CHECK(Reads("board", "through") ==
        Strings{"issues view", "memberships policy", "project_members policy", "projects view"});
  CHECK(Concerns("board") == Strings{"memberships.user_id"});
  CHECK(UndescribedLocks(*this, "board") == Strings{});
}

TEST_CASE_FIXTURE(SourceStage, "a partition is read as the table under which it is logged") {
  db.Run(R"(CREATE TABLE seats (n int, user_id int) PARTITION BY LIST (n);
            CREATE TABLE seats_1 (user_id int, n int);
            ALTER TABLE seats ATTACH PARTITION seats_1 FOR VALUES IN (1);
            CREATE TABLE seats_2 PARTITION OF seats FOR VALUES IN (2);
            INSERT INTO seats VALUES (1, 1), (1, 2), (2, 3))");
  SetPolicy("labels", "id IN (SELECT n FROM seats_1 WHERE user_id = auth.uid())");
  CHECK(Reads("labels", "obstacle") == Strings{"seats it is not subscribable; run SELECT "
                                               "postg_realtime.make_subscribable('public.seats')"});
  db.Run("SELECT postg_realtime.make_subscribable('seats')");
  for (const std::string table : {"seats_1", "seats"}) {
    SetPolicy("labels", "id IN (SELECT n FROM " + table + " WHERE user_id = auth.uid())");
    CHECK(Reads("labels", "table_id") == Strings{"seats " + Member("seats", "table_id")});
    CHECK(Concerns("labels") == Strings{"seats.user_id"});
    CHECK(JudgeConcerns("labels").missed == Strings{});
    CHECK(UndescribedLocks(*this, "labels") == Strings{});
  }
}

TEST_CASE_FIXTURE(SourceStage, "what dynamic SQL reads is learned from the locks that it took") {
  db.Run(R"(CREATE FUNCTION hidden() RETURNS int LANGUAGE plpgsql STABLE AS $$
            DECLARE n int;
            BEGIN EXECUTE 'SELECT min(id) FROM or' || 'gs' INTO n; RETURN n; END $$)");
  SetPolicy("labels", "org_id = hidden()");
  CHECK(Member("labels", "unseen") == "true");
  CHECK(Member("labels", "timeless") == "false");
  CHECK(UndescribedLocks(*this, "labels") == Strings{"memberships", "orgs"});
  CHECK(db.Column("SELECT jsonb_array_elements($1::jsonb->'reads')->>'name'",
                  {Describe("labels", LockedBySelect("labels"))}) ==
        Strings{"public.labels", "public.memberships", "public.orgs"});
}

TEST_CASE_FIXTURE(SourceStage, "an obstacle comes with the statement that removes it") {
  const std::vector<std::pair<std::string, std::string>> expected = {
      {"SELECT postg_realtime.remove_subscribable('memberships')", "not subscribable"},
      {"SELECT postg_realtime.make_subscribable('memberships', 'org_id > 0')", "row_filter"},
      {R"sql(SELECT postg_realtime.make_subscribable('memberships', columns => '{org_id,user_id}',
               check_rls => false, concerns => '{"user_id": "auth.uid()"}'))sql",
       "some of its columns"},
      {"ALTER TABLE memberships DISABLE TRIGGER USER", "disabled"}};
  const std::string kept =
      "SELECT concat(check_rls, concerns) FROM postg_realtime.tables "
      "WHERE relation = 'memberships'::regclass";
  for (const auto& entry : expected) {
    INFO(entry.first);
    db.Run(entry.first);
    const std::string settings = db.Value(kept);
    const std::string obstacle = Reads("labels", "obstacle").at(0);
    REQUIRE(Contains(obstacle, entry.second));
    db.Run(obstacle.substr(obstacle.find("SELECT")));
    CHECK(Reads("labels", "obstacle") == Strings{"memberships"});
    CHECK(db.Value(kept) == settings);
  }

  db.Run("CREATE MATERIALIZED VIEW frozen AS SELECT 1 AS n");
  SetPolicy("labels", "id IN (TABLE frozen) AND EXISTS (SELECT FROM pg_roles)");
  CHECK(Reads("labels", "obstacle").front() == "pg_catalog.pg_roles it is a system table");
  CHECK(Contains(Reads("labels", "obstacle").back(), "materialized view"));
}

TEST_CASE_FIXTURE(SourceStage, "a policy is timeless only if neither clock nor chance is in it") {
  db.Run(R"(
    CREATE FUNCTION by_clock() RETURNS bool LANGUAGE sql IMMUTABLE AS 'SELECT now() IS NULL';
    CREATE FUNCTION by_word() RETURNS bool LANGUAGE plpgsql AS
      'BEGIN RETURN current_date IS NULL; END';
    CREATE FUNCTION by_literal() RETURNS bool LANGUAGE sql AS $$SELECT 'today'::date IS NULL$$;
    CREATE VIEW dice AS SELECT random() < 0.5 AS heads)");
  for (const char* policy :
       {"due > current_date", "updated_at < now()", "random() < 0.5", "title::date > due",
        "by_clock()", "by_word()", "by_literal()", "(TABLE dice)", "pg_has_role('rt', 'USAGE')"}) {
    INFO(policy);
    SetPolicy("issues", policy);
    CHECK(Member("issues", "timeless") == "false");
    CHECK(Member("comments", "timeless") == "false");
  }
  SetPolicy("issues", "title = current_user OR status = 'done' AND due > '2020-01-01'");
  CHECK(Member("issues", "timeless") == "true");
  CHECK(Member("issues", "policy_columns") == R"(["title","status","due"])");
  SetPolicy("issues", "issues IS NOT NULL");
  CHECK(Member("issues", "policy_columns") == "null");
}

TEST_CASE_FIXTURE(SourceStage, "a source that cannot be used is refused with the reason") {
  db.Run(R"(CREATE TABLE plain (id int); CREATE VIEW secret AS SELECT 1 AS id;
            REVOKE SELECT ON secret FROM authenticated)");
  const std::map<std::string, std::string> expected = {
      {"absent", "does not exist"},
      {"plain", "make_subscribable('public.plain')"},
      {"pg_catalog.pg_roles", "system table"},
      {"postg_realtime.events", "system table"}};
  for (const auto& entry : expected) {
    const Answer answer =
        device.Try("SELECT postg_realtime.find_source($1, '{public}')", {entry.first});
    INFO(answer.error);
    CHECK(Contains(answer.error, entry.second));
  }
  CHECK(Contains(Member("secret", "denied"), "SELECT on the view"));

  const std::string oid = db.Value("SELECT 'secret'::regclass::oid");
  db.Run("DROP VIEW secret");
  const std::string describe = "SELECT postg_realtime.describe_source($1, 'authenticated', '{}')";
  CHECK(Contains(device.Value(describe, {oid}), "was dropped"));
  CHECK(db.Connect("authenticated").Try(describe, {oid}).sql_state == "42501");
}

}  // namespace
}  // namespace pgrt::test
