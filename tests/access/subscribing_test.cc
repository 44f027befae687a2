// Who may subscribe to what.

#include <algorithm>
#include <map>
#include <vector>

#include "access/access_stage.h"

namespace pgrt::test {
namespace {

constexpr auto kDenied = absl::StatusCode::kPermissionDenied;

struct ContactsStage : AccessStage {
  explicit ContactsStage(Routes routes = Routes::kDirect) : AccessStage(routes) {
    db.CreateSubscribable("contacts", "id int PRIMARY KEY, org_id text");
    db.Run(R"(GRANT SELECT ON contacts TO viewer;
      CREATE POLICY own_org ON postg_realtime.subscriptions FOR ALL TO viewer
        USING (additional_data->'inputCondition'->>'orgId' = current_setting('app.org_id')))");
  }

  static SubscriptionSpec Acme(const std::string& condition) {
    return {.table = "contacts",
            .condition = condition,
            .role = "viewer",
            .settings = {{"app.org_id", "acme"}}};
  }
};

TEST_CASE_FIXTURE(AccessStage,
                  "without a policy on subscriptions, the refusal says how to add one") {
  CHECK(consumer.Refusal(Viewer("red")) ==
        Error{kDenied, {"CREATE POLICY", "postg_realtime.subscriptions", "viewer"}});
}

TEST_CASE_FIXTURE(AccessStage, "a policy may use PostGraphile's names, which cannot be forged") {
  db.CreateSubscribable("orders", "id int PRIMARY KEY, org_id text, note text, tenant_name text");
  db.Run(R"(GRANT SELECT ON orders TO viewer;
    COMMENT ON COLUMN orders.org_id IS E'@deprecated no\n@name my_org\nWhose it is.';
    CREATE POLICY named ON postg_realtime.subscriptions TO viewer USING (
      topic = postg_realtime.create_topic('public', 'orders', '*')
      AND (additional_data->'inputCondition'->>'rowId' = '7'
           OR additional_data->'inputCondition'->>'myOrg' = 'acme'
           OR additional_data->'inputCondition'->>'tenantName' = 'acme')))");
  const auto is_allowed = [&](const std::string& condition, const std::string& data = {}) {
    const absl::Status refusal = consumer.Refusal(SubscriptionSpec{
        .table = "orders", .condition = condition, .role = "viewer", .additional_data = data});
    CHECK((refusal.ok() || refusal.code() == kDenied));
    return refusal.ok();
  };
  CHECK(is_allowed(R"({"id": 7})"));
  CHECK(is_allowed(R"({"org_id": "acme"})"));
  CHECK(is_allowed(R"({"tenant_name": "acme"})"));
  CHECK(!is_allowed(R"({"id": 8, "note": "acme"})"));
  CHECK(!is_allowed(R"({"id": {"_gte": 7}})", R"({"inputCondition": {"rowId": 7}})"));
  CHECK(!is_allowed(R"({"note": "acme"})", R"({"inputCondition": {"myOrg": "acme"}})"));

  // Now each of those names could mean either of two columns.
  db.Run(
      "COMMENT ON COLUMN orders.note IS '@name myOrg'; COMMENT ON COLUMN orders.id IS '@name "
      "tenant_name'");
  for (const char* condition : {R"({"id": 7})", R"({"org_id": "acme"})", R"({"note": "acme"})",
                                R"({"tenant_name": "acme"})"}) {
    CHECK(!is_allowed(condition));
  }
}

TEST_CASE_FIXTURE(OpenStageOnBothRoutes,
                  "a role must exist, be subscribable and be able to read the table") {
  CHECK(consumer.Refusal(SubscriptionSpec{.table = "doc", .role = "nobody_at_all"}) ==
        Error{absl::StatusCode::kNotFound, {"nobody_at_all"}});
  // To Postgres, setting the role to `none` means going back to the login role.
  CHECK(!consumer.Refusal(SubscriptionSpec{.table = "doc", .role = "none"}).ok());
  CHECK(consumer.Refusal(SubscriptionSpec{.table = "doc", .role = "postgres"}) ==
        Error{kDenied, {"postgres"}});

  db.superuser().Run("GRANT SELECT ON doc TO reader; GRANT reader TO " + db.owner());
  CHECK(consumer.Refusal(SubscriptionSpec{.table = "doc", .role = "reader"}) ==
        Error{kDenied, {"reader"}});

  db.CreateSubscribable("ungranted", "id int");
  CHECK(consumer.Refusal(SubscriptionSpec{.table = "ungranted", .role = "viewer"}) ==
        Error{kDenied, {"ungranted"}});
  db.Run("CREATE SCHEMA closed");
  db.CreateSubscribable("closed.granted", "id int");
  db.Run("GRANT SELECT ON closed.granted TO viewer");
  CHECK(consumer.Refusal(SubscriptionSpec{.table = "closed.granted", .role = "viewer"}) ==
        Error{kDenied});

  for (const std::string name : {"role", "row_security", "search_path"}) {
    CHECK(consumer.Refusal(
              SubscriptionSpec{.table = "doc", .role = "viewer", .settings = {{name, "none"}}}) ==
          Error{absl::StatusCode::kInvalidArgument, {name}});
  }
  SubscriptionSpec with_sql = Viewer("red");
  with_sql.conditions_sql = "true";
  CHECK(consumer.Refusal(with_sql) == Error{kDenied, {"conditions_sql"}});
}

TEST_CASE_FIXTURE(ContactsStage,
                  "a policy on inputCondition admits only conditions that enforce it") {
  std::vector<Feed*> feeds;
  for (const char* condition : {R"({"orgId": "acme"})", R"({"org_id": "acme", "id": {"_gt": 0}})",
                                R"({"org_id": {"_eq": "acme"}})"}) {
    feeds.push_back(&consumer.Subscribe(Acme(condition)));
  }
  db.Run("INSERT INTO contacts VALUES (1, 'acme'), (2, 'rival')");
  for (Feed* feed : feeds) {
    CHECK(consumer.Take(*feed, 1) == Strings{R"(insert {"id":1,"org_id":"acme"})"});
  }

  for (const std::string condition :
       {"", R"({"org_id": "rival"})", R"({"org_id": {"_in": ["acme", "rival"]}})",
        R"({"org_id": {"_neq": "acme"}})", R"({"org_id": {"_gte": "acme"}})",
        R"({"_not": {"org_id": "acme"}})", R"({"_or": [{"org_id": "acme"}, {"id": 2}]})"}) {
    INFO(condition);
    SubscriptionSpec spec = Acme(condition);
    CHECK(consumer.Refusal(spec) == Error{kDenied});
    spec.additional_data = R"({"inputCondition": {"orgId": "acme", "org_id": "acme"}})";
    CHECK(!consumer.Refusal(spec).ok());
    spec.name = "kept";
    CHECK(!device->CreatePermanent(spec).ok());
  }
}

TEST_CASE_FIXTURE(ContactsStage, "naming a column twice cannot show a policy the wrong value") {
  std::vector<Feed*> feeds;
  for (const char* condition :
       {R"({"org_id": "rival", "org_id": "acme"})", R"({"org_id": "acme", "org_id": "rival"})",
        R"({"org_id": "rival", "orgId": "acme"})", R"({"orgId": "rival", "org_id": "acme"})",
        R"({"org_id": {"_eq": "rival", "_eq": "acme"}})"}) {
    feeds.push_back(&consumer.SubscribeAsync(Acme(condition)));
    consumer.PollUntil("an answer", [&] { return !feeds.back()->batches.empty(); });
  }
  db.Run("INSERT INTO contacts VALUES (2, 'rival')");
  consumer.Settle();
  for (const Feed* feed : feeds) CHECK(OpsAndIds(*feed) == Strings{});
}

TEST_CASE_FIXTURE(ContactsStage, "a policy and the matcher read a number for a text column alike") {
  SubscriptionSpec spec = Acme(R"({"org_id": 1e1})");
  spec.settings["app.org_id"] = "10";
  Feed& feed = consumer.SubscribeAsync(spec);
  consumer.PollUntil("an answer", [&] { return !feed.batches.empty(); });
  db.Run("INSERT INTO contacts VALUES (1, '1e1')");
  consumer.Settle();
  CHECK(OpsAndIds(feed) == Strings{});
}

TEST_CASE_FIXTURE(OpenStage, "nonsense that a role stores by SQL hides no other subscription") {
  Must(device->CreatePermanent({.table = "doc", .name = "sound"}));
  Connection viewer = Connect("viewer");
  const std::multimap<std::string, std::string> nonsense = {
      {"condition", R"('{"id": {"_near": 1}}')"},
      {"settings", R"('{"app.unset": null}')"},
      {"columns", "'{NULL}'"},
      {"diff_only_fields", "'{{a},{b}}'"},
      {"position", "'?'"},
      {"ops", "'{{insert}}'"},
      {"additional_data", "jsonb_build_object('x', repeat('x', 2000000))"},
      {"additional_data", R"(('{"x":' || repeat('[', 2000) || repeat(']', 2000) || '}')::jsonb)"}};
  for (const auto& entry : nonsense) {
    INFO(entry.first, " = ", entry.second);
    viewer.Try("INSERT INTO postg_realtime.subscriptions (worker_device_id, topic, is_temporary, " +
               entry.first + ") VALUES ('test', 'public.doc.*', false, " + entry.second + ")");
    const absl::StatusOr<std::vector<SubscriptionSpec>> listed = device->ListPermanent();
    CHECK(listed.status() == absl::OkStatus());
    if (listed.ok()) CHECK(std::ranges::count(*listed, "sound", &SubscriptionSpec::name) == 1);
    viewer.Run("DELETE FROM postg_realtime.subscriptions");
  }
}

struct ContactsStageOnBothRoutes : ContactsStage {
  ContactsStageOnBothRoutes() : ContactsStage(Routes::kBoth) {}
};

TEST_CASE_FIXTURE(ContactsStageOnBothRoutes,
                  "one refusal among requests that wait together harms no other") {
  constexpr size_t kRequests = 20;
  std::vector<Feed*> feeds;
  feeds.reserve(kRequests);
  for (size_t i = 0; i < kRequests; ++i) {
    feeds.push_back(&consumer.SubscribeAsync(
        Acme(i % 5 == 0 ? R"({"orgId": "rival"})" : R"({"orgId": "acme"})")));
  }
  for (size_t i = 0; i < feeds.size(); ++i) {
    consumer.PollUntil("an answer", [&] { return !feeds[i]->batches.empty(); });
    CHECK(feeds[i]->Kinds() == Strings{i % 5 == 0 ? "error permission_denied" : "ready"});
  }
}

TEST_CASE_FIXTURE(ContactsStage, "direct SQL can neither forge inputCondition nor store SQL") {
  Connection viewer = Connect("viewer");
  const auto attempt = [&](const std::string& sql) {
    return viewer.Try("SET LOCAL app.org_id = 'acme'; " + sql);
  };
  const auto insert = [&](const std::string& columns, const std::string& values) {
    return attempt("INSERT INTO postg_realtime.subscriptions (worker_device_id, topic, " + columns +
                   ") VALUES ('test', 'public.contacts.*', " + values + ")");
  };
  const std::string acme = R"('{"org_id": "acme"}')";
  const std::string claim = R"('{"inputCondition": {"orgId": "acme"}}')";
  CHECK(insert("condition", acme).error == "");

  CHECK(!insert("additional_data", claim).ok());
  CHECK(!insert("condition, additional_data", R"('{"org_id": "rival"}', )" + claim).ok());
  CHECK(!insert("condition, conditions_sql", acme + ", 'true'").ok());
  CHECK(!insert("condition, role", acme + ", '" + db.owner() + "'").ok());
  CHECK(!insert("condition, role", acme + ", 'other'").ok());
  for (const std::string& assignment :
       Strings{R"(condition = '{"org_id": "rival"}')", "condition = NULL",
               "conditions_sql = 'true'", "role = '" + db.owner() + "'"}) {
    INFO(assignment);
    CHECK(!attempt("UPDATE postg_realtime.subscriptions SET " + assignment).ok());
  }
  CHECK(db.Column("SELECT concat_ws(' ', role, condition::jsonb, conditions_sql) "
                  "FROM postg_realtime.subscriptions") == Strings{R"(viewer {"org_id": "acme"})"});
}

TEST_CASE_FIXTURE(OpenStage,
                  "a role cannot see or end another's subscriptions, whatever the policy") {
  SubscriptionSpec spec = Viewer("red");
  spec.name = "kept";
  Feed& feed = consumer.Subscribe(spec);
  Connection other = Connect("other");
  CHECK(other.Number("SELECT count(*) FROM postg_realtime.subscriptions") == 0);
  other.Try("DELETE FROM postg_realtime.subscriptions");
  other.Try(R"(UPDATE postg_realtime.subscriptions SET settings = '{"app.team": "blue"}')");
  CHECK(db.Column("SELECT settings->>'app.team' FROM postg_realtime.subscriptions") ==
        Strings{"red"});

  db.Run("INSERT INTO doc VALUES (1, 'red')");
  consumer.Take(feed, 1);
  CHECK(OpsAndIds(feed) == Strings{"insert 1"});
}

TEST_CASE_FIXTURE(OpenStage,
                  "a permanent subscription cannot be attached to under another identity") {
  SubscriptionSpec spec = Viewer("red");
  spec.name = "kept";
  Must(device->CreatePermanent(spec));
  spec.settings["app.team"] = "blue";
  CHECK(consumer.Refusal(spec) == Error{absl::StatusCode::kAlreadyExists, {"kept"}});
  spec.settings["app.team"] = "red";
  spec.role = "other";
  CHECK(consumer.Refusal(spec) == Error{absl::StatusCode::kAlreadyExists, {"kept"}});
}

TEST_CASE_FIXTURE(Stage, "a device derives the inputCondition that the database would") {
  db.CreateSubscribable("things",
                        "id int PRIMARY KEY, org_id text, is_new bool, doc jsonb, price numeric");
  for (const char* condition :
       {"", R"({"orgId": "a\"b", "id": "7"})", R"({"is_new": true, "price": 1.50})",
        R"({"org_id": null, "id": {"_gt": 1, "_eq": 2}})", R"({"doc": {"_eq": {"k": [1]}}})",
        R"({"_or": [{"id": 1}], "org_id": {"_in": ["a"]}})"}) {
    Where("things", condition);
  }
  consumer.Subscribe({.table = "things",
                      .conditions_sql = "e.row_data->>'org_id' = s.conditions_params[1]",
                      .conditions_params = {"a"}});
  const std::string rows = "SELECT s::text FROM postg_realtime.subscriptions s ORDER BY id";
  const Strings by_device = db.Column(rows);
  CHECK(db.Number("SELECT count(*) FROM postg_realtime.subscriptions WHERE completed AND "
                  "additional_data ? 'inputCondition'") == 4);
  db.Run("UPDATE postg_realtime.subscriptions SET additional_data = '{}'");
  CHECK(db.Column(rows) == by_device);
}

TEST_CASE_FIXTURE(ContactsStage, "a subscriber cannot mark its row as completed") {
  CHECK(db.Value("SELECT has_column_privilege('viewer', 'postg_realtime.subscriptions', "
                 "'completed', 'INSERT, UPDATE')") == "f");
}

}  // namespace
}  // namespace pgrt::test
