// How a device notices that what a live query depends on has been defined anew.

#include "sources/source_stage.h"

namespace pgrt::test {
namespace {

// The statement by which a device asks whether a description still holds.
std::string FingerprintQuery(SourceStage& stage, const std::string& source) {
  return stage.db.Value(R"(
    SELECT format('SELECT postg_realtime.live_fingerprint(%L, %L, ''{authenticated}'')',
                  translate(d->>'relations', '[]', '{}'), translate(d->>'functions', '[]', '{}'))
    FROM CAST($1 AS jsonb) d)",
                        {stage.Describe(source)});
}

// Those of the statements, run in turn, that outdate the source's description.
Strings Outdating(SourceStage& stage, const std::string& source, const Strings& statements) {
  Strings outdating;
  for (const std::string& statement : statements) {
    const std::string query = FingerprintQuery(stage, source);
    const std::string before = stage.device.Value(query);
    stage.db.superuser().Run(statement);
    if (stage.device.Value(query) != before) outdating.push_back(statement);
  }
  return outdating;
}

void CheckEachOutdates(SourceStage& stage, const std::string& source, const Strings& statements) {
  for (const std::string& statement : statements) {
    CHECK(Outdating(stage, source, {statement}) == Strings{statement});
  }
}

TEST_CASE_FIXTURE(SourceStage, "the fingerprint changes with tables, types and capture") {
  CHECK(device.Value(FingerprintQuery(*this, "issues")) ==
        JsonUnquote(Member("issues", "fingerprint")));
  db.Run("CREATE DOMAIN score AS int; CREATE TYPE spot AS (x score)");
  CheckEachOutdates(
      *this, "issues",
      {"ALTER TABLE issues ADD points int DEFAULT 3",
       "ALTER TABLE issues ALTER points TYPE bigint",
       "ALTER TABLE issues RENAME points TO size",
       "ALTER TABLE issues DROP size",
       "ALTER TABLE issues ALTER title TYPE text COLLATE \"C\"",
       "ALTER TABLE issues ADD spots spot[]",
       "ALTER TYPE spot RENAME ATTRIBUTE x TO y",
       "ALTER DOMAIN score RENAME TO mark",
       "ALTER TYPE issue_status RENAME VALUE 'doing' TO 'begun'",
       "ALTER TYPE issue_status ADD VALUE 'new' BEFORE 'todo'",
       R"(CREATE FUNCTION shown(issue_status) RETURNS json RETURN '1'::json;
                        CREATE CAST (issue_status AS json) WITH FUNCTION shown)",
       "CREATE OR REPLACE FUNCTION shown(issue_status) RETURNS json RETURN '2'::json",
       "CREATE UNIQUE INDEX titles ON issues (title)",
       "DROP INDEX titles",
       "ALTER TABLE issues ADD FOREIGN KEY (org_id) REFERENCES orgs",
       "ALTER TABLE orgs RENAME id TO number",
       "ALTER TABLE projects ADD note text",
       "CREATE TABLE more_members () INHERITS (project_members)",
       "DROP TABLE more_members",
       "ALTER TABLE memberships DISABLE TRIGGER USER",
       "SELECT postg_realtime.make_subscribable('memberships', 'org_id > 0')",
       R"(SELECT postg_realtime.make_subscribable('projects', concerns => '{"id": "1"}'))",
       "SELECT postg_realtime.remove_subscribable('project_members')",
       "ALTER TABLE projects RENAME TO plans",
       "DROP TABLE issues CASCADE"});
}

TEST_CASE_FIXTURE(SourceStage, "the fingerprint changes with policies, functions and rights") {
  db.CreateRole("staff");
  CheckEachOutdates(
      *this, "comments",
      {"ALTER POLICY p ON issues USING (private.can_see_project(project_id + 0))",
       "CREATE POLICY q ON comments TO staff USING (true)",
       "GRANT staff TO authenticated",
       "ALTER ROLE authenticated NOINHERIT",
       "REVOKE staff FROM authenticated",
       "ALTER POLICY q ON comments TO PUBLIC",
       "DROP POLICY q ON comments",
       "ALTER TABLE projects DISABLE ROW LEVEL SECURITY",
       "ALTER TABLE project_members FORCE ROW LEVEL SECURITY",
       "ALTER TABLE project_members OWNER TO staff",
       "CREATE OR REPLACE FUNCTION auth.jwt() RETURNS jsonb LANGUAGE sql AS 'SELECT NULL::jsonb'",
       "ALTER FUNCTION auth.uid SET request.jwt.claims = '{}'",
       "ALTER FUNCTION private.can_see_project OWNER TO staff",
       "ALTER ROLE staff BYPASSRLS",
       "ALTER FUNCTION private.can_see_project SECURITY INVOKER",
       "REVOKE EXECUTE ON FUNCTION auth.uid FROM PUBLIC",
       "REVOKE USAGE ON SCHEMA auth FROM authenticated",
       "ALTER SCHEMA auth RENAME TO login",
       "REVOKE SELECT ON issues FROM authenticated",
       "GRANT SELECT (id) ON issues TO authenticated",
       "ALTER ROLE authenticated BYPASSRLS",
       "REVOKE authenticated FROM rt"});
  db.superuser().Run("GRANT authenticated TO rt");
  CheckEachOutdates(*this, "comments", {"SELECT postg_realtime.revoke_role('authenticated')"});
}

TEST_CASE_FIXTURE(SourceStage, "the fingerprint changes with views, partitions and namesakes") {
  db.Run(R"(
    CREATE SCHEMA early;
    CREATE TABLE parts (n int) PARTITION BY LIST (n);
    CREATE TABLE loose (n int);
    SELECT postg_realtime.make_subscribable('parts');
    CREATE FUNCTION twice(bigint) RETURNS bigint LANGUAGE sql AS 'SELECT $1 * 2';
    CREATE FUNCTION counted() RETURNS bigint LANGUAGE sql SET search_path = early, "$user", public
      AS 'SELECT twice(count(*)::int) + 1 FROM labels';
    CREATE VIEW inner_view AS SELECT n, counted() FROM parts;
    CREATE VIEW outer_view AS TABLE inner_view)");
  CheckEachOutdates(
      *this, "outer_view",
      {"CREATE OR REPLACE VIEW inner_view AS SELECT n, counted() FROM parts WHERE n > 0",
       "ALTER VIEW inner_view SET (security_barrier)", "ALTER VIEW inner_view OWNER TO rt",
       "ALTER VIEW outer_view RENAME n TO m",
       "ALTER TABLE parts ATTACH PARTITION loose FOR VALUES IN (1)",
       "ALTER TABLE parts DETACH PARTITION loose",
       "CREATE SCHEMA authenticated CREATE TABLE labels ()", "CREATE TABLE early.labels ()",
       "CREATE FUNCTION twice(int) RETURNS bigint LANGUAGE sql AS 'SELECT 0'",
       "CREATE OPERATOR early.+ (leftarg = bigint, rightarg = int, function = int84mi)",
       "DROP VIEW outer_view"});
}

TEST_CASE_FIXTURE(SourceStage, "the fingerprint stays through all that means nothing to a source") {
  db.CreateRole("staff");
  CHECK(Outdating(*this, "issues",
                  {"UPDATE issues SET title = 'x'; DELETE FROM memberships",
                   "TRUNCATE project_members", "VACUUM (ANALYZE, FREEZE) issues, memberships",
                   "VACUUM FULL issues", "REINDEX TABLE issues", "CREATE INDEX ON issues (due)",
                   "COMMENT ON TABLE issues IS 'Things to do'",
                   "SELECT postg_realtime.make_subscribable('issues')",
                   "SELECT postg_realtime.maintain_events_table()",
                   "ALTER TABLE channels ADD topic text; ALTER POLICY p ON channels USING (true)",
                   "ALTER FUNCTION private.my_orgs COST 5", "CREATE VIEW board AS TABLE issues",
                   "CREATE TEMPORARY TABLE issues ()",
                   "CREATE SCHEMA tenant CREATE TABLE issues () CREATE TABLE projects ()",
                   "CREATE FUNCTION tenant.uid() RETURNS int RETURN 1",
                   "GRANT staff TO rt; SELECT postg_realtime.grant_subscriber('staff')"}) ==
        Strings{});
}

TEST_CASE_FIXTURE(SourceStage, "the fingerprint waits for no lock on the tables") {
  const std::string query = FingerprintQuery(*this, "issues");
  const std::string before = device.Value(query);
  db.Run("BEGIN; LOCK issues, projects, memberships; ALTER TABLE issues ADD points int");
  device.Run("SET lock_timeout = 1");
  CHECK(device.Value(query) == before);
  db.Run("COMMIT");
  CHECK(device.Value(query) != before);
}

TEST_CASE_FIXTURE(SourceStage, "the fingerprint reads no more rows in a larger catalog") {
  const std::string query = FingerprintQuery(*this, "comments");
  const auto rows_read = [&] {
    const std::string so_far = R"(
      SELECT sum(pg_stat_get_xact_tuples_returned(catalog::oid))
      FROM generate_series(1, 16383) catalog)";
    Connection fresh = db.Connect("rt");
    // The first run of each makes its plans.
    fresh.Run("BEGIN;" + query + ";" + so_far);
    const int64_t before = fresh.Number(so_far);
    fresh.Run(query);
    return fresh.Number(so_far) - before;
  };
  const int64_t alone = rows_read();
  db.Run(R"(DO $$ BEGIN
    FOR n IN 1..150 LOOP
      EXECUTE format('CREATE SCHEMA %1$s CREATE TABLE issues (id int) CREATE TABLE projects (id int);
                      CREATE TYPE %1$s.issue_status AS ENUM (''todo'');
                      CREATE POLICY p ON %1$s.issues USING (auth.uid() = id);
                      CREATE FUNCTION %1$s.can_see_project(int) RETURNS bool RETURN true', 'tenant_' || n);
    END LOOP; END $$)");
  CHECK(alone > 50);
  CHECK(rows_read() < alone + 100);
  db.superuser().Run("ANALYZE");
  CHECK(rows_read() < alone + 100);
}

}  // namespace
}  // namespace pgrt::test
