#include "support/ping.h"

namespace pgrt::test {
namespace {

// "op context" for each item so far.
Strings ContextsOf(Consumer& consumer, const Feed& feed, size_t changes) {
  consumer.WaitForChanges(feed, changes);
  Strings lines;
  for (const Batch& batch : feed.batches) {
    for (const Item item : batch) {
      CHECK(JsonMembers(item.ToJson())["context"] == item.context());
      lines.push_back(absl::StrCat(std::string(OpName(item.op())), " ", item.context()));
    }
  }
  return lines;
}

TEST_CASE_FIXTURE(PingStage,
                  "every kind of change has its writer's context, in each way of capturing") {
  db.CreateRole("writer");
  db.Run(R"(CREATE TYPE mood AS ENUM ('fine');
            CREATE FUNCTION mood_json(mood) RETURNS json LANGUAGE sql AS $$SELECT '1'::json$$;
            CREATE CAST (mood AS json) WITH FUNCTION mood_json;
            CREATE TABLE plain (id int PRIMARY KEY);
            CREATE TABLE staged (id int PRIMARY KEY, mood mood DEFAULT 'fine');
            CREATE TABLE parted (id int PRIMARY KEY) PARTITION BY HASH (id);
            CREATE TABLE part PARTITION OF parted FOR VALUES WITH (MODULUS 1, REMAINDER 0);
            GRANT ALL ON plain, staged, parted TO writer)");
  Connection writer = db.Connect("writer");
  for (const std::string table : {"plain", "staged", "parted"}) {
    INFO(table);
    Must(device->MakeSubscribable(table, {.context = {"app.who"}}));
    const Feed& feed = consumer.Subscribe({.table = table, .context = true});
    const Feed& without = consumer.Subscribe({.table = table});
    writer.Run(absl::StrCat(
        "SET app.who = 1; INSERT INTO ", table, " VALUES (1);", "SET app.who = 2; UPDATE ", table,
        " SET id = 2;", "SET app.who = 3; DELETE FROM ", table, ";", "SET app.who = 4; TRUNCATE ",
        table, ";", "RESET app.who; INSERT INTO ", table, " VALUES (1)"));
    CHECK(ContextsOf(consumer, feed, 5) ==
          Strings{R"(insert {"app.who":"1"})", R"(update {"app.who":"2"})",
                  R"(delete {"app.who":"3"})", R"(truncate {"app.who":"4"})",
                  R"(insert {"app.who":null})"});
    CHECK(ContextsOf(consumer, without, 5).front() == "insert ");
  }

  // In the transaction that adds it, the capture function does not fit a new column yet.
  const Feed& feed = consumer.Subscribe({.table = "plain", .context = true});
  db.Run("ALTER TABLE plain ADD mood mood; SET app.who = 5; INSERT INTO plain VALUES (5, 'fine')");
  CHECK(ContextsOf(consumer, feed, 1) == Strings{R"(insert {"app.who":"5"})"});
  const Feed& exact =
      consumer.Subscribe({.table = "staged", .condition = R"({"mood": "fine"})", .context = true});
  db.Run("INSERT INTO staged VALUES (5)");
  CHECK(ContextsOf(consumer, exact, 1) == Strings{R"(insert {"app.who":"5"})"});

  db.Insert(1);
  CHECK(db.Value("SELECT extra FROM postg_realtime.events ORDER BY id DESC LIMIT 1") == "NULL");
}

TEST_CASE_FIXTURE(PingStage, "context is the writer's own text, and follows cascades and roles") {
  db.CreateRole("writer");
  db.Run(R"(CREATE TABLE child (id int PRIMARY KEY REFERENCES ping ON DELETE CASCADE);
            INSERT INTO ping VALUES (1); INSERT INTO child VALUES (1);
            GRANT ALL ON ping TO writer)");
  Must(device->MakeSubscribable(
      "child", {.context = {"role", "application_name", "session_authorization", "app.né$1"}}));
  const Feed& feed = consumer.Subscribe({.table = "child", .initial = true, .context = true});
  consumer.WaitFor(feed, BatchKind::kReady);
  const std::string text = "\"};\\ '%s\n é";
  db.superuser().Run("SELECT set_config('app.né$1', $1, false)", {text});
  db.superuser().Run("SET application_name = cron; SET LOCAL ROLE writer; DELETE FROM ping");
  CHECK(ContextsOf(consumer, feed, 2).front() == "initial ");
  auto context = JsonMembers(feed.batches.back()[0].context());
  CHECK(JsonUnquote(context["app.né$1"]) == text);
  CHECK(context["role"] == R"("writer")");
  CHECK(context["application_name"] == R"("cron")");
  CHECK(JsonUnquote(context["session_authorization"]) == db.superuser().Value("SELECT user"));
}

TEST_CASE_FIXTURE(PingStage, "context can be added and removed while others go on without a gap") {
  const Feed& other = consumer.Subscribe({.table = "ping"});
  const std::string start = Must(other.subscription.position());
  const SubscriptionSpec audit{.table = "ping", .after = start, .name = "audit", .context = true};
  CHECK(consumer.Refusal(audit) ==
        Error{Code::kFailedPrecondition, {"no context", "make_subscribable"}});
  db.Run("SET app.who = 7; INSERT INTO ping VALUES (1)");
  Must(device->MakeSubscribable("ping", {.context = {"app.who", "app.who"}}));
  db.Insert(2);
  CHECK(Must(ReadStatus(db.device_options())).tables.at(0).capture.context == Strings{"app.who"});

  Must(device->CreatePermanent(audit));
  CHECK(consumer.Refusal({.table = "ping", .name = "audit"}) == Error{Code::kAlreadyExists});
  const Feed& feed = consumer.Subscribe(Must(device->ListPermanent()).at(0));
  CHECK(ContextsOf(consumer, feed, 2) == Strings{"insert {}", R"(insert {"app.who":"7"})"});

  Must(device->MakeSubscribable("ping"));
  db.Insert(3);
  CHECK(consumer.WaitForError(feed) == Error{Code::kFailedPrecondition, {"no context"}});
  consumer.WaitForChanges(other, 3);
  CHECK(other.Kinds() == Strings{"ready", "events"});
}

TEST_CASE_FIXTURE(PingStage, "a policy on subscriptions decides who gets the context") {
  db.CreateRole("viewer");
  db.superuser().Run("GRANT viewer TO " + db.owner());
  db.Run(R"(GRANT SELECT ON ping TO viewer; SELECT postg_realtime.grant_subscriber('viewer');
            SELECT postg_realtime.make_subscribable('ping', context => '{app.who}');
            CREATE POLICY rows_only ON postg_realtime.subscriptions TO viewer USING (NOT context))");
  CHECK(consumer.Refusal({.table = "ping", .role = "viewer"}) == absl::OkStatus());
  CHECK(consumer.Refusal({.table = "ping", .role = "viewer", .context = true}) ==
        Error{Code::kPermissionDenied});
}

TEST_CASE_FIXTURE(PingStage, "a bad context is refused with its cause, and the old one stays") {
  Must(device->MakeSubscribable("ping", {.context = {"app.who"}}));
  const auto refusal = [&](Strings context) {
    return device->MakeSubscribable("ping", {.context = std::move(context)});
  };
  for (const char* name : {"", "user_id", "search_path", "app.", "app.a b", "app.1", "a.b'"}) {
    CHECK(refusal({"app.fine", name}) == Error{Code::kInvalidArgument, {"context", "with a dot"}});
  }
  CHECK(refusal({"Postg_Realtime.new"}) == Error{Code::kInvalidArgument, {"libpgrt's own"}});
  CHECK(refusal({"plpgsql.check_asserts"}) == Error{Code::kInvalidArgument, {"extension"}});
  CHECK(refusal(db.Column("SELECT 'app.s' || generate_series(1, 33)")) ==
        Error{Code::kInvalidArgument, {"limit of 32"}});
  CHECK(
      Contains(db.Try("SELECT postg_realtime.make_subscribable('ping', context => '{NULL}')").error,
               "setting NULL"));
  CHECK(consumer.Refusal(R"({"table": "ping", "context": ["app.who"]})") ==
        Error{Code::kInvalidArgument, {"context must be true or false"}});
  CHECK(consumer.Refusal(R"({"table": "ping", "context": true, "live": true})") ==
        Error{Code::kInvalidArgument, {"context is for feeds"}});
  CHECK(Must(ReadStatus(db.device_options())).tables.at(0).capture.context == Strings{"app.who"});
}

}  // namespace
}  // namespace pgrt::test
