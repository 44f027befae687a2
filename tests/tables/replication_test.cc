#include "support/stage.h"

namespace pgrt::test {
namespace {

TEST_CASE_FIXTURE(Stage, "writes in the replica role are captured only by option") {
  db.CreateSubscribable("plain", "id int PRIMARY KEY");
  db.Run("CREATE TABLE fed (id int PRIMARY KEY) PARTITION BY RANGE (id)");
  Must(device->MakeSubscribable("fed", {.capture_replicated = true}));
  db.Run("CREATE TABLE fed_all PARTITION OF fed DEFAULT");
  Feed& plain = Where("plain", "");
  Feed& fed = Where("fed", "");
  db.superuser().Run(
      "SET session_replication_role = replica;"
      "INSERT INTO plain VALUES (1); INSERT INTO fed VALUES (1)");
  CHECK(consumer.Take(plain) == Strings{});
  CHECK(consumer.Take(fed, 1) == Strings{R"(insert {"id":1})"});

  Must(Install(db.device_options()));
  db.superuser().Run("DELETE FROM fed");
  CHECK(consumer.Take(fed, 1) == Strings{R"(delete {"id":1})"});

  Must(device->MakeSubscribable("fed"));
  consumer.Take(fed, 1);
  db.superuser().Run("INSERT INTO fed VALUES (2)");
  CHECK(consumer.Take(fed) == Strings{});
}

TEST_CASE("a table fed by logical replication delivers the copy and every change") {
  // A private server, as a database with a subscription or a slot cannot simply be dropped.
  const std::unique_ptr<Cluster> cluster = Cluster::Private();
  Connection source(cluster->dsn());
  Connection target(cluster->dsn("template1"));
  const std::string create = "CREATE TABLE feed (id int PRIMARY KEY, v int);";
  source.Run(create + "INSERT INTO feed VALUES (1, 1); CREATE PUBLICATION source FOR TABLE feed");
  source.Run("SELECT pg_create_logical_replication_slot('target', 'pgoutput')");
  source.Run("ALTER SYSTEM SET wal_retrieve_retry_interval = 10");
  source.Run("SELECT pg_reload_conf()");
  target.Run(create);

  const std::unique_ptr<Device> device = Must(Device::Open({.dsn = cluster->dsn("template1")}));
  Must(device->MakeSubscribable("feed", {.row_filter = "v > 0", .capture_replicated = true}));
  Consumer consumer(*device);
  Feed& feed = consumer.Subscribe(SubscriptionSpec{.table = "feed"});
  target.Run("CREATE SUBSCRIPTION target CONNECTION '" + cluster->dsn() +
             "' PUBLICATION source WITH (create_slot = false)");
  CHECK(consumer.Take(feed, 1) == Strings{R"(insert {"id":1,"v":1})"});

  source.Run(R"(INSERT INTO feed VALUES (2, 0), (3, 3); UPDATE feed SET v = 2 WHERE id < 3;
                DELETE FROM feed WHERE id = 3; TRUNCATE feed)");
  CHECK(consumer.Take(feed, 5) == Strings{R"(insert {"id":3,"v":3})", R"(update {"id":1,"v":2})",
                                          R"(insert {"id":2,"v":2})", R"(delete {"id":3,"v":3})",
                                          "truncate"});
}

TEST_CASE_FIXTURE(Stage, "disabled or missing triggers are reported, and subscribers are told") {
  db.CreateSubscribable("muted", "id int PRIMARY KEY");
  db.CreateSubscribable("stripped", "id int PRIMARY KEY");
  Feed& muted = Where("muted", "");
  Feed& stripped = Where("stripped", "");
  db.Run("ALTER TABLE muted DISABLE TRIGGER USER; INSERT INTO muted VALUES (1)");
  db.Run(db.Value(R"(SELECT string_agg(format('DROP TRIGGER %I ON stripped;', tgname), '')
                     FROM pg_trigger WHERE tgrelid = 'stripped'::regclass)") +
         "INSERT INTO stripped VALUES (1)");
  consumer.PollUntil("gaps or errors",
                     [&] { return !muted.untaken.empty() && !stripped.untaken.empty(); });
  CHECK(Contains(absl::StrJoin(Must(ReadStatus(db.device_options())).problems, "\n"), "muted"));

  Must(device->MakeSubscribable("muted"));
  Must(device->MakeSubscribable("stripped"));
  CHECK(Must(ReadStatus(db.device_options())).problems == Strings{});
}

}  // namespace
}  // namespace pgrt::test
