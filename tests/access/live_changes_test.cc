// Changes of access under subscriptions that are already running.

#include "access/access_stage.h"

namespace pgrt::test {
namespace {

// Makes a change that must give a gap, then writes a red and a blue row, of which those of
// `expected` teams must be delivered.
void CheckTeamsAfter(AccessStage& stage, Feed& feed, const std::string& change,
                     const Strings& expected) {
  INFO(change);
  stage.db.superuser().Run(change);
  CHECK(stage.consumer.Take(feed, 1) == Strings{"gap schema"});
  feed.changes.clear();
  stage.db.superuser().Run(
      "INSERT INTO doc SELECT n + (SELECT count(*) FROM doc), team "
      "FROM (VALUES (1, 'red'), (2, 'blue')) v (n, team)");
  stage.consumer.Take(feed, expected.size());
  Strings teams;
  for (const Change& row : feed.changes) teams.push_back(JsonUnquote(JsonMembers(row.row)["team"]));
  CHECK(teams == expected);
}

TEST_CASE_FIXTURE(OpenStage, "changed policies give a gap and apply from then on") {
  Feed& feed = consumer.Subscribe(Viewer("red"));
  const auto after = [&](const char* change, const Strings& teams) {
    CheckTeamsAfter(*this, feed, change, teams);
  };
  after("ALTER POLICY own_team ON doc USING (team = 'blue')", {"blue"});
  after("ALTER TABLE doc DISABLE ROW LEVEL SECURITY", {"red", "blue"});
  after("ALTER TABLE doc ENABLE ROW LEVEL SECURITY", {"blue"});
  after("CREATE POLICY more ON doc TO viewer USING (true)", {"red", "blue"});
  after("ALTER POLICY more ON doc TO other", {"blue"});
  after("DROP POLICY own_team ON doc", {});
}

TEST_CASE_FIXTURE(OpenStage,
                  "changes to a role or to the table's owner apply to live subscriptions") {
  db.Run("CREATE POLICY wide ON doc TO reader USING (true)");
  Feed& feed = consumer.Subscribe(Viewer("red"));
  const auto after = [&](const char* change, const Strings& teams) {
    CheckTeamsAfter(*this, feed, change, teams);
  };
  after("GRANT reader TO viewer", {"red", "blue"});
  after("REVOKE reader FROM viewer", {"red"});
  after("ALTER ROLE viewer BYPASSRLS", {"red", "blue"});
  after("ALTER ROLE viewer NOBYPASSRLS", {"red"});
  after("ALTER TABLE doc OWNER TO viewer", {"red", "blue"});
  after("ALTER TABLE doc FORCE ROW LEVEL SECURITY", {"red"});
}

TEST_CASE_FIXTURE(OpenStageOnBothRoutes,
                  "a revoked column is left out, and ends subscriptions that name it") {
  Feed& all = consumer.Subscribe(Viewer("red"));
  SubscriptionSpec spec = Viewer("red");
  spec.condition = R"({"title": "a"})";
  Feed& titled = consumer.Subscribe(spec);
  db.Run("REVOKE SELECT (title) ON doc FROM viewer");
  CHECK(consumer.WaitForError(titled) == Error{absl::StatusCode::kPermissionDenied, {"title"}});
  CHECK(consumer.Take(all, 1) == Strings{"gap schema"});
  db.Run("INSERT INTO doc VALUES (1, 'red', 'a')");
  CHECK(consumer.Take(all, 1) == Strings{R"(insert {"id":1,"team":"red"})"});
}

TEST_CASE_FIXTURE(OpenStage, "losing the table, its schema or the role ends a subscription") {
  db.Run("CREATE SCHEMA shop; GRANT USAGE ON SCHEMA shop TO viewer");
  db.CreateSubscribable("shop.item", "id int");
  db.CreateSubscribable("item", "id int");
  db.Run("GRANT SELECT ON shop.item, item TO viewer, other");
  const auto ends = [&](const SubscriptionSpec& spec, const std::string& change) {
    INFO(change);
    Feed& feed = consumer.Subscribe(spec);
    db.superuser().Run(change);
    CHECK(consumer.WaitForError(feed) == Error{absl::StatusCode::kPermissionDenied});
  };
  Feed& bystander = consumer.Subscribe(SubscriptionSpec{.table = "item"});
  ends({.table = "item", .role = "viewer"}, "REVOKE SELECT ON item FROM viewer");
  ends({.table = "shop.item", .role = "viewer"}, "REVOKE USAGE ON SCHEMA shop FROM viewer");
  ends({.table = "item", .role = "other"}, "SELECT postg_realtime.revoke_role('other')");
  db.Run("SELECT postg_realtime.grant_subscriber('other')");
  ends({.table = "item", .role = "other"}, "REVOKE other FROM " + db.owner());

  Feed& dropped = consumer.Subscribe(Viewer("red"));
  db.superuser().Run("DROP OWNED BY viewer; DROP ROLE viewer");
  CHECK(!consumer.WaitForError(dropped).ok());
  db.Run("INSERT INTO item VALUES (1)");
  CHECK(consumer.Take(bystander, 1) == Strings{R"(insert {"id":1})"});
}

TEST_CASE_FIXTURE(OpenStage, "a paused or detached subscription is judged by the grants of now") {
  Feed& paused = consumer.Subscribe(Viewer("red"));
  Must(paused.subscription.Pause());
  SubscriptionSpec detached = Viewer("red");
  detached.name = "kept";
  Must(device->CreatePermanent(detached));
  Feed& witness = consumer.Subscribe(Viewer("red"));
  db.Run("REVOKE SELECT ON doc FROM viewer");
  CHECK(!consumer.WaitForError(witness).ok());

  db.Run("INSERT INTO doc VALUES (1, 'red')");
  paused.subscription.Resume().IgnoreError();
  CHECK(consumer.WaitForError(paused) == Error{absl::StatusCode::kPermissionDenied});
  CHECK(paused.changes.empty());
  CHECK(consumer.Refusal(detached) == Error{absl::StatusCode::kPermissionDenied});
}

TEST_CASE_FIXTURE(OpenStage,
                  "a new subscription is judged afresh, though others share its identity") {
  consumer.Subscribe(Viewer("red"));
  db.Run("ALTER POLICY own_team ON doc USING (false)");
  Feed& feed = consumer.Subscribe(Viewer("red"));
  db.Run("INSERT INTO doc VALUES (1, 'red')");
  CHECK(consumer.Take(feed) == Strings{});

  db.Run("DROP POLICY anything ON postg_realtime.subscriptions");
  CHECK(consumer.Refusal(Viewer("red")) == Error{absl::StatusCode::kPermissionDenied});
}

}  // namespace
}  // namespace pgrt::test
