#include "installation/shop.h"

namespace pgrt::test {
namespace {

// The functions with their owner's rights that `role` can call.
Strings DefinersOpenTo(Database& db, const std::string& role) {
  // No function is entered with a NULL if it is strict, so those count as open.
  const Strings calls = db.Column(R"(
    SELECT format('SELECT %s(%s)', oid::regproc, (
      SELECT string_agg('NULL::' || type::regtype, ', ') FROM unnest(proargtypes) type))
    FROM pg_proc WHERE pronamespace = 'postg_realtime'::regnamespace AND prosecdef
      AND prorettype <> 'trigger'::regtype AND proname <> ALL (postg_realtime.subscriber_functions()))");
  REQUIRE(AnyMentions(calls, {"peek_log"}));
  Connection caller = db.Connect(role);
  Strings open;
  for (const std::string& call : calls) {
    if (caller.Try(call).sql_state != "42501") open.push_back(call);
  }
  return open;
}

std::string MayUseSchema(Connection& db, const std::string& role) {
  return db.Value("SELECT has_schema_privilege($1, 'postg_realtime', 'USAGE')", {role});
}

TEST_CASE("no order of restoring and granting opens the log") {
  Shop shop;
  Database copy({.install = false});
  shop.CreateRole("outsider");
  const std::string dump = shop.Dump({"--format=custom"});
  SUBCASE("USAGE on the schema, before any repair") {
    RestoreDump(dump, copy.dsn("postgres"), {"--no-acl"});
    copy.Run("GRANT USAGE ON SCHEMA postg_realtime TO outsider");
  }
  SUBCASE("a role that may use every schema") {
    RestoreDump(dump, copy.dsn("postgres"), {"--no-acl"});
    copy.superuser().Run("GRANT pg_write_all_data TO outsider");
  }
  SUBCASE("default privileges where it is restored") {
    copy.Run(R"(ALTER DEFAULT PRIVILEGES GRANT USAGE ON SCHEMAS TO outsider;
                ALTER DEFAULT PRIVILEGES GRANT EXECUTE ON FUNCTIONS TO outsider)");
    RestoreDump(dump, copy.dsn());
  }
  SUBCASE("install with subscribable_roles") {
    RestoreDump(dump, copy.dsn("postgres"), {"--no-acl"});
    Must(Install({.dsn = copy.dsn(), .subscribable_roles = {"outsider"}}));
  }
  SUBCASE("grant_subscriber") {
    RestoreDump(dump, copy.dsn("postgres"), {"--no-acl"});
    copy.Run("SELECT postg_realtime.grant_subscriber('outsider')");
  }
  CHECK(DefinersOpenTo(copy, "outsider") == Strings{});

  copy.Run("GRANT SELECT ON item, note TO shopper; GRANT INSERT ON item TO outsider");
  CHECK(copy.Connect("outsider").Try("INSERT INTO item VALUES (2, 10, 5)").error == "");
  Must(Install(copy.device_options()));
  CheckShopWorks(copy.device_options());
}

TEST_CASE("before any repair, the library's trigger functions serve no other table") {
  Shop shop;
  Database copy({.install = false});
  RestoreDump(shop.Dump({"--no-acl"}), copy.dsn("postgres"));
  copy.Run("GRANT USAGE ON SCHEMA postg_realtime TO shopper");
  const std::string state = R"(SELECT concat(
    (SELECT count(*) FROM postg_realtime.events), (SELECT lost FROM postg_realtime.history),
    (SELECT count(*) FROM pg_proc WHERE pronamespace = 'postg_realtime'::regnamespace)))";
  const std::string before = copy.Value(state);
  Connection shopper = copy.Connect("shopper");
  for (const std::string& function : copy.Column(R"(
         SELECT oid::regproc FROM pg_proc WHERE pronamespace = 'postg_realtime'::regnamespace
           AND prosecdef AND prorettype = 'trigger'::regtype)")) {
    INFO(function);
    shopper.Run(
        "CREATE TEMP TABLE own (id int, xid xid8, price int); GRANT SELECT ON own TO PUBLIC;"
        "CREATE TRIGGER own AFTER INSERT ON own FOR EACH ROW EXECUTE FUNCTION " +
        function + "('T')");
    shopper.Try("INSERT INTO own VALUES (999, '5', 1)");
    shopper.Run("DROP TABLE own");
    CHECK(copy.Value(state) == before);
  }
}

TEST_CASE("stray privileges are reported and taken away") {
  Shop shop;
  for (const std::string grant : {"SELECT ON ALL TABLES IN SCHEMA postg_realtime TO shopper",
                                  "EXECUTE ON ALL FUNCTIONS IN SCHEMA postg_realtime TO shopper",
                                  "INSERT ON postg_realtime.subscriptions TO shopper",
                                  "SELECT (new) ON postg_realtime.events TO shopper",
                                  "UPDATE ON SEQUENCE postg_realtime.event_ids TO shopper",
                                  "USAGE ON SCHEMA postg_realtime TO shopper WITH GRANT OPTION"}) {
    INFO(grant);
    shop.Run("GRANT " + grant);
    CHECK(AnyMentions(ProblemsOf(shop.dsn()), {"role shopper holds", "run pgrt install"}));
    CHECK(DefinersOpenTo(shop, "shopper") == Strings{});
    CHECK(AnyMentions(Must(Install(shop.device_options())), {"repaired: role shopper holds"}));
    CHECK(ProblemsOf(shop.dsn()) == Strings{});
    CHECK(shop.Connect("shopper").Try("SELECT new FROM postg_realtime.events").sql_state ==
          "42501");
  }
  CheckShopWorks(shop.device_options());
}

TEST_CASE("a running device takes stray privileges away, and its subscribers go on") {
  Shop shop;
  DeviceOptions options = shop.device_options();
  options.dsn = shop.dsn("courier");
  std::string grant;
  SUBCASE("blanket ones with a heartbeat") {
    options.maintain = false;
    grant = "ALL ON ALL TABLES IN SCHEMA postg_realtime";
  }
  SUBCASE("any with maintenance") {
    shop.Run("UPDATE postg_realtime.config SET rotation = '100 ms'");
    grant = "SELECT ON postg_realtime.events";
  }
  const auto device = Must(Device::Open(options));
  Consumer consumer(*device);
  const Feed& notes = consumer.Subscribe({.table = "note", .role = "shopper"});
  shop.Run("GRANT " + grant + " TO PUBLIC");
  Strings logged;
  WaitUntil("the repair", [&] {
    for (const LogRecord& record : device->TakeLogs()) logged.push_back(record.message);
    return AnyMentions(logged, {"repaired: PUBLIC holds"});
  });
  shop.WaitFor("SELECT NOT has_table_privilege('shopper', 'postg_realtime.events', 'SELECT')");
  shop.Run("INSERT INTO note VALUES (1)");
  consumer.WaitForChanges(notes, 1);
  CHECK(notes.untaken == Strings{R"(insert {"id":1})"});
}

TEST_CASE("a privilege that somebody revoked is reported, and not granted again unasked") {
  Shop shop;
  shop.Run("REVOKE USAGE ON SCHEMA postg_realtime FROM courier");
  const Strings problems = ProblemsOf(shop.dsn());
  const std::string advice = "SELECT postg_realtime.grant_device('courier')";
  CHECK(AnyMentions(problems, {"role courier lacks USAGE", advice}));
  CHECK(Must(Install(shop.device_options())) == problems);
  CHECK(ProblemsOf(shop.dsn()) == problems);
  shop.Run(advice);
  CheckShopWorks(shop.device_options());
}

TEST_CASE("grants follow a renamed role, and do not pass to a new role of a dropped one's name") {
  Shop shop;
  shop.CreateRole("temp");
  shop.Run("SELECT postg_realtime.grant_device('temp')");
  shop.superuser().Run(R"(DROP OWNED BY temp; DROP ROLE temp; ALTER ROLE courier RENAME TO runner;
                          CREATE ROLE temp)");
  CHECK(AnyMentions(Must(Install(shop.device_options())), {"role temp", "does not exist"}));
  CHECK(MayUseSchema(shop, "temp") == "f");

  Database copy({.install = false});
  RestoreDump(shop.Dump({"--no-acl"}), copy.dsn("postgres"));
  Must(Install(copy.device_options()));
  CHECK(Device::Open({.dsn = copy.dsn("runner")}).status() == absl::OkStatus());
  shop.superuser().Run("ALTER ROLE runner RENAME TO courier");
  CheckShopWorks(shop.device_options());
}

TEST_CASE("permanent subscriptions of a role that is gone are reported") {
  Shop shop;
  shop.Run("UPDATE postg_realtime.subscriptions SET role = 'departed'");
  const Strings problems = ProblemsOf(shop.dsn());
  CHECK(AnyMentions(problems, {"role departed", "does not exist", "delete them"}));
  CHECK(Must(Install(shop.device_options())) == problems);
}

TEST_CASE("the row security that keeps subscribers apart is put back") {
  Shop shop;
  const std::string policies = "SELECT p::text FROM pg_policies p ORDER BY policyname";
  const Strings before = shop.Column(policies);
  shop.Run(R"(ALTER TABLE postg_realtime.subscriptions DISABLE ROW LEVEL SECURITY;
              DROP POLICY libpgrt_devices ON postg_realtime.subscriptions;
              DROP POLICY libpgrt_own_rows ON postg_realtime.subscriptions)");
  CHECK(ProblemsOf(shop.dsn()).size() == 3);
  CHECK(Must(Install(shop.device_options())).size() == 3);
  CHECK(shop.Column(policies) == before);
  CHECK(shop.Connect("shopper").Number("SELECT count(*) FROM postg_realtime.subscriptions") == 0);
}

}  // namespace
}  // namespace pgrt::test
