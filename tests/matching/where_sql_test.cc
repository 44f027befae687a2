// What the differential tests do not reach of `where_sql` and the operators that Postgres judges.

#include "access/access_stage.h"
#include "live/live_stage.h"

namespace pgrt::test {
namespace {

constexpr auto kBadSpec = absl::StatusCode::kInvalidArgument;

SubscriptionSpec WithWhere(SubscriptionSpec spec, const std::string& sql,
                           const Strings& params = {}) {
  spec.where_sql = sql;
  spec.where_params = params;
  return spec;
}

TEST_CASE_FIXTURE(Stage, "an operator that does not fit its value or its column names the cause") {
  db.CreateSubscribable("t", "id int PRIMARY KEY, name text, doc jsonb, raw json");
  const std::pair<const char*, Strings> cases[] = {
      {R"({"name": {"_regex": "("}})", {"name", "regular expression"}},
      {R"({"name": {"_niregex": 1}})", {"_niregex", "string"}},
      {R"({"name": {"_nlike": "a\\"}})", {"_nlike", "escape"}},
      {R"({"id": {"_regex": "1"}})", {"integer ", "~"}},
      {R"({"name": {"_overlaps": "a"}})", {"text ", "&&"}},
      {R"({"doc": {"_has_key": ["a"]}})", {"_has_key", "string"}},
      {R"({"doc": {"_has_keys_any": "a"}})", {"_has_keys_any", "array"}},
      {R"({"doc": {"_has_keys_all": ["a", null]}})", {"_has_keys_all", "strings"}},
      {R"({"doc": {"_at": {"_eq": 1}}})", {"_at", "path"}},
      {R"({"doc": {"_at": {"path": [], "_eq": 1}}})", {"_at", "path"}},
      {R"({"doc": {"_at": {"path": [1.5], "_eq": 1}}})", {"_at", "path"}},
      {R"({"doc": {"_at": {"path": ["a"]}}})", {"_at", "operator"}},
      {R"({"doc": {"_at": {"path": ["a"], "_at": {}}}})", {"unknown operator", "_has_key"}},
      {R"({"doc": {"_at": {"path": ["a"], "_regex": "["}}})", {"doc", "regular expression"}},
      {R"({"name": {"_at": {"path": ["a"], "_eq": 1}}})", {"_at", "jsonb", "text"}},
  };
  for (const auto& entry : cases)
    CHECK(RefusalOf("t", entry.first) == Error{kBadSpec, entry.second});

  // It is compiled again, from its canonical spelling, when the table is renamed.
  Feed& feed = Where("t", R"({"raw": {"_at": {"path": ["size", "w"], "_gt": 9, "_neq": null}},
                             "doc": {"_has_keys_all": ["a"], "_at": {"path": [0], "_is_null": true}}})");
  db.Run(R"(ALTER TABLE t RENAME TO u;
            INSERT INTO u VALUES (1, '', '{"a": 1}', '{"size": {"w": 9}}'),
                                 (2, '', '{"a": 1}', '{"size": {"w": 10}}'),
                                 (3, '', '{"b": 1}', '{"size": {"w": 10}}'))");
  consumer.Take(feed, 1);
  CHECK(OpsAndIds(feed) == Strings{"insert 2"});
}

TEST_CASE_FIXTURE(Stage, "a bad where_sql is refused with its cause") {
  db.CreateSubscribable("t", "id int PRIMARY KEY, name text");
  const auto refusal = [&](const std::string& sql, const Strings& params = {}) {
    return consumer.Refusal(WithWhere({.table = "t"}, sql, params));
  };
  CHECK(refusal("id = $1", {"seven"}) == Error{kBadSpec, {"where_params", "seven"}});
  CHECK(refusal("id = $2", {"1"}) == Error{kBadSpec, {"$2", "1 values"}});
  CHECK(refusal("id = 1 AND name = '$1'", {"1"}) == Error{kBadSpec, {"does not use $1"}});
  CHECK(refusal("nickname = ''") == Error{kBadSpec, {"where_sql", "nickname"}});
  CHECK(refusal("id") == Error{kBadSpec, {"where_sql", "boolean"}});
  CHECK(refusal("false) OR (true") == Error{kBadSpec, {"parentheses"}});
  CHECK(refusal("name = 'a") == Error{kBadSpec, {"does not end"}});
  CHECK(refusal("true; DROP TABLE t") == Error{kBadSpec, {"syntax"}});
  CHECK(refusal("", {"1"}) == Error{kBadSpec, {"where_params needs where_sql"}});
  CHECK(consumer.Refusal(WithWhere({.table = "t", .conditions_sql = "true"}, "true")) ==
        Error{kBadSpec, {"conditions_sql", "exclude"}});

  DeviceOptions options = db.device_options("strict");
  options.allow_where_sql = false;
  const std::unique_ptr<Device> strict = Must(Device::Open(options));
  for (const bool live : {false, true}) {
    CHECK(Consumer(*strict).Refusal(WithWhere({.table = "t", .live = live}, "true")) ==
          Error{absl::StatusCode::kPermissionDenied, {"allow_where_sql"}});
  }
}

TEST_CASE_FIXTURE(Stage, "where_sql may use the whole row and other tables, through migrations") {
  db.CreateSubscribable("t", "id int PRIMARY KEY, name text, spare int");
  db.Run(R"(CREATE TABLE liked (name text); INSERT INTO liked VALUES ('bo'), ('it''s');
            CREATE FUNCTION is_even(t) RETURNS bool LANGUAGE sql AS 'SELECT $1.id % 2 = 0';
            INSERT INTO t VALUES (1, 'bo'), (2, 'al'), (4, 'it''s'))");
  const SubscriptionSpec spec = {
      .table = "t", .condition = R"({"id": {"_lt": 9}})", .initial = true};
  Feed& even = consumer.Subscribe(WithWhere(spec, "is_even(t) AND t.is_even -- $1"));
  Feed& liked = consumer.Subscribe(WithWhere(
      spec, "EXISTS (SELECT FROM liked s WHERE s.name = t.name AND s.name <> $1)", {"it's"}));
  const auto differences = [&] {
    Strings lines = Differences(even, "SELECT * FROM t WHERE id < 9 AND id % 2 = 0");
    for (std::string& line : Differences(liked, "SELECT * FROM t WHERE id < 9 AND name = 'bo'")) {
      lines.push_back(std::move(line));
    }
    return lines;
  };
  CHECK(differences() == Strings{});
  CHECK(Must(even.subscription.match_mode()) == MatchMode::kIndexedPostgres);
  db.Run("UPDATE t SET id = id + 1 WHERE id <> 1; INSERT INTO t VALUES (6, 'bo'), (10, 'bo')");
  CHECK(differences() == Strings{});

  db.Run("ALTER TABLE t ADD extra int; INSERT INTO t VALUES (8, 'bo')");
  for (Feed* feed : {&even, &liked}) {
    consumer.PollUntil("the row comes",
                       [&] { return OpsAndIds(*feed).back() == "insert 8" || feed->ended(); });
    CHECK(feed->error().ok());
  }
  db.Run("ALTER TABLE t DROP name; INSERT INTO t VALUES (0)");
  CHECK(consumer.WaitForError(liked) == Error{kBadSpec, {"where_sql", "name"}});
  consumer.PollUntil("the row comes", [&] { return OpsAndIds(even).back() == "insert 0"; });
}

TEST_CASE_FIXTURE(OpenStageOnBothRoutes, "where_sql sees what the role sees, and no more") {
  for (const bool live : {false, true}) {
    SubscriptionSpec spec = Viewer("red");
    spec.live = live;
    CHECK(consumer.Refusal(WithWhere(spec, "cost > 1")) ==
          Error{absl::StatusCode::kPermissionDenied, {"cost", "viewer"}});
  }
  const std::string sql =
      "title::int > $1 AND current_user = 'viewer' AND current_setting('app.team') = 'red'";
  Feed& feed = consumer.Subscribe(WithWhere(Viewer("red"), sql, {"5"}));
  db.Run(R"(INSERT INTO doc VALUES (1, 'red', '5'), (2, 'blue', 'secret'), (3, 'blue', '6'),
                                   (4, 'red', '6'))");
  consumer.Take(feed, 1);
  CHECK(OpsAndIds(feed) == Strings{"insert 4"});
  CHECK(!feed.ended());

  db.Run("INSERT INTO doc VALUES (5, 'red', 'six')");
  CHECK(consumer.WaitForError(feed) == Error{kBadSpec, {"22P02"}});
}

TEST_CASE_FIXTURE(OpenStage,
                  "a permanent subscription keeps its where_sql, which no role can store") {
  SubscriptionSpec spec = WithWhere(Viewer("red"), "id > $1", {"1"});
  spec.name = "later";
  Must(device->CreatePermanent(spec));
  db.Run("INSERT INTO doc VALUES (1, 'red'), (2, 'red')");
  CHECK(consumer.Refusal(WithWhere(spec, "id > $1", {"0"})) ==
        Error{absl::StatusCode::kAlreadyExists});
  Feed& feed = consumer.Subscribe(Must(device->ListPermanent()).at(0));
  consumer.Take(feed, 1);
  CHECK(OpsAndIds(feed) == Strings{"insert 2"});

  for (const char* column : {"where_sql", "where_params"}) {
    CHECK(db.Column("SELECT has_column_privilege('viewer', 'postg_realtime.subscriptions', $1, "
                    "'INSERT, UPDATE')",
                    {column}) == Strings{"f"});
  }
}

TEST_CASE_FIXTURE(live::LiveStage, "a live query follows all that its where_sql reads") {
  db.Run(R"(CREATE TABLE wanted (state text); INSERT INTO wanted VALUES ('todo');
            CREATE FUNCTION has_notes(tasks) RETURNS bool LANGUAGE sql STABLE
              AS 'SELECT EXISTS (SELECT FROM notes r WHERE task_id = $1.id)';
            CREATE FUNCTION least_rank() RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT 20';
            CREATE FUNCTION first_list() RETURNS int LANGUAGE plpgsql STABLE AS $$
              DECLARE found int; BEGIN EXECUTE 'SELECT min(id) FROM li' || 'sts' INTO found;
              RETURN found; END $$)");
  const SubscriptionSpec all = Spec(live::kAllTasks);
  for (const char* sql : {"has_notes(tasks)", "rank >= least_rank()", "list_id = first_list()",
                          "rank > (SELECT avg(rank) FROM tasks r)"}) {
    dashboard().Watch(WithWhere(all, sql), absl::StrCat("SELECT * FROM tasks WHERE ", sql));
  }
  CHECK(Problems() == Strings{});
  CHECK(ProblemsAfter("UPDATE notes SET task_id = 2") == Strings{});
  CHECK(ProblemsAfter("INSERT INTO lists VALUES (0)") == Strings{});
  CHECK(ProblemsAfter("INSERT INTO tasks VALUES (5, 0, 'todo', 1000)") == Strings{});
  CHECK(ProblemsAfter("CREATE OR REPLACE FUNCTION least_rank() RETURNS int LANGUAGE sql "
                      "IMMUTABLE AS 'SELECT 40'") == Strings{});
  CHECK(RefusalOf(WithWhere(all, "state IN (SELECT state FROM wanted)")) ==
        Error{absl::StatusCode::kFailedPrecondition,
              {"where_sql", "make_subscribable('public.wanted')"}});
}

}  // namespace
}  // namespace pgrt::test
