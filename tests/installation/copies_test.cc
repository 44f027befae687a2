#include <algorithm>

#include "installation/shop.h"

namespace pgrt::test {
namespace {

// A fixture: a shop, and an empty database on the same server.
struct ShopAndCopy {
  Shop shop;
  Database copy{{.install = false}};
};

// The faults that `status` says a repair would mend, in the words of that repair's warnings.
Strings AsRepairs(Strings problems) {
  for (std::string& problem : problems) {
    problem = "repaired: " + problem.substr(0, problem.rfind("; run pgrt install"));
  }
  std::sort(problems.begin(), problems.end());
  return problems;
}

Strings RepairsAmong(Strings messages) {
  std::erase_if(messages, [](const std::string& line) { return !line.starts_with("repaired: "); });
  std::sort(messages.begin(), messages.end());
  return messages;
}

TEST_CASE_FIXTURE(ShopAndCopy, "a whole dump restores to a healthy copy") {
  const std::string target = copy.dsn("postgres");
  SUBCASE("plain") { RestoreDump(shop.Dump({}), target); }
  SUBCASE("custom, in parallel, without comments") {
    RestoreDump(shop.Dump({"--format=custom", "--no-comments"}), target, {"--jobs=2"});
  }
  SUBCASE("without owners, by the new owner") {
    RestoreDump(shop.Dump({"--no-owner", "--inserts"}), copy.dsn());
  }
  SUBCASE("over an earlier restore") {
    const std::string dump = shop.Dump({"--format=custom"});
    RestoreDump(dump, target);
    Must(Install(copy.device_options()));
    RestoreDump(dump, target, {"--clean"});
  }
  SUBCASE("the schema first, and then the data") {
    RestoreDump(shop.Dump({"--schema-only"}), target);
    RestoreDump(shop.Dump({"--data-only", "--disable-triggers"}), target);
  }
  CheckShopWorks(copy.device_options());
  CHECK(Must(copy.OpenDevice("hooks")->ListPermanent()).size() == 1);
}

TEST_CASE_FIXTURE(ShopAndCopy, "status, install and a device agree on what a dump has left out") {
  Strings flags;
  std::string expected;
  SUBCASE("all rows") {
    flags = {"--schema-only"};
    expected = "tables has lost rows";
  }
  SUBCASE("some tables' rows") {
    flags = {"--exclude-table-data=postg_realtime.(history|ring|event_ids)"};
    expected = "event_ids was reset";
  }
  SUBCASE("privileges") {
    flags = {"--no-acl"};
    expected = "PUBLIC holds";
  }
  const std::string dump = shop.Dump(flags);
  Database other({.install = false});
  for (Database* target : {&copy, &other}) {
    RestoreDump(dump, target->dsn("postgres"));
    target->Run("GRANT SELECT ON item, note TO shopper");
  }
  const Strings problems = ProblemsOf(copy.dsn());
  CHECK(AnyMentions(problems, {expected, "run pgrt install"}));

  CHECK(RepairsAmong(Must(Install(copy.device_options()))) == AsRepairs(problems));
  CheckShopWorks(copy.device_options());

  DeviceOptions options = other.device_options();
  options.install = false;
  Strings logged;
  for (const LogRecord& record : Must(Device::Open(options))->TakeLogs()) {
    logged.push_back(record.message);
  }
  CHECK(RepairsAmong(logged) == AsRepairs(problems));
  CheckShopWorks(other.device_options());
}

TEST_CASE_FIXTURE(ShopAndCopy, "migrations go on after a schema-only dump, before any repair") {
  shop.Run("ALTER TABLE item RENAME TO goods");
  RestoreDump(shop.Dump({"--schema-only"}), copy.dsn("postgres"));
  copy.Run("INSERT INTO goods VALUES (1, 10, 5)");
  SUBCASE("with a new table") {}
  SUBCASE("with one that is captured already") {
    copy.Run(R"(SELECT postg_realtime.make_subscribable('goods', 'price > 0', '{id,price}',
                                                        check_rls => false))");
  }
  copy.CreateSubscribable("late", "id int PRIMARY KEY");
  copy.Run("ALTER TABLE goods RENAME TO item");

  const auto device = copy.OpenDevice();
  Consumer consumer(*device);
  Feed& late = consumer.Subscribe({.table = "late"});
  CheckShopWorks(copy.device_options());
  copy.Run("INSERT INTO late VALUES (7)");
  CHECK(consumer.Take(late, 1) == Strings{R"(insert {"id":7})"});
}

TEST_CASE_FIXTURE(ShopAndCopy, "a device that opens during a restore does not spoil it") {
  const std::string dump = shop.Dump({"--format=custom"});
  for (const std::string section : {"pre-data", "data"}) {
    RestoreDump(dump, copy.dsn("postgres"), {"--section", section});
    CHECK(Device::Open(copy.device_options()).status() ==
          Error{Code::kFailedPrecondition, {"let the restore finish"}});
    CHECK(AnyMentions(ProblemsOf(copy.dsn()), {"let the restore finish"}));
  }
  RestoreDump(dump, copy.dsn("postgres"), {"--section=post-data"});
  CheckShopWorks(copy.device_options());
}

TEST_CASE_FIXTURE(ShopAndCopy, "another database's log, loaded as data, is never delivered") {
  RestoreDump(shop.Dump({"--schema-only"}), copy.dsn("postgres"));
  const auto device = copy.OpenDevice();
  Consumer consumer(*device);
  Feed& items = consumer.Subscribe({.table = "item"});
  // The rows that the copy has already are refused, and psql goes on.
  RunCommand({PostgresProgram("psql"), "--no-psqlrc", "--dbname", copy.dsn("postgres"), "--file",
              shop.Dump({"--data-only", "--disable-triggers"})});
  consumer.PollUntil("a gap for the load", [&] { return AnyMentions(items.untaken, {"rewound"}); });
  CHECK(copy.Number("SELECT count(*) FROM postg_realtime.events WHERE op = 'I'") == 0);
  CHECK(items.changes.empty());
  CheckShopWorks(copy.device_options());
}

TEST_CASE("a dump restores where its granted roles are absent") {
  Database copy({.install = false});
  std::string dump;
  {
    Shop shop;
    dump = shop.Dump({"--no-acl"});
  }
  REQUIRE(copy.Value("SELECT to_regrole('shopper')") == "NULL");
  RestoreDump(dump, copy.dsn("postgres"));
  const Strings advice = {"role shopper", "does not exist", "grant_subscriber"};
  CHECK(AnyMentions(ProblemsOf(copy.dsn()), advice));
  CHECK(AnyMentions(Must(Install(copy.device_options())), advice));
  CHECK(ProblemsOf(copy.dsn()) == Strings{});

  copy.CreateRole("shopper");
  copy.CreateRole("courier", "IN ROLE shopper");
  copy.Run(
      R"(SELECT postg_realtime.grant_subscriber('shopper'), postg_realtime.grant_device('courier');
              GRANT SELECT ON item, note TO shopper)");
  CheckShopWorks(copy.device_options());
}

TEST_CASE_FIXTURE(ShopAndCopy, "a dump may leave out a captured table") {
  shop.CreateSubscribable("audit", "id int PRIMARY KEY");
  RestoreDump(shop.Dump({"--exclude-table=audit", "--exclude-table-data=postg_realtime.tables"}),
              copy.dsn("postgres"));
  Must(Install(copy.device_options()));
  CheckShopWorks(copy.device_options());
  CHECK(Must(copy.OpenDevice("hooks")->ListPermanent()).size() == 1);
}

TEST_CASE_FIXTURE(ShopAndCopy, "a dump without the library's schema can be captured anew") {
  // Only the triggers fail, as their functions are missing.
  RestoreDump(shop.Dump({"--exclude-schema=postg_realtime"}), copy.dsn("postgres"),
              {"--set=ON_ERROR_STOP=0"});
  CHECK(copy.JsonRows("TABLE item") == shop.JsonRows("TABLE item"));
  Must(Install({.dsn = copy.dsn(), .subscribable_roles = {"shopper"}}));
  copy.Run(R"(
    SELECT postg_realtime.make_subscribable('item', 'price > 0', '{id,price}', check_rls => false);
    SELECT postg_realtime.grant_device('courier');
    CREATE POLICY anybody ON postg_realtime.subscriptions USING (true))");
  const auto device = copy.OpenDevice();
  copy.WaitFor("SELECT count(*) = 1 FROM postg_realtime.tables WHERE table_name = 'note'");
  CheckShopWorks(copy.device_options());
}

TEST_CASE("a running device tells its subscribers when a template's copy replaces its database") {
  Shop shop;
  Connection admin(shop.cluster().dsn());
  const auto device = shop.OpenDevice();
  Consumer consumer(*device);
  Feed& notes = consumer.Subscribe({.table = "note"});
  admin.Run("ALTER DATABASE " + shop.name() + " ALLOW_CONNECTIONS false");
  admin.WaitFor(
      "SELECT count(pg_terminate_backend(pid)) = 0 FROM pg_stat_activity WHERE datname = '" +
      shop.name() + "'");
  admin.Run("CREATE DATABASE cloned OWNER " + shop.owner() + " TEMPLATE " + shop.name());
  admin.Run("DROP DATABASE " + shop.name());
  admin.Run("ALTER DATABASE cloned RENAME TO " + shop.name());
  shop.Reconnect();

  CHECK(consumer.Take(notes, 1) == Strings{"gap rewound"});
  CheckShopWorks(shop.device_options());
  CHECK(consumer.Take(notes, 1) == Strings{R"(insert {"id":103})"});
}

TEST_CASE("a restore over a running device's database ends in a gap or an error") {
  Shop shop;
  const std::string dump = shop.Dump({"--format=custom"});
  const auto device = shop.OpenDevice();
  Consumer consumer(*device);
  const Feed& notes = consumer.Subscribe({.table = "note"});
  // Postgres may end either side of a deadlock between the restore and the device's reads.
  WaitUntil("the restore", [&] {
    return Process({PostgresProgram("pg_restore"), "--clean", "--single-transaction", "--dbname",
                    shop.dsn("postgres"), dump})
               .Wait() == 0;
  });
  consumer.PollUntil("news of the restore", [&] { return !notes.untaken.empty(); });
  CHECK((notes.ended() || notes.untaken.front().starts_with("gap")));
  CheckShopWorks(shop.device_options());
}

TEST_CASE("a whole cluster moves with its settings, roles and permanent subscriptions") {
  const std::unique_ptr<Cluster> old_cluster = Cluster::Private();
  // So that the roles have other OIDs after a restore.
  Connection(old_cluster->dsn()).Run("CREATE ROLE passing; DROP ROLE passing");
  const Shop shop({.cluster = old_cluster.get()});
  std::unique_ptr<Cluster> moved;
  SUBCASE("by pg_dumpall") {
    const std::string dump = NewScratchFolder() / "dump";
    RunCommand({PostgresProgram("pg_dumpall"), "--file", dump, "--dbname", old_cluster->dsn()});
    moved = Cluster::Private();
    // It always fails to create the superuser.
    RestoreDump(dump, moved->dsn(), {"--set=ON_ERROR_STOP=0"});
  }
  SUBCASE("by pg_upgrade") { moved = Cluster::UpgradedFrom(*old_cluster); }
  DeviceOptions options = shop.DeviceOptionsAt(moved->port());
  CheckShopWorks(options);

  options.device_id = "hooks";
  const auto device = Must(Device::Open(options));
  Consumer consumer(*device);
  Feed& hook = consumer.Subscribe(Must(device->ListPermanent()).at(0));
  consumer.WaitForChanges(hook, 1);
  CHECK(hook.untaken.front() == "gap rewound");
  CHECK(hook.untaken.back() == R"(insert {"id":102,"price":20})");
}

TEST_CASE_FIXTURE(ShopAndCopy, "installing warns a pg_read_all_data role of how to dump") {
  shop.CreateRole("backup", "IN ROLE pg_read_all_data");
  const std::string dump = NewScratchFolder() / "dump";
  Strings command = {PostgresProgram("pg_dump"), "--file", dump, "--dbname", shop.dsn("backup")};
  REQUIRE(Process(command).Wait() != 0);
  CHECK(AnyMentions(Must(Install(shop.device_options())),
                    {"pg_dump", "ALTER ROLE backup BYPASSRLS", "--enable-row-security"}));
  SUBCASE("by the attribute") {
    shop.superuser().Run("ALTER ROLE backup BYPASSRLS");
    CHECK(Must(Install(shop.device_options())) == Strings{});
  }
  SUBCASE("by the flag") { command.emplace_back("--enable-row-security"); }
  RunCommand(command);
  RestoreDump(dump, copy.dsn("postgres"));
  CHECK(copy.Column("SELECT name FROM postg_realtime.subscriptions") == Strings{"crm"});
}

}  // namespace
}  // namespace pgrt::test
