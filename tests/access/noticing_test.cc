// How a device notices that access has changed: versions of policies, and digests.

#include "access/policy_stage.h"

namespace pgrt::test {
namespace {

// The policy of `note` reaches two functions, a view, and a table with a policy of its own.
struct ChainStage : PolicyStage {
  ChainStage() {
    db.Run(R"(
      CREATE SCHEMA auth; GRANT USAGE ON SCHEMA auth TO viewer;
      CREATE TYPE auth.rank AS ENUM ('low', 'high');
      CREATE FUNCTION auth.lowest() RETURNS int LANGUAGE sql STABLE RETURN 0;
      CREATE TABLE member (org int);
      ALTER TABLE member ENABLE ROW LEVEL SECURITY;
      CREATE POLICY p ON member USING (org > auth.lowest());
      CREATE TABLE banned (org int);
      CREATE TABLE closed (org int);
      CREATE VIEW allowed AS SELECT org FROM banned WHERE org > 5;
      GRANT SELECT ON member, allowed, closed TO viewer;
      CREATE FUNCTION auth.orgs() RETURNS SETOF int LANGUAGE sql STABLE
        AS 'SELECT org FROM member UNION SELECT org FROM allowed';
      CREATE FUNCTION auth.has(int) RETURNS boolean LANGUAGE plpgsql STABLE
        AS 'BEGIN RETURN $1 IN (SELECT auth.orgs()); END')");
    CreateGuarded("note", "id int PRIMARY KEY, org int, word text",
                  "auth.has(org) AND org NOT IN (SELECT org FROM closed) "
                  "AND word::auth.rank = 'low'");
    // Or the device would do so at some moment, which changes the table's digest.
    db.Run("SELECT postg_realtime.sync_table('note'::regclass)");
    id = db.Value("SELECT id FROM postg_realtime.tables WHERE relation = 'note'::regclass");
  }

  struct Reading {
    std::string description;
    std::string of_table;
    std::string of_role;
  };
  Reading Read() {
    const Strings row = db.Run(R"(
      SELECT postg_realtime.describe_table($1, 'viewer'), postg_realtime.access_digest($1), digest
      FROM postg_realtime.role_digests($1, '{viewer}'))",
                               {id})[0];
    return {row[0], row[1], row[2]};
  }

  std::string id;
};

TEST_CASE_FIXTURE(ChainStage, "a change to anything that a policy reaches gives a gap") {
  Feed& feed = consumer.Subscribe(AsViewer("note"));
  for (const char* change : {
           R"(CREATE OR REPLACE FUNCTION auth.has(int) RETURNS boolean LANGUAGE plpgsql STABLE
              AS 'BEGIN RETURN $1 + 0 IN (SELECT auth.orgs()); END')",
           "CREATE OR REPLACE FUNCTION auth.lowest() RETURNS int LANGUAGE sql STABLE RETURN 1",
           "CREATE OR REPLACE VIEW allowed AS SELECT org FROM banned WHERE org > 6",
           "ALTER POLICY p ON member USING (org > 3)",
           "ALTER TABLE closed ENABLE ROW LEVEL SECURITY",
           "ALTER FUNCTION auth.orgs SECURITY DEFINER",
           "ALTER FUNCTION auth.orgs SET timezone = 'Asia/Tokyo'",
       }) {
    INFO(std::string(change));
    db.Run(change);
    CHECK(consumer.Take(feed, 1) == Strings{"gap schema"});
  }
}

TEST_CASE_FIXTURE(ChainStage, "what does not concern a policy changes no description") {
  const Reading before = Read();
  for (const char* change : {
           "VACUUM FULL ANALYZE member, banned, closed",
           "COMMENT ON FUNCTION auth.has IS 'who may'; COMMENT ON TABLE member IS 'who is'",
           "TRUNCATE member; CREATE INDEX ON member (org); ALTER TABLE member ADD note text",
           "CREATE FUNCTION auth.unused() RETURNS int LANGUAGE sql RETURN 1",
           "CREATE SCHEMA tenant; CREATE TABLE tenant.member (org int)",
           "CREATE OR  REPLACE FUNCTION auth.lowest() RETURNS int LANGUAGE sql STABLE RETURN 0",
       }) {
    INFO(std::string(change));
    db.Run(change);
    const Reading after = Read();
    CHECK(after.description == before.description);
    CHECK(after.of_role == before.of_role);
  }
  const std::string of_table = Read().of_table;
  db.Run("CREATE TEMP TABLE scratch (n serial); TRUNCATE member; ANALYZE member");
  CHECK(Read().of_table == of_table);
}

TEST_CASE_FIXTURE(ChainStage, "both digests notice every change of a description") {
  db.CreateRole("middle");
  db.superuser().Run(R"(CREATE POLICY wide ON note TO reader USING (id < 0);
                        CREATE POLICY wide ON member TO other USING (true);
                        GRANT middle TO viewer)");
  Reading before = Read();
  for (const char* change : {
           "GRANT reader TO middle",
           "REVOKE reader FROM middle",
           "ALTER POLICY wide ON member TO viewer",
           "ALTER TABLE member OWNER TO middle",
           "ALTER TABLE member FORCE ROW LEVEL SECURITY",
           "CREATE OR REPLACE FUNCTION auth.lowest() RETURNS int LANGUAGE sql STABLE RETURN 2",
           "CREATE OR REPLACE VIEW allowed AS SELECT id AS org FROM note",
           "CREATE FUNCTION auth.orgs(int) RETURNS int LANGUAGE sql RETURN 1",
           "ALTER TABLE closed RENAME org TO unit",
           "ALTER TABLE closed RENAME TO shut",
           "ALTER TYPE auth.rank RENAME VALUE 'low' TO 'lowly'",
           "ALTER TYPE auth.rank RENAME TO grade",
           R"(CREATE FUNCTION alike(auth.grade, auth.grade) RETURNS boolean RETURN true;
              CREATE OPERATOR = (LEFTARG = auth.grade, RIGHTARG = auth.grade, FUNCTION = alike))",
           "ALTER FUNCTION auth.has RENAME TO holds",
           "REVOKE EXECUTE ON FUNCTION auth.holds FROM PUBLIC",
           "GRANT EXECUTE ON FUNCTION auth.holds TO middle",
           "REVOKE SELECT ON shut FROM viewer",
           "GRANT SELECT (unit) ON shut TO PUBLIC",
           "REVOKE USAGE ON SCHEMA auth FROM viewer",
           "ALTER SCHEMA auth RENAME TO login",
           "ALTER ROLE viewer BYPASSRLS",
           "SELECT postg_realtime.revoke_role('viewer')",
           "GRANT other TO middle",
           "REVOKE SELECT ON note FROM viewer",
           "GRANT pg_read_all_data TO viewer",
       }) {
    INFO(std::string(change));
    db.superuser().Run(change);
    const Reading after = Read();
    CHECK(after.description != before.description);
    CHECK(after.of_table != before.of_table);
    CHECK(after.of_role != before.of_role);
    before = after;
  }
}

TEST_CASE_FIXTURE(ChainStage, "a change to one role leaves the digests of the others alone") {
  const auto digests = [&] {
    return db.Column(
        "SELECT digest FROM postg_realtime.role_digests($1, '{viewer,other,absent}') "
        "ORDER BY role DESC",
        {id});
  };
  const Strings before = digests();
  REQUIRE(before.size() == 3);
  db.CreateRole("newcomer", "IN ROLE reader");
  db.superuser().Run("GRANT newcomer TO " + db.owner());
  db.Run("SELECT postg_realtime.grant_subscriber('newcomer')");
  CHECK(digests() == before);

  db.superuser().Run("REVOKE other FROM " + db.owner());
  const Strings after = digests();
  CHECK(after[0] == before[0]);
  CHECK(after[1] != before[1]);
}

TEST_CASE_FIXTURE(ChainStage, "a table's digest is the same alone as among others") {
  db.CreateSubscribable("dropped", "rank auth.rank");
  db.CreateSubscribable("ranked", "rank auth.rank");
  db.Run("DROP TABLE dropped");
  db.Run("SELECT postg_realtime.sync_table(t) FROM postg_realtime.stale_tables() t");
  CHECK(db.Value(R"(
      SELECT concat_ws(' ', count(*), count(DISTINCT digest),
               bool_and(digest IS NOT DISTINCT FROM postg_realtime.access_digest(table_id)))
      FROM postg_realtime.access_digests(-1 || ARRAY(
        SELECT id FROM postg_realtime.tables WHERE table_name IN ('note', 'dropped', 'ranked'))))") ==
        "4 3 t");
}

TEST_CASE_FIXTURE(ChainStage, "digests do not wait for a lock on any table") {
  const Reading before = Read();
  Connection migration = db.Connect();
  migration.Run("BEGIN; LOCK note, member, banned, closed, allowed");
  Connection fresh = db.Connect();
  fresh.Run("SET lock_timeout = 1");
  CHECK(fresh.Value("SELECT digest FROM postg_realtime.access_digests(ARRAY[$1::int])", {id}) ==
        before.of_table);
  CHECK(fresh.Value("SELECT digest FROM postg_realtime.role_digests($1, '{viewer}')", {id}) ==
        before.of_role);
}

TEST_CASE_FIXTURE(OpenStage, "a login that may no longer SET ROLE loses its subscriptions" *
                                 doctest::test_suite("versions")) {
  if (db.cluster().major_version() < 16) return;
  Feed& feed = consumer.Subscribe(SubscriptionSpec{.table = "doc", .role = "other"});
  // As a role with CREATEROLE holds the roles that it made.
  db.superuser().Run("GRANT other TO " + db.owner() + " WITH ADMIN TRUE, SET FALSE, INHERIT FALSE");
  const absl::Status error = consumer.WaitForError(feed);
  CHECK(error == Error{Code::kPermissionDenied, {"SET ROLE"}});
  db.Run(AdvisedStatements(error));
  CHECK(consumer.Refusal(SubscriptionSpec{.table = "doc", .role = "other"}) == absl::OkStatus());
  db.Run("REVOKE other FROM " + db.owner());
}

}  // namespace
}  // namespace pgrt::test
