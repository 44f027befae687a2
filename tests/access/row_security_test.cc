#include <algorithm>
#include <map>
#include <vector>

#include "access/access_stage.h"
#include "matching/column_types.h"

namespace pgrt::test {
namespace {

TEST_CASE_FIXTURE(OpenStage, "deletes obey policies, column privileges and conditions") {
  db.Run("INSERT INTO doc VALUES (1, 'red', 'a', 5), (2, 'blue', 'b', 6)");
  Feed& red = consumer.Subscribe(Viewer("red"));
  Feed& owner =
      consumer.Subscribe(SubscriptionSpec{.table = "doc", .condition = R"({"team": "blue"})"});
  db.Run("DELETE FROM doc");
  CHECK(consumer.Take(red, 1) == Strings{R"(delete {"id":1,"team":"red","title":"a"})"});
  CHECK(consumer.Take(owner, 1) ==
        Strings{R"(delete {"id":2,"team":"blue","title":"b","cost":6})"});
}

TEST_CASE_FIXTURE(OpenStage, "a row enters and leaves with nothing of its hidden image shown") {
  db.Run("INSERT INTO doc VALUES (71, 'blue', 'hidden before')");
  Feed& feed = consumer.Subscribe(Viewer("red"));
  db.Run(R"(UPDATE doc SET id = 1, team = 'red', title = 'shown';
            UPDATE doc SET id = 72, team = 'blue', title = 'hidden after';
            UPDATE doc SET title = 'hidden still')");
  CHECK(consumer.Take(feed, 2) == Strings{R"(enter {"id":1,"team":"red","title":"shown"})",
                                          R"(leave {"id":1,"team":"red","title":"shown"})"});
  for (const char* text : {"hidden", "blue", R"("id":7)"}) CHECK(!EverShowed(feed, text));
  for (const Batch& batch : feed.batches) {
    for (const Item item : batch) {
      CHECK(item.key() + item.old() + item.patch() == R"({"id":1})");
      CHECK(item.value("title").value_or("") == R"("shown")");
      CHECK(!item.old_value("title").has_value());
    }
  }
}

TEST_CASE_FIXTURE(OpenStageOnBothRoutes,
                  "initial rows and replays show only what the role can select") {
  Feed& earlier = consumer.Subscribe(Viewer("blue"));
  consumer.WaitFor(earlier, BatchKind::kReady);
  SubscriptionSpec permanent = Viewer("red");
  permanent.name = "kept";
  Must(device->CreatePermanent(permanent));
  db.Run("INSERT INTO doc VALUES (1, 'red', 'a', 5), (2, 'blue', 'b', 6)");

  SubscriptionSpec loading = Viewer("red");
  loading.initial = true;
  SubscriptionSpec resuming = Viewer("red");
  resuming.after = earlier.batches.front().position();
  for (const SubscriptionSpec& spec : {loading, resuming, permanent}) {
    INFO(spec.ToJson());
    CHECK(consumer.Compare(consumer.Subscribe(spec), {R"({"id":1,"team":"red","title":"a"})"}) ==
          Strings{});
  }
}

TEST_CASE_FIXTURE(OpenStageOnBothRoutes,
                  "one identity's settings never reach another's check, or the pool") {
  std::vector<Feed*> blind;
  for (int i = 0; i < 4; ++i) {
    SubscriptionSpec spec = Viewer("red");
    spec.settings["app.user"] = absl::StrCat(i);
    consumer.Subscribe(spec);
    spec.settings.erase("app.team");
    blind.push_back(&consumer.Subscribe(spec));
  }
  Feed& quoted = consumer.Subscribe(Viewer(R"(it's "\ $1)"));
  db.Run(R"(INSERT INTO doc VALUES (1, 'red'), (2, $$it's "\ $1$$))");
  consumer.Take(quoted, 1);
  CHECK(OpsAndIds(quoted) == Strings{"insert 2"});
  for (const Feed* feed : blind) CHECK(feed->Kinds() == Strings{"ready"});

  Connection next_client = Connect(db.owner());
  for (int i = 0; i < 8; ++i) {
    CHECK(next_client.Value("SELECT concat(current_user, current_setting('app.team', true))") ==
          db.owner());
  }
}

TEST_CASE_FIXTURE(OpenStageOnBothRoutes,
                  "a policy that raises harms only its own subscribers, and shows no row") {
  db.CreateSubscribable("bin", "id int PRIMARY KEY, org int, code text");
  db.Run(R"(GRANT SELECT (id, org) ON bin TO viewer, other;
            ALTER TABLE bin ENABLE ROW LEVEL SECURITY;
            CREATE POLICY by_org ON bin TO viewer USING (org = current_setting('app.org')::int);
            CREATE POLICY by_code ON bin TO other USING (code::int > 0))");
  const auto in_org = [](const char* org) {
    return SubscriptionSpec{.table = "bin", .role = "viewer", .settings = {{"app.org", org}}};
  };
  Feed& bad = consumer.SubscribeAsync(in_org("five"));
  Feed& good = consumer.Subscribe(in_org("5"));
  Feed& by_code = consumer.Subscribe(SubscriptionSpec{.table = "bin", .role = "other"});
  db.Run("INSERT INTO bin VALUES (1, 5, 'classified')");
  CHECK(consumer.Take(good, 1) == Strings{R"(insert {"id":1,"org":5})"});
  Feed& loading = consumer.SubscribeAsync({.table = "bin", .initial = true, .role = "other"});
  for (const Feed* feed : {&bad, &by_code, &loading}) {
    CHECK(consumer.WaitForError(*feed) == Error{absl::StatusCode::kPermissionDenied});
    CHECK(feed->changes.empty());
    CHECK(!EverShowed(*feed, "classified"));
  }

  // Postgres applies policies to initial rows even so.
  Must(device->MakeSubscribable("bin", {.check_rls = false}));
  Feed& unchecked = consumer.SubscribeAsync({.table = "bin", .initial = true, .role = "other"});
  CHECK(!consumer.WaitForError(unchecked).ok());
  CHECK(!EverShowed(unchecked, "classified"));
}

TEST_CASE_FIXTURE(OpenStageOnBothRoutes,
                  "a policy that hangs ends its own subscribers and no others") {
  db.Run(R"(CREATE POLICY stall ON doc AS RESTRICTIVE TO other USING (pg_sleep(600) IS NOT NULL))");
  DeviceOptions options = Options("impatient");
  options.condition_timeout_ms = 1000;
  const std::unique_ptr<Device> impatient = Must(Device::Open(options));
  Consumer its(*impatient);
  Feed& stalled = its.Subscribe(
      SubscriptionSpec{.table = "doc", .role = "other", .settings = {{"app.team", "red"}}});
  Feed& fine = its.Subscribe(Viewer("red"));
  db.Run("INSERT INTO doc VALUES (1, 'red')");
  CHECK(its.WaitForError(stalled) == Error{absl::StatusCode::kDeadlineExceeded});
  its.Take(fine, 1);
  CHECK(OpsAndIds(fine) == Strings{"insert 1"});
}

TEST_CASE_FIXTURE(OpenStage,
                  "policies may use other tables, functions, the whole row and collations") {
  db.Run(ColumnTypesSql() + R"(
    CREATE TABLE member (who text, team text);
    INSERT INTO member VALUES ('viewer', 'red'), ('other', 'blue');
    ALTER TABLE member ENABLE ROW LEVEL SECURITY;
    CREATE POLICY own ON member USING (who = current_user);
    GRANT SELECT ON member TO viewer;
    CREATE FUNCTION my_teams() RETURNS SETOF text LANGUAGE plpgsql STABLE AS
      'BEGIN RETURN QUERY SELECT team FROM member; END';
    CREATE FUNCTION is_red(anyelement) RETURNS boolean LANGUAGE sql AS
      $$SELECT to_json($1)->>'team' = 'red'$$)");
  // Tables are named as the library's own SQL might name something.
  const std::map<std::string, std::string> policies = {
      {"e", "EXISTS (SELECT FROM member m WHERE m.team = e.team)"},
      {"s", "team IN (SELECT my_teams())"},
      {"r", "is_red(r)"},
      {"t", "email = 'RED'"},
      {"image", "nick = 'RED'"},
      {R"("A ""b")", "team <> '%s $1 \\'' blue' AND team LIKE 'r%'"}};
  std::map<std::string, const Feed*> feeds;
  for (const auto& [table, policy] : policies) {
    db.CreateSubscribable(table,
                          "id int PRIMARY KEY, team text, email citext, "
                          "nick text COLLATE ignore_case");
    db.Run(absl::StrCat("ALTER TABLE ", table, " ENABLE ROW LEVEL SECURITY; GRANT SELECT ON ",
                        table, " TO viewer; CREATE POLICY p ON ", table, " USING (", policy, ")"));
    feeds[table] = &consumer.Subscribe(SubscriptionSpec{.table = table, .role = "viewer"});
    db.Run("INSERT INTO " + table +
           " VALUES (1, 'red', 'red', 'red'), (2, 'blue', 'blue', 'blue')");
  }
  for (const auto& entry : feeds) {
    INFO(entry.first);
    CHECK(consumer.Compare(*entry.second, RowsSeenBy({.role = "viewer"}, "TABLE " + entry.first)) ==
          Strings{});
  }
}

TEST_CASE_FIXTURE(OpenStage, "an image that lacks a policy's column is not taken to hold NULL") {
  Feed& earlier = consumer.Subscribe(SubscriptionSpec{.table = "doc"});
  consumer.WaitFor(earlier, BatchKind::kReady);
  db.Run(R"(INSERT INTO doc VALUES (1, 'red');
            ALTER TABLE doc ADD secret boolean DEFAULT true;
            CREATE POLICY open ON doc AS RESTRICTIVE USING (secret IS NOT TRUE);
            INSERT INTO doc (id, team, secret) VALUES (2, 'red', false))");
  SubscriptionSpec spec = Viewer("red");
  spec.after = earlier.batches.front().position();
  Feed& replay = consumer.Subscribe(spec);
  consumer.WaitForChanges(replay, 1);
  CHECK(OpsAndIds(replay) == Strings{"insert 2"});

  Must(device->MakeSubscribable("doc", {.columns = {"id", "team"}}));
  Feed& narrowed = consumer.SubscribeAsync(Viewer("red"));
  consumer.PollUntil("an answer", [&] { return !narrowed.batches.empty(); });
  db.Run("INSERT INTO doc VALUES (3, 'red')");
  consumer.Settle();
  CHECK(OpsAndIds(narrowed) == Strings{});
}

TEST_CASE_FIXTURE(OpenStage,
                  "a policy sees generated and jsonb columns" * doctest::test_suite("versions")) {
  // Without STORED a column is virtual, which is new in version 18.
  const std::string lazily = db.cluster().major_version() >= 18 ? "" : "STORED";
  db.Run("ALTER TABLE doc ADD lock jsonb, ADD dear boolean GENERATED ALWAYS AS (cost > 5) " +
         lazily +
         "; CREATE POLICY cheap ON doc AS RESTRICTIVE USING (dear IS NOT TRUE AND lock IS NULL)");
  Feed& feed = consumer.Subscribe(Viewer("red"));
  db.Run(R"(INSERT INTO doc (id, team, cost, lock)
            VALUES (1, 'red', 9, NULL), (2, 'red', 1, '{}'), (3, 'red', 1, NULL))");
  consumer.Take(feed, 1);
  CHECK(OpsAndIds(feed) == Strings{"insert 3"});
}

TEST_CASE_FIXTURE(OpenStage, "one tenant's unparsable row ends nobody's subscription") {
  db.Run("ALTER TABLE doc ADD extra json");
  Feed& feed = consumer.Subscribe(Viewer("red"));
  db.Run(R"(INSERT INTO doc (id, team, extra) VALUES (1, 'blue', '"\u0000"'), (2, 'red', '1'))");
  CHECK(consumer.Take(feed, 1) == Strings{R"(insert {"id":2,"team":"red","title":null})"});
}

TEST_CASE_FIXTURE(OpenStage, "a partitioned table's own policies apply to rows of its partitions") {
  db.Run(R"(CREATE TABLE trip (id int, team text) PARTITION BY LIST (team);
            CREATE TABLE trip_all PARTITION OF trip DEFAULT;
            ALTER TABLE trip ENABLE ROW LEVEL SECURITY;
            CREATE POLICY red ON trip USING (team = 'red');
            GRANT SELECT ON trip TO viewer;
            SELECT postg_realtime.make_subscribable('trip'))");
  Feed& feed = consumer.Subscribe(SubscriptionSpec{.table = "trip", .role = "viewer"});
  db.Run("INSERT INTO trip_all VALUES (1, 'red'), (2, 'blue')");
  CHECK(consumer.Take(feed, 1) == Strings{R"(insert {"id":1,"team":"red"})"});
}

TEST_CASE_FIXTURE(OpenStage,
                  "subscribers with one identity share a check, and open tables need none") {
  db.CreateSubscribable("open", "id int PRIMARY KEY");
  db.Run("GRANT SELECT ON open TO viewer");
  Feed& open = consumer.Subscribe(SubscriptionSpec{.table = "open", .role = "viewer"});
  db.Run("INSERT INTO open VALUES (1)");
  CHECK(consumer.Take(open, 1).size() == 1);
  CHECK(device->statistics().policy_queries == 0);

  std::vector<Feed*> feeds;
  for (int i = 0; i < 30; ++i) {
    SubscriptionSpec spec = Viewer(i % 2 == 0 ? "red" : "blue");
    spec.condition = absl::StrCat(R"({"id": {"_gt": -)", i + 1, "}}");
    feeds.push_back(&consumer.Subscribe(spec));
  }
  SubscriptionSpec unmatched = Viewer("green");
  unmatched.condition = R"({"id": -1})";
  consumer.Subscribe(unmatched);
  consumer.Settle();
  db.Run(
      "INSERT INTO doc SELECT n, (ARRAY['red', 'blue'])[n % 2 + 1] FROM generate_series(1, 20) n");
  for (const Feed* feed : feeds) consumer.WaitForChanges(*feed, 10);
  consumer.Settle();
  for (const Feed* feed : feeds) CHECK(feed->changes.size() == 10);
  CHECK(device->statistics().policy_queries >= 1);
  CHECK(device->statistics().policy_queries <= 2);
}

TEST_CASE_FIXTURE(OpenStage, "check_rls = false skips row checks but keeps column privileges") {
  Must(device->MakeSubscribable("doc", {.check_rls = false}));
  Feed& feed = consumer.Subscribe(Viewer("red"));
  db.Run("INSERT INTO doc VALUES (1, 'blue', 'b', 6)");
  CHECK(consumer.Take(feed, 1) == Strings{R"(insert {"id":1,"team":"blue","title":"b"})"});
  CHECK(device->statistics().policy_queries == 0);

  Must(device->MakeSubscribable("doc"));
  consumer.WaitFor(feed, BatchKind::kGap);
  db.Run("INSERT INTO doc VALUES (2, 'blue'), (3, 'red')");
  consumer.WaitForChanges(feed, 2);
  CHECK(OpsAndIds(feed) == Strings{"insert 1", "insert 3"});
}

TEST_CASE_FIXTURE(OpenStageOnBothRoutes,
                  "the plain-SQL reader applies each subscription's role and settings") {
  // Postgres cannot read an hstore back from its image, which must not matter to the policy.
  db.superuser().Run("CREATE EXTENSION hstore; ALTER TABLE doc ADD tags hstore DEFAULT 'a=>1'");
  Must(device->MakeSubscribable("doc"));
  Connection reader = Connect(db.owner());
  reader.Run("SELECT postg_realtime.mark_device_active('d1')");
  const auto subscribe = [&](const std::string& role, const std::string& team) {
    return reader.Value(
        "INSERT INTO postg_realtime.subscriptions (worker_device_id, topic, role, settings) "
        "VALUES ('d1', 'public.doc.*', $1, json_build_object('app.team', $2::text)) RETURNING id",
        {role, team});
  };
  const std::string red = subscribe("viewer", "red");
  const std::string blue = subscribe("other", "blue");
  db.Run(R"(INSERT INTO doc VALUES (1, 'red', 'ruby', 55555), (2, 'green', 'jade', 0);
            UPDATE doc SET team = 'blue', title = 'sky', cost = 66666 WHERE id = 1;
            DELETE FROM doc)");

  reader.Run("BEGIN");
  std::map<std::string, std::string> seen;
  for (const Strings& row :
       reader.Run("SELECT unnest(subscription_ids), concat(row_data, row_before, diff) "
                  "FROM postg_realtime.get_events_for_subscriptions('d1', 100)")) {
    seen[row[0]] += row[1];
  }
  CHECK(reader.Value("SELECT concat(current_user, current_setting('app.team', true))") ==
        db.owner());
  reader.Run("COMMIT");
  INFO("red saw ", seen[red], ", blue saw ", seen[blue]);
  CHECK(Contains(seen[red], "ruby"));
  CHECK(Contains(seen[blue], "66666"));
  for (const char* text : {"cost", "sky", "jade"}) CHECK(!Contains(seen[red], text));
  for (const char* text : {"55555", "ruby", "jade"}) CHECK(!Contains(seen[blue], text));
}

TEST_CASE_FIXTURE(OpenStage, "the plain-SQL reader gives a gap for an image that it cannot judge") {
  db.Run(R"(SELECT postg_realtime.mark_device_active('d1');
            INSERT INTO postg_realtime.subscriptions (worker_device_id, topic, role, settings)
            VALUES ('d1', 'public.doc.*', 'viewer', '{"app.team": "red"}'))");
  db.Run("INSERT INTO doc VALUES (1, 'red', 'ruby', 55555)");
  SUBCASE("a hidden column had a name that is now readable") {
    db.Run("ALTER TABLE doc RENAME title TO heading; ALTER TABLE doc RENAME cost TO price");
    db.Run("ALTER TABLE doc RENAME heading TO cost");
  }
  SUBCASE("a policy reads a column that the image lacks") {
    db.Run(R"(ALTER TABLE doc ADD secret bool;
              CREATE POLICY open ON doc AS RESTRICTIVE USING (secret IS NOT TRUE))");
  }
  Must(device->MakeSubscribable("doc"));
  const Strings rows = db.Column(
      "SELECT concat(topic, row_data) FROM postg_realtime.get_events_for_subscriptions('d1')");
  REQUIRE(!rows.empty());
  for (const std::string& row : rows) CHECK(row == R"(public.doc.GAP{"reason": "schema"})");
}

}  // namespace
}  // namespace pgrt::test
