// Whom a change concerns, as derived from policies. Too many is a cost, and too few a wrong result.

#include <map>

#include "absl/strings/substitute.h"
#include "sources/source_stage.h"

namespace pgrt::test {
namespace {

// Users have seats in organizations, and no policy hides the seats.
struct SeatStage : SourceStage {
  SeatStage() {
    db.CreateSubscribable("seats", R"(org int, who int, wide bigint, login varchar(20), token uuid,
                                      status issue_status, amount numeric)");
    db.Run(R"(
      INSERT INTO orgs VALUES (3), (4);
      INSERT INTO seats SELECT org, who, -who, 'ü"' || who, md5(who::text)::uuid, status::issue_status, who
      FROM (VALUES (1, 1, 'todo'), (2, 1, 'done'), (2, 2, 'todo'), (3, 2, 'done'), (4, 3, 'todo'))
        seat(org, who, status))");
  }
};

TEST_CASE_FIXTURE(SeatStage, "a column that must equal something of the identity is a concern") {
  const std::string in = "id IN (SELECT org FROM seats WHERE $0)";
  const std::map<std::string, Strings> expected = {
      {absl::Substitute(in, "who = auth.uid()"), {"seats.who"}},
      {absl::Substitute(in, "(SELECT auth.uid()) = who"), {"seats.who"}},
      {absl::Substitute(in, "status = 'todo' AND who = auth.uid() % 3 + 1"), {"seats.who"}},
      {absl::Substitute(in, "status = 'done'"), {"seats.status"}},
      {absl::Substitute(in, "wide = auth.uid() * -1"), {"seats.wide"}},
      {absl::Substitute(in, R"(login = 'ü"' || (auth.jwt()->>'sub'))"), {"seats.login"}},
      {absl::Substitute(in, "token = md5(auth.uid()::text)::uuid"), {"seats.token"}},
      {absl::Substitute(in, R"(who = coalesce(nullif(
         current_setting('request.jwt.claims', true), '')::json->>'sub', '0')::int)"),
       {"seats.who"}},
      {absl::Substitute(in, "who = length(current_user) - 12"), {"seats.who"}},
      {"NOT EXISTS (SELECT FROM seats WHERE org = id AND who = auth.uid())", {"seats.who"}},
      {"id IN (SELECT org FROM users u JOIN seats ON who = auth.uid() AND u.id = who)",
       {"seats.who"}},
      {absl::Substitute(in, "who = auth.uid()") + " OR " + absl::Substitute(in, "wide = -3"),
       {"seats.who", "seats.wide"}}};
  db.Run("ALTER TABLE users DISABLE ROW LEVEL SECURITY");
  for (const auto& entry : expected) {
    INFO(entry.first);
    SetPolicy("orgs", entry.first);
    CHECK(Concerns("orgs") == entry.second);
    const Verdict verdict = JudgeConcerns("orgs");
    CHECK(verdict.changes > 0);
    CHECK(verdict.missed == Strings{});
  }
}

TEST_CASE_FIXTURE(SeatStage, "no concern is derived where another's row may matter") {
  db.Run(R"sql(
    CREATE FUNCTION any_seat(p int) RETURNS bool LANGUAGE sql AS
      'SELECT EXISTS (SELECT FROM seats WHERE org = p)';
    CREATE FUNCTION boss() RETURNS int LANGUAGE sql AS 'SELECT max(who) FROM seats';
    CREATE FUNCTION become_other() RETURNS bool LANGUAGE sql AS $$
      SELECT set_config('request.jwt.claims', '{"sub": 3}', true) > '' $$;
    CREATE FUNCTION near(int, int) RETURNS bool LANGUAGE sql AS 'SELECT abs($1 - $2) < 2';
    CREATE OPERATOR private.= (leftarg = int, rightarg = int, function = near);
    CREATE VIEW all_seats AS TABLE seats)sql");
  const std::string mine = "id IN (SELECT org FROM seats WHERE who = auth.uid())";
  for (const std::string& policy : Strings{
           "id IN (SELECT org FROM seats)",
           "id IN (SELECT org FROM seats WHERE who = auth.uid() OR status = 'done')",
           "id IN (SELECT org FROM seats WHERE NOT who = auth.uid())",
           "id IN (SELECT org FROM seats WHERE who <> auth.uid())",
           "id IN (SELECT org FROM seats WHERE (who = auth.uid()) IS NOT NULL)",
           "id IN (SELECT org FROM seats WHERE who OPERATOR(private.=) auth.uid())",
           "id IN (SELECT org FROM seats WHERE who = org)",
           "id IN (SELECT org FROM seats WHERE who = id)",
           "id IN (SELECT org FROM seats WHERE who = boss())",
           "id IN (SELECT org FROM seats WHERE who = (random() * 3)::int)",
           "id IN (SELECT org FROM seats WHERE amount = auth.uid())",
           "id IN (SELECT org FROM seats LEFT JOIN (SELECT) one ON who = auth.uid())",
           "id IN (SELECT org FROM (SELECT * FROM seats LIMIT 2) s WHERE who = auth.uid())",
           "id IN (SELECT b.org FROM seats a JOIN seats b USING (status) WHERE a.who = auth.uid())",
           "id IN (SELECT max(org) FROM seats GROUP BY who HAVING min(who) = auth.uid())",
           "id IN (SELECT org FROM seats WHERE who = auth.uid() UNION SELECT org + 1 FROM seats)",
           "id IN (WITH s AS (TABLE seats) SELECT org FROM s)",
           "EXISTS (SELECT FROM seats WHERE id = auth.uid())",
           mine + " OR any_seat(id)",
           mine + " OR id IN (SELECT org FROM all_seats)",
           "become_other() AND " + mine}) {
    INFO(policy);
    SetPolicy("orgs", policy);
    CHECK(Reads("orgs") == Strings{"seats"});
    CHECK(Concerns("orgs") == Strings{});
  }

  SetPolicy("orgs", mine);
  db.Run("CREATE POLICY second ON orgs AS RESTRICTIVE USING (id <= (SELECT count(*) FROM seats))");
  CHECK(Concerns("orgs") == Strings{});
}

TEST_CASE_FIXTURE(SeatStage, "a concern that the role could not run is not derived") {
  SetPolicy("orgs", "id IN (SELECT org FROM seats WHERE who = auth.uid())");
  REQUIRE(Concerns("orgs") == Strings{"seats.who"});
  db.Run("REVOKE USAGE ON SCHEMA auth FROM authenticated");
  CHECK(Concerns("orgs") == Strings{});
}

TEST_CASE_FIXTURE(SourceStage, "in the tracker, derived concerns miss nobody") {
  db.Run("INSERT INTO channels VALUES (2, 2); INSERT INTO messages (org_id) VALUES (1), (2)");
  // The policy on memberships reads that table again, in a function.
  CHECK(Concerns("messages") == Strings{});
  SetPolicy("memberships", "user_id = auth.uid()");
  for (const char* source : {"channels", "messages"}) {
    INFO(source);
    CHECK(Concerns(source) == Strings{"memberships.user_id"});
    const Verdict verdict = JudgeConcerns(source);
    CHECK(verdict.changes == 3);
    CHECK(verdict.missed == Strings{});
  }
  for (const char* source : {"orgs", "users", "projects", "issues", "comments"}) {
    INFO(source);
    CHECK(Concerns(source) == Strings{});
  }
}

}  // namespace
}  // namespace pgrt::test
