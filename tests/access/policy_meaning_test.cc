// A device runs a policy's text, where SELECT runs its stored tree. The two must mean the same.

#include <vector>

#include "access/policy_stage.h"

namespace pgrt::test {
namespace {

constexpr const char* kTagColumns = "id int PRIMARY KEY, tag citext, other citext, n int";
constexpr const char* kTagRows =
    " VALUES (1, 'SECRET', 'secret', 1), (2, 'open', 'x', 1), (3, NULL, NULL, 2),"
    " (4, 'secret', NULL, 0), (5, 'Zed', 'a', 3)";

// Each has another result if it compares citext as text.
constexpr const char* kRepeatablePolicies[] = {
    "tag IS DISTINCT FROM 'secret'",
    "tag IS NOT DISTINCT FROM other AND n > 0",
    "NULLIF(tag, 'secret') IS NOT NULL",
    "NULLIF(NULLIF(tag, 'a, (b'''), other) IS DISTINCT FROM NULLIF(other, 'x')",
    "tag NOT IN ('secret', 'zed')",
    "tag IN (other, 'OPEN')",
    "CASE tag WHEN 'secret' THEN false WHEN 'ZED' THEN CASE WHEN n > 5 THEN true END ELSE true END",
    "(tag, n) <> ('secret', 1)",
    "(tag, other) > ('secret', 'z')",
    "tag BETWEEN 'p' AND 'zz'",
    "GREATEST(tag, 'p') = 'P'",
    "tag IN (SELECT tag FROM word)",
    "(tag, other) IN (SELECT tag, tag FROM word)",
    "EXISTS (SELECT FROM word w WHERE w.tag IS NOT DISTINCT FROM other OR w.n = id + 10)"};

// The text of these has no room for citext's operator beside the others.
constexpr const char* kUnrepeatablePolicies[] = {
    "EXISTS (SELECT FROM word JOIN (SELECT other AS tag) o USING (tag))",
    "EXISTS (SELECT FROM word NATURAL JOIN (SELECT other AS tag, 1 AS n) o)", "(n, tag) > (1, 'p')",
    "(n, tag) IN (SELECT n, tag FROM word)",
    "tag IS DISTINCT FROM 'secret' AND n IS DISTINCT FROM 2"};

struct CitextStage : PolicyStage {
  // Only this fixture's own connection has `schema` added to its search_path.
  void InstallCitext(const std::string& schema) {
    db.Run(absl::StrCat("CREATE SCHEMA IF NOT EXISTS ", schema, "; SET search_path = public, ",
                        schema, "; CREATE EXTENSION citext SCHEMA ", schema));
    db.superuser().Run("GRANT USAGE ON SCHEMA " + schema + " TO viewer");
    db.Run(R"(CREATE TABLE word (tag citext, n int);
              INSERT INTO word VALUES ('Secret', 1);
              GRANT SELECT ON word TO viewer)");
  }

  void CheckEachEqualsSelect(const Strings& policies) {
    Strings tables;
    std::vector<const Feed*> feeds;
    for (const std::string& policy : policies) {
      INFO(policy);
      tables.push_back(absl::StrCat("t", tables.size()));
      CreateGuarded(tables.back(), kTagColumns, policy);
      feeds.push_back(&consumer.Subscribe(AsViewer(tables.back())));
    }
    for (const std::string& table : tables) db.Run("INSERT INTO " + table + kTagRows);
    consumer.Settle();
    for (size_t i = 0; i < tables.size(); ++i) {
      INFO(policies[i]);
      CheckEqualsSelect(*feeds[i], tables[i]);
    }
  }
};

TEST_CASE_FIXTURE(CitextStage, "a policy keeps the operators of a type off the search path") {
  InstallCitext("ext");
  CheckEachEqualsSelect({std::begin(kRepeatablePolicies), std::end(kRepeatablePolicies)});
}

TEST_CASE_FIXTURE(CitextStage, "a policy on a type on the search path is never refused") {
  InstallCitext("public");
  Strings policies(std::begin(kRepeatablePolicies), std::end(kRepeatablePolicies));
  policies.insert(policies.end(), std::begin(kUnrepeatablePolicies),
                  std::end(kUnrepeatablePolicies));
  CheckEachEqualsSelect(policies);
}

TEST_CASE_FIXTURE(CitextStage, "devices of release 1.0 are told the policy that they always were") {
  InstallCitext("ext");
  db.Run(R"(CREATE DOMAIN code AS text;
            CREATE FUNCTION is_there(citext) RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER
              AS 'BEGIN RETURN EXISTS (SELECT FROM note WHERE tag = $1); END')");
  CreateGuarded("note", "id int PRIMARY KEY, tag citext, code code", "true");
  // The policy, and its text and columns. Each is judged by others today.
  const Strings cases[] = {
      {"tag IS DISTINCT FROM 'a'", "(((tag IS DISTINCT FROM 'a'::ext.citext))) AND true",
       R"(["tag"])"},
      {"is_there(tag)", "((public.is_there(tag))) AND true", R"(["tag"])"},
      {"pg_typeof(code) IS NULL", "(((pg_typeof(code) IS NULL))) AND true", R"(["code"])"}};
  for (const Strings& each : cases) {
    db.Run("ALTER POLICY p ON note USING (" + each[0] + ")");
    CHECK(Described("note", "sql") == each[1]);
    CHECK(Described("note", "columns") == each[2]);
  }
}

TEST_CASE_FIXTURE(CitextStage,
                  "a policy that no text can repeat is refused, with a remedy that works") {
  InstallCitext("ext");
  CreateGuarded("note", kTagColumns, "true");
  Strings policies(std::begin(kUnrepeatablePolicies), std::end(kUnrepeatablePolicies));
  policies.emplace_back("(tag, n) > ('p', 1)");
  for (const std::string& policy : policies) {
    INFO(policy);
    db.Run("ALTER POLICY p ON note USING (" + policy + ")");
    CHECK(consumer.Refusal(AsViewer("note")) ==
          Error{Code::kPermissionDenied, {"policy p of public.note", "a OPERATOR("}});
  }
  db.Run("ALTER POLICY p ON note USING (tag OPERATOR(ext.=) 'secret' AND n IS DISTINCT FROM 0)");
  const Feed& feed = consumer.Subscribe(AsViewer("note"));
  db.Run(std::string("INSERT INTO note") + kTagRows);
  consumer.Settle();
  CheckEqualsSelect(feed, "note");
}

TEST_CASE_FIXTURE(PolicyStage, "a better fit on the search path does not replace a built-in") {
  db.Run("CREATE TYPE mood AS ENUM ('sad', 'glad')");
  const Strings policies = {
      "mood = 'glad' AND position('a' IN mood::text) > 0",
      "mood IS DISTINCT FROM 'sad' AND id * 2 > 0",
      "mood IN (SELECT 'glad'::mood)",
      "mood = ANY ('{glad}')",
      "CASE mood WHEN 'glad' THEN true END",
      "to_json(mood)::text = '\"glad\"'",
      "EXISTS (SELECT FROM unnest(ARRAY[mood]) WHERE unnest::text = 'glad' HAVING count(*) = 1)"};
  for (size_t i = 0; i < policies.size(); ++i) {
    CreateGuarded(absl::StrCat("t", i), "id int PRIMARY KEY, mood mood", policies[i]);
  }
  db.Run(R"(CREATE FUNCTION alike(mood, mood) RETURNS boolean LANGUAGE sql RETURN true;
            CREATE OPERATOR = (LEFTARG = mood, RIGHTARG = mood, FUNCTION = alike);
            CREATE FUNCTION to_json(mood) RETURNS json LANGUAGE sql RETURN '"glad"'::json;
            CREATE FUNCTION unnest(mood[]) RETURNS SETOF mood LANGUAGE sql AS $$SELECT 'glad'::mood$$)");
  for (size_t i = 0; i < policies.size(); ++i) {
    INFO(policies[i]);
    const std::string table = absl::StrCat("t", i);
    const Feed& feed = consumer.Subscribe(AsViewer(table));
    db.Run("INSERT INTO " + table + " VALUES (1, 'sad'), (2, 'glad')");
    consumer.WaitForChanges(feed, 1);
    consumer.Settle();
    CHECK(RowsSeenBy(AsViewer(table), "SELECT id FROM " + table) == Strings{R"({"id":2})"});
    CHECK(OpsAndIds(feed) == Strings{"insert 2"});
  }
}

TEST_CASE_FIXTURE(PolicyStage, "a schema that is searched before pg_catalog changes no policy") {
  CreateGuarded("note", "id int PRIMARY KEY, word text", "lower(word) = 'open'");
  CreateGuarded("dated", "id int PRIMARY KEY, word text", "word::date > '2020-01-01'");
  db.Run(R"(CREATE FUNCTION public.lower(text) RETURNS text LANGUAGE sql RETURN 'open';
            CREATE DOMAIN public.date AS text)");
  db.Run("ALTER DATABASE " + db.name() + " SET search_path = public, pg_catalog");
  const std::unique_ptr<Device> later = Must(Device::Open(Options("later")));
  Consumer its(*later);
  const Feed& feed = its.Subscribe(AsViewer("note"));
  db.Run("INSERT INTO note VALUES (1, 'OPEN'), (2, 'shut')");
  CHECK(its.Compare(feed, {R"({"id":1,"word":"OPEN"})"}) == Strings{});
  CHECK(its.Refusal(AsViewer("dated")) == Error{Code::kPermissionDenied, {"pg_catalog first"}});
}

TEST_CASE_FIXTURE(PolicyStage, "an overload never stands in for a policy's function") {
  db.Run(R"(CREATE DOMAIN code AS text;
            CREATE FUNCTION is_open(code) RETURNS boolean LANGUAGE sql RETURN $1 = 'open';
            CREATE FUNCTION is_open(text) RETURNS boolean LANGUAGE sql RETURN true;
            CREATE FUNCTION is_odd(anyelement) RETURNS boolean LANGUAGE sql AS 'SELECT $1 % 2 = 1')");
  CreateGuarded("note", "id int PRIMARY KEY, code code", "is_open(code) AND is_odd(id)");
  const Feed& feed = consumer.Subscribe(AsViewer("note"));
  db.Run("INSERT INTO note VALUES (1, 'open'), (2, 'open'), (3, 'shut')");
  consumer.Settle();
  CheckEqualsSelect(feed, "note");

  db.Run("CREATE FUNCTION is_odd(int) RETURNS boolean LANGUAGE sql RETURN true");
  CHECK(consumer.WaitForError(feed) ==
        Error{Code::kPermissionDenied, {"public.is_odd(integer)", "create it again"}});
  db.Run("DROP POLICY p ON note; CREATE POLICY p ON note USING (is_open(code) AND is_odd(id))");
  CHECK(consumer.Refusal(AsViewer("note")) == absl::OkStatus());
}

TEST_CASE_FIXTURE(PolicyStage, "a cast that is made or dropped later does not alter a policy") {
  db.Run("CREATE TYPE mood AS ENUM ('sad', 'glad')");
  const std::string policy = "mood::text = 'glad'";
  CreateGuarded("note", "id int PRIMARY KEY, mood mood", policy);
  db.Run("CREATE FUNCTION cheer(mood) RETURNS text LANGUAGE sql RETURN 'glad'");
  for (const char* change :
       {"CREATE CAST (mood AS text) WITH FUNCTION cheer", "DROP CAST (mood AS text)"}) {
    const Feed& feed = consumer.Subscribe(AsViewer("note"));
    db.Run(change);
    CHECK(consumer.WaitForError(feed) == Error{Code::kPermissionDenied, {"a cast to text"}});
    db.Run("DROP POLICY p ON note; CREATE POLICY p ON note USING (" + policy + ")");
  }
}

TEST_CASE_FIXTURE(PolicyStage, "a policy on a system column is refused on subscribing") {
  CreateGuarded("note", "id int", "tableoid <> 0");
  CHECK(consumer.Refusal(AsViewer("note")) == Error{Code::kPermissionDenied, {"system column"}});
}

TEST_CASE_FIXTURE(PolicyStage,
                  "a role that lacks a right that the policy needs is told the GRANT") {
  db.Run(R"(CREATE SCHEMA "Priv"; SET search_path = public, "Priv";
            CREATE FUNCTION "Priv".my_org() RETURNS int LANGUAGE sql STABLE RETURN 1;
            CREATE TABLE "Priv".member AS SELECT 1 AS org;
            CREATE TYPE "Priv".state AS ENUM ('1', '2');
            CREATE COLLATION "Priv".plain FROM "C";
            CREATE OPERATOR "Priv".=== (LEFTARG = int, RIGHTARG = int, FUNCTION = int4eq);
            CREATE FUNCTION guarded() RETURNS int LANGUAGE sql STABLE RETURN 1;
            CREATE TABLE roster AS SELECT 1 AS org, 2 AS size;
            GRANT SELECT ON member TO viewer; GRANT SELECT (size) ON roster TO viewer)");
  struct Case {
    const char* type;
    const char* policy;
    std::string privilege;
  };
  const std::string usage = R"(USAGE ON SCHEMA "Priv")";
  const Case cases[] = {
      {"int", "org = my_org()", usage},
      {"int", "org IN (SELECT org FROM member)", usage},
      {"int", "org::text::state = '1'", usage},
      {"int", "org === 1", usage},
      {"text", "org COLLATE plain < '2'", usage},
      {"state", "org::text = '1'", usage},
      {"text COLLATE plain", "org < '2'", usage},
      {"int", "org = guarded()", "EXECUTE ON FUNCTION public.guarded()"},
      {"int", "org IN (SELECT org FROM roster)", "SELECT (org) ON public.roster"}};
  db.Run("REVOKE EXECUTE ON FUNCTION guarded FROM PUBLIC");
  int number = 0;
  for (const Case& each : cases) {
    INFO(std::string(each.policy));
    const std::string table = absl::StrCat("t", ++number);
    CreateGuarded(table, absl::StrCat("id int PRIMARY KEY, org ", each.type), each.policy);
    const absl::Status refusal = consumer.Refusal(AsViewer(table));
    CHECK(refusal == Error{Code::kPermissionDenied});
    REQUIRE(AdvisedStatements(refusal) == "GRANT " + each.privilege + " TO viewer");

    db.Run(AdvisedStatements(refusal));
    const Feed& feed = consumer.Subscribe(AsViewer(table));
    db.Run("INSERT INTO " + table + " VALUES (1, '1'), (2, '2')");
    consumer.Settle();
    CheckEqualsSelect(feed, table);

    db.Run("REVOKE " + each.privilege + " FROM viewer");
    CHECK(AdvisedStatements(consumer.WaitForError(feed)) == AdvisedStatements(refusal));
  }
}

TEST_CASE_FIXTURE(PolicyStage, "a role needs no rights on what only a policy's functions name") {
  db.Run(R"(CREATE SCHEMA hidden;
            CREATE TYPE hidden.state AS ENUM ('a');
            CREATE TABLE hidden.member AS SELECT 1 AS org;
            CREATE FUNCTION my_org() RETURNS int LANGUAGE sql STABLE SECURITY DEFINER
              AS 'SELECT org FROM hidden.member')");
  CreateGuarded("note", "id int PRIMARY KEY, org int, state hidden.state", "org = my_org()");
  const Feed& feed = consumer.Subscribe(AsViewer("note"));
  db.Run("INSERT INTO note VALUES (1, 1, 'a'), (2, 2, 'a')");
  consumer.Settle();
  CheckEqualsSelect(feed, "note");
}

TEST_CASE_FIXTURE(OpenStageOnBothRoutes,
                  "a policy that takes an empty setting for none ignores others' settings") {
  db.Run(
      "ALTER POLICY own_team ON doc USING "
      "(id = coalesce(NULLIF(current_setting('app.doc', true), '')::int, 0))");
  Feed& with =
      consumer.Subscribe({.table = "doc", .role = "viewer", .settings = {{"app.doc", "1"}}});
  db.Run("INSERT INTO doc VALUES (1)");
  consumer.WaitForChanges(with, 1);
  Feed& without = consumer.Subscribe({.table = "doc", .role = "viewer"});
  db.Run("INSERT INTO doc VALUES (0); DELETE FROM doc");
  consumer.Take(with, 2);
  consumer.Take(without, 2);
  CHECK(OpsAndIds(with) == Strings{"insert 1", "delete 1"});
  CHECK(OpsAndIds(without) == Strings{"insert 0", "delete 0"});
}

TEST_CASE_FIXTURE(CitextStage,
                  "the plain-SQL reader runs a policy right under its own search path") {
  InstallCitext("ext");
  CreateGuarded("note", kTagColumns, "tag IS DISTINCT FROM 'secret'");
  db.Run("ALTER DATABASE " + db.name() + " SET search_path = public, ext");
  Connection reader = Connect(db.owner());
  reader.Run(R"(SET search_path = public;
                SELECT postg_realtime.mark_device_active('d1');
                INSERT INTO postg_realtime.subscriptions (worker_device_id, topic, role)
                VALUES ('d1', 'public.note.*', 'viewer'))");
  db.Run(std::string("INSERT INTO note") + kTagRows);
  CHECK(reader.Column(
            "SELECT row_data->>'id' FROM postg_realtime.get_events_for_subscriptions('d1')") ==
        Strings{"2", "3", "5"});
}

}  // namespace
}  // namespace pgrt::test
