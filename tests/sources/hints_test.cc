// The `concerns` of `make_subscribable`.

#include <map>

#include "sources/source_stage.h"

namespace pgrt::test {
namespace {

constexpr const char* kOwnRows = R"json({"user_id": "auth.uid()"})json";

Strings Problems(const Database& db) { return Must(ReadStatus(db.device_options())).problems; }

TEST_CASE_FIXTURE(SourceStage, "true hints for the tracker miss nobody") {
  CHECK(Hint("memberships", kOwnRows).error == "");
  CHECK(Hint("project_members", kOwnRows).error == "");
  CHECK(Hint("projects", R"json({"org_id": "private.my_orgs()"})json").error == "");
  CHECK(Concerns("issues") ==
        Strings{"memberships.user_id", "project_members.user_id", "projects.org_id"});
  CHECK(Reads("issues", "concerns_read_tables") ==
        Strings{"memberships false", "project_members false", "projects true"});
  // Users see those with whom they share an organization, which that hint denies.
  CHECK(JudgeConcerns("users").missed.size() == 2);

  CHECK(Hint("memberships", R"json({"user_id": "auth.uid()", "org_id": "private.my_orgs()"})json")
            .error == "");
  for (const char* source : {"users", "orgs", "issues", "comments", "channels"}) {
    INFO(source);
    const Verdict verdict = JudgeConcerns(source);
    CHECK(verdict.changes > 0);
    CHECK(verdict.missed == Strings{});
  }
}

TEST_CASE_FIXTURE(SourceStage, "a hint is an expression or a SELECT, read by the caller's path") {
  db.Run("SET search_path = auth, public");
  for (const char* expression :
       {"uid()", "SELECT uid()", "(SELECT uid() - 1) + 1", "jwt()->>'sub'",
        "VALUES (uid()), (NULL)", "unnest(ARRAY[uid(), 9]) -- Nine too."}) {
    INFO(expression);
    REQUIRE(Hint("memberships", absl::StrCat(R"({"user_id": ")", expression, "\"}")).error == "");
    const Verdict verdict = JudgeConcerns("orgs");
    CHECK(verdict.changes == 3);
    CHECK(verdict.missed == Strings{});
  }
}

TEST_CASE_FIXTURE(SourceStage, "a bad hint is refused with its cause, and changes nothing") {
  REQUIRE(Hint("issues", R"json({"assignee_id": "auth.uid()"})json").error == "");
  const std::string settings = "SELECT t FROM postg_realtime.tables t WHERE table_name = 'issues'";
  const std::string before = db.Value(settings);
  const std::map<std::string, std::string> expected = {
      {"[]", "JSON object"},
      {R"("id")", "JSON object"},
      {R"({"id": 1})", "as a string"},
      {R"({"id": ["1"]})", "as a string"},
      {R"({"id": null})", "as a string"},
      {R"({"nobody": "1"})", "no column 'nobody'"},
      {R"({"ctid": "1"})", "no column 'ctid'"},
      {R"({"rank": "1"})", "spelled differently"},
      {R"({"id": ""})", "syntax error"},
      {R"({"id": "1 +"})", "syntax error"},
      {R"({"id": "org_id"})", "\"org_id\" does not exist"},
      {R"({"id": "$1"})", "parameter $1"},
      {R"json({"id": "absent()"})json", "absent() does not exist"},
      {R"json({"id": "absent.uid()"})json", "\"absent\" does not exist"},
      {R"({"id": "SELECT 1, 2"})", "more than one column"},
      {R"({"id": "1, 2"})", "record"},
      {R"({"id": "ARRAY[1]"})", "cannot cast"},
      {R"({"id": "'one'::int"})", "invalid input syntax"},
      {R"({"due": "current_date"})", "clock"},
      {R"json({"id": "(random() * 9)::int"})json", "chance"},
      {R"json({"id": "1)) END; DROP TABLE comments; SELECT CASE WHEN true THEN ((1"})json",
       "more than one statement"},
      {R"json({"id": "WITH d AS (DELETE FROM comments RETURNING id) TABLE d"})json", "WITH"}};
  for (const auto& entry : expected) {
    const Answer answer =
        db.Try("SELECT postg_realtime.make_subscribable('issues', 'id > 1', concerns => $1)",
               {entry.first});
    INFO(entry.first, ": ", answer.error);
    CHECK(Contains(answer.error.substr(0, answer.error.find("CONTEXT")), entry.second));
  }
  CHECK(db.Value(settings) == before);
  CHECK(db.Number("SELECT count(*) FROM comments") == 2);
}

TEST_CASE_FIXTURE(SourceStage, "a hint comes and goes with the other settings, and gives no gap") {
  const auto owner = db.OpenDevice();
  Consumer consumer(*owner);
  Feed& feed = consumer.Subscribe({.table = "memberships"});
  CaptureOptions options;
  Must(options.Set("concerns", kOwnRows));
  Must(owner->MakeSubscribable("memberships", options));
  CHECK(Concerns("orgs") == Strings{"memberships.user_id"});

  // What the status shows can be given again.
  for (const auto& table : Must(ReadStatus(db.device_options())).tables) {
    CHECK(table.capture.concerns.size() == (table.table == "public.memberships" ? 1 : 0));
    Must(owner->MakeSubscribable(table.table, table.capture));
  }
  CHECK(Concerns("orgs") == Strings{"memberships.user_id"});
  CHECK(owner->MakeSubscribable("memberships", {.concerns = {{"user_id", "1 +"}}}) ==
        Error{Code::kInvalidArgument, {"concerns", "user_id"}});
  for (const char* bad : {"user_id", "[]", R"({"user_id": 1})"}) {
    CHECK(options.Set("concerns", bad) == Error{Code::kInvalidArgument, {"JSON object"}});
  }

  db.Run("SELECT postg_realtime.make_subscribable('memberships', NULL, NULL, false, true)");
  CHECK(Concerns("orgs") == Strings{});
  db.Run("INSERT INTO memberships VALUES (2, 1)");
  consumer.WaitForChanges(feed, 1);
  CHECK(feed.Kinds() == Strings{"ready", "events"});
}

TEST_CASE_FIXTURE(SourceStage, "a hint follows its column, and is put back with a lost row") {
  REQUIRE(Hint("memberships", R"({"role": "current_user"})").error == "");
  db.Run("ALTER TABLE memberships RENAME role TO rank");
  CHECK(Concerns("orgs") == Strings{});
  Must(Maintain(db.device_options()));
  CHECK(Concerns("orgs") == Strings{"memberships.rank"});

  db.Run("DELETE FROM postg_realtime.tables");
  Must(Install(db.device_options()));
  CHECK(Concerns("orgs") == Strings{"memberships.rank"});

  Must(Maintain(db.device_options()));
  db.Run("ALTER TABLE memberships DROP rank, ADD rank text");
  CHECK(Concerns("orgs") == Strings{});
  Must(Maintain(db.device_options()));
  CHECK(Concerns("orgs") == Strings{});
}

TEST_CASE_FIXTURE(SourceStage, "a hint that no longer fits is not used, and the status says so") {
  db.Run("CREATE FUNCTION me() RETURNS int LANGUAGE sql STABLE AS 'SELECT auth.uid()'");
  REQUIRE(Hint("memberships", R"json({"user_id": "me()"})json").error == "");
  CHECK(Problems(db) == Strings{});
  db.Run("ALTER FUNCTION me RENAME TO myself");
  CHECK(Concerns("orgs") == Strings{});
  REQUIRE(Problems(db).size() == 1);
  CHECK(Contains(Problems(db).front(), "public.me() was dropped or renamed"));

  db.Run("ALTER FUNCTION myself RENAME TO me");
  CHECK(Concerns("orgs") == Strings{"memberships.user_id"});
  db.Run("REVOKE EXECUTE ON FUNCTION me FROM PUBLIC");
  CHECK(Concerns("orgs") == Strings{});
}

TEST_CASE_FIXTURE(SourceStage, "a hint that waits for its own table is not used") {
  // Nobody would learn of their first organization.
  REQUIRE(Hint("memberships", R"json({"org_id": "private.my_orgs()"})json").error == "");
  CHECK(Concerns("orgs") == Strings{});
}

}  // namespace
}  // namespace pgrt::test
