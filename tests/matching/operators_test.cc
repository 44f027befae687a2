#include <map>
#include <utility>
#include <vector>

#include "matching/column_types.h"
#include "support/stage.h"

namespace pgrt::test {
namespace {

// Subscribes with each condition, runs `writes`, and checks the ops and ids that each got.
void CheckDeliveries(Stage& stage, const std::string& table, const std::string& writes,
                     const std::map<std::string, Strings>& expected) {
  std::map<std::string, const Feed*> feeds;
  for (const auto& entry : expected) feeds[entry.first] = &stage.Where(table, entry.first);
  stage.db.Run(writes);
  stage.consumer.Settle();
  for (const auto& entry : expected) {
    INFO(entry.first);
    CHECK(feeds[entry.first]->error() == absl::OkStatus());
    CHECK(OpsAndIds(*feeds[entry.first]) == entry.second);
  }
}

TEST_CASE_FIXTURE(Stage, "conditions follow SQL's logic of NULL") {
  db.CreateSubscribable("pair", "id int PRIMARY KEY, a int, b int");
  Feed& all = Where("pair", "");
  const Strings everything = {"insert 1", "insert 2", "insert 3", "insert 4", "update 4"};
  CheckDeliveries(*this, "pair",
                  "INSERT INTO pair VALUES (1, NULL, 7), (2, 7, NULL), (3, NULL, NULL), (4, 1, 1);"
                  "UPDATE pair SET a = NULL WHERE id = 4",
                  {{R"({"a": 7})", {"insert 2"}},
                   {R"({"a": {"_neq": 7}})", {"insert 4", "leave 4"}},
                   {R"({"_or": [{"a": 7}, {"b": 7}]})", {"insert 1", "insert 2"}},
                   {R"({"a": null})", {"insert 1", "insert 3", "enter 4"}},
                   {R"({"a": {"_is_null": false}})", {"insert 2", "insert 4", "leave 4"}},
                   {R"({"a": {"_in": [7, null]}})", {"insert 2"}},
                   {R"({"a": {"_nin": [7, null]}})", {}},
                   {R"({"_not": {"a": 7, "b": 1}})", {"insert 1", "insert 4", "leave 4"}},
                   {R"({"a": {"_in": []}})", {}},
                   {R"({"_or": []})", {}},
                   {R"({"_not": {"a": {"_in": []}}})", everything},
                   {R"({"a": {"_nin": []}})", everything},
                   {R"({"_and": []})", everything},
                   {"{}", everything}});
  CHECK(all.changes.at(4).patch == R"({"a":null})");
}

TEST_CASE_FIXTURE(Stage, "a value is read without its column's modifier or its domain's check") {
  db.Run("CREATE DOMAIN positive AS int NOT NULL CHECK (VALUE > 0)");
  db.CreateSubscribable("part",
                        "id int PRIMARY KEY, code varchar(2), mark char(2), cost numeric(4, 1), "
                        "seen timestamp(0), stock positive, tags varchar(2)[], flags bit(2)");
  CheckDeliveries(*this, "part",
                  "INSERT INTO part VALUES (1, 'ab', 'ab', 1.3, '2024-01-01', 1, '{ab}', '10')",
                  {{R"({"code": "abc"})", {}},
                   {R"({"mark": "abc"})", {}},
                   {R"({"mark": "ab   "})", {"insert 1"}},
                   {R"({"cost": 1.25})", {}},
                   {R"({"cost": {"_gt": 1.25, "_lt": 1e9}})", {"insert 1"}},
                   {R"({"seen": "2024-01-01 00:00:00.2"})", {}},
                   {R"({"stock": {"_gt": 0}})", {"insert 1"}},
                   {R"({"tags": {"_contains": ["abc"]}})", {}},
                   {R"({"tags": {"_contains": ["ab"]}})", {"insert 1"}},
                   {R"({"flags": "10"})", {"insert 1"}},
                   {R"({"flags": "101"})", {}}});
}

TEST_CASE_FIXTURE(Stage, "a condition's text stays text") {
  db.CreateSubscribable("note", R"(id int PRIMARY KEY, "it's; --" text)");
  CheckDeliveries(*this, "note",
                  R"(INSERT INTO note VALUES (1, $$') OR true --\ $1 %s$$), (2, 'x'))",
                  {{R"({"it's; --": "') OR true --\\ $1 %s"})", {"insert 1"}},
                   {R"({"it's; --": {"_ilike": "') or true --\\\\ $1 \\%S"}})", {"insert 1"}},
                   {R"({"it's; --": {"_in": ["x\",\"y", "{x}", "NULL"]}})", {}}});
}

TEST_CASE_FIXTURE(Stage, "a key is a column's exact name, or else its camelCase form") {
  db.CreateSubscribable("card", R"(id int PRIMARY KEY, org_id int, user_id int, "userId" int)");
  CheckDeliveries(*this, "card", "INSERT INTO card VALUES (1, 5, 5, 0), (2, 0, 0, 5)",
                  {{R"({"orgId": 5})", {"insert 1"}},
                   {R"({"user_id": 5})", {"insert 1"}},
                   {R"({"userId": 5})", {"insert 2"}}});
  CHECK(RefusalOf("card", R"({"ORG_ID": 5})") == Error{absl::StatusCode::kNotFound, {"ORG_ID"}});
}

TEST_CASE_FIXTURE(Stage, "columns may share names with what the library's own SQL uses") {
  const Strings names = {"e", "s", "t", "r", "c", "p", "x", "row", "value", "params", "ordinality"};
  db.CreateSubscribable("clash",
                        "id int PRIMARY KEY, \"" + absl::StrJoin(names, "\" text, \"") + "\" text");
  std::map<std::string, Strings> expected;
  for (const std::string& name : names) {
    expected["{\"" + name + R"(": {"_ilike": "A"}})"] = {"insert 1"};
  }
  const std::string values = absl::StrJoin(Strings(names.size(), "'a'"), ", ");
  CheckDeliveries(*this, "clash", "INSERT INTO clash VALUES (1, " + values + ")", expected);
  Feed& loaded = consumer.Subscribe(SubscriptionSpec{
      .table = "clash", .condition = R"({"t": {"_ilike": "A"}})", .initial = true});
  CHECK(Differences(loaded, "SELECT * FROM clash") == Strings{});
}

TEST_CASE_FIXTURE(Stage, "a subscription reports where its condition is evaluated") {
  db.Run(ColumnTypesSql());
  db.CreateSubscribable("lead",
                        "id int PRIMARY KEY, org text, name text COLLATE english, "
                        "email citext, mood mood, token uuid, open boolean, score numeric, "
                        "tags text[], doc jsonb, stay daterange");
  const std::vector<std::pair<std::string, MatchMode>> modes = {
      {R"({"id": 1})", MatchMode::kIndexed},
      {R"({"org": {"_in": ["a", "b"]}})", MatchMode::kIndexed},
      {R"({"name": "a", "org": {"_like": "a%"}})", MatchMode::kIndexed},
      {R"({"token": "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"})", MatchMode::kIndexed},
      {R"({"open": true})", MatchMode::kIndexed},
      {R"({"score": 1.50})", MatchMode::kIndexed},
      {R"({"mood": "ok"})", MatchMode::kIndexed},
      {R"({"id": {"_gt": 1}})", MatchMode::kIndexed},
      {R"({"id": {"_neq": 1}})", MatchMode::kScanned},
      {R"({"tags": {"_contains": ["a", "b"]}})", MatchMode::kIndexed},
      {R"({"tags": {"_overlaps": ["a", "b"]}})", MatchMode::kIndexed},
      {R"({"tags": {"_contained_in": ["a", "b"]}})", MatchMode::kScanned},
      {R"({"doc": {"_contains": {"a": [{"b": 1}]}}})", MatchMode::kIndexed},
      {R"({"doc": {"_contains": {"a": []}}})", MatchMode::kScanned},
      {R"({"stay": {"_overlaps": "[2026-01-01,2026-01-09]"}})", MatchMode::kIndexed},
      {R"({"org": {"_like": "a%"}})", MatchMode::kIndexed},
      {R"({"org": {"_like": "%a"}})", MatchMode::kScanned},
      {R"({"email": null})", MatchMode::kScanned},
      {R"({"org": "a", "name": {"_ilike": "a%"}})", MatchMode::kIndexedPostgres},
      {R"({"name": {"_gt": "a"}})", MatchMode::kPostgres},
      {R"({"email": "a@example.com"})", MatchMode::kPostgres},
      {R"({"mood": {"_gt": "ok"}})", MatchMode::kPostgres}};
  for (const auto& entry : modes) {
    INFO(entry.first);
    CHECK(Must(Where("lead", entry.first).subscription.match_mode()) == entry.second);
  }
}

TEST_CASE_FIXTURE(Stage, "Postgres is asked only about changes that have the indexed value") {
  db.CreateSubscribable("lead", "id int PRIMARY KEY, org text, name text");
  Feed& feed = Where("lead", R"({"org": "acme", "name": {"_ilike": "b%"}})");
  db.Run("INSERT INTO lead VALUES (1, 'other', 'Bo')");
  CHECK(consumer.Take(feed) == Strings{});
  CHECK(device->statistics().condition_queries == 0);

  db.Run("INSERT INTO lead VALUES (2, 'acme', 'Bo'), (3, 'acme', 'Al')");
  consumer.Take(feed, 1);
  CHECK(OpsAndIds(feed) == Strings{"insert 2"});
  CHECK(device->statistics().condition_queries == 1);
}

TEST_CASE_FIXTURE(Stage, "a condition that its column's type cannot answer is refused") {
  db.Run("CREATE TYPE tier AS ENUM ('low')");
  db.CreateSubscribable("odd", "id int PRIMARY KEY, doc json, spot point, tier tier, name text");
  const std::map<std::string, Strings> refusals = {
      {R"({"id": {"_eq": null}})", {"null"}},
      {R"({"id": "seven"})", {"seven"}},
      {R"({"id": 1.5})", {"1.5"}},
      {R"({"id": 2147483648})", {"2147483648"}},
      {R"({"id": true})", {"id"}},
      {R"({"id": [1]})", {"id"}},
      {R"({"id": {"_in": 1}})", {"_in"}},
      {R"({"id": {"_is_null": "maybe"}})", {"_is_null"}},
      {R"({"id": {"_like": "1%"}})", {"integer", "operator"}},
      {R"({"id": {"_contains": 1}})", {"integer", "operator"}},
      {R"({"id": {"_near": 1}})", {"_near"}},
      {R"({"doc": {"_eq": {}}})", {"json", "operator"}},
      {R"-({"spot": "(0,0)"})-", {"point", "operator"}},
      {R"({"tier": "middle"})", {"middle"}},
      {R"({"name": "a\u0000b"})", {}},
      {R"({"name": {"_like": "a\\"}})", {}},
      {R"({"name": {"_ilike": "a\\"}})", {}},
      {R"({"_or": {"id": 1}})", {"_or"}},
      {R"([{"id": 1}])", {"condition"}}};
  for (const auto& entry : refusals) {
    INFO(entry.first);
    CHECK(RefusalOf("odd", entry.first) == Error{absl::StatusCode::kInvalidArgument, entry.second});
  }
}

TEST_CASE_FIXTURE(Stage, "a LIKE pattern with many wildcards holds up nobody") {
  db.CreateSubscribable("line", "id int PRIMARY KEY, body text");
  const std::string pattern = absl::StrJoin(Strings(40, "%a"), "") + "%b";
  CheckDeliveries(*this, "line",
                  "INSERT INTO line VALUES (1, repeat('a', 5000)), (2, repeat('a', 5000) || 'b')",
                  {{R"({"body": {"_like": ")" + pattern + R"("}})", {"insert 2"}}});
}

}  // namespace
}  // namespace pgrt::test
