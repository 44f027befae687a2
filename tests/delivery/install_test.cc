#include <fstream>
#include <latch>
#include <thread>
#include <vector>

#include "support/ping.h"

namespace pgrt::test {
namespace {

// Changes whenever a function or a relation in the schema is created, replaced or dropped.
std::string SchemaFingerprint(Connection& db) {
  return db.Value(R"(
      SELECT md5(string_agg(concat(oid, ':', xmin), ',' ORDER BY oid)) FROM (
        SELECT oid, xmin FROM pg_proc WHERE pronamespace = 'postg_realtime'::regnamespace
        UNION ALL
        SELECT oid, xmin FROM pg_class WHERE relnamespace = 'postg_realtime'::regnamespace) objects)");
}

bool HasSchema(Connection& db) {
  return db.Value("SELECT to_regnamespace('postg_realtime') IS NOT NULL") == "t";
}

TEST_CASE("a database owner who is no superuser installs by opening a device") {
  Database db({.install = false});
  REQUIRE(db.Value("SELECT rolsuper FROM pg_roles WHERE rolname = current_user") == "f");
  db.Run("CREATE TABLE ping (id int PRIMARY KEY)");
  auto device = db.OpenDevice();
  Must(device->MakeSubscribable("ping"));
  Consumer consumer(*device);
  Feed& feed = consumer.Subscribe(R"({"table": "ping"})");
  db.Run("INSERT INTO ping VALUES (1)");
  CHECK(consumer.Take(feed) == Strings{R"(insert {"id":1})"});
}

TEST_CASE_FIXTURE(PingStage, "installing again disturbs neither open writers nor subscriptions") {
  Feed& feed = consumer.Subscribe(R"({"table": "ping"})");
  Connection writer = db.Connect();
  writer.Run("BEGIN; INSERT INTO ping VALUES (1)");

  CHECK(Must(Install(db.device_options())) == Strings{});
  db.Run(std::string(InstallScript()));
  writer.Run("COMMIT");
  CHECK(consumer.Take(feed) == Strings{R"(insert {"id":1})"});
}

TEST_CASE("devices that race to install all open" * doctest::test_suite("concurrent")) {
  Database db({.install = false});
  SUBCASE("by default") {}
  SUBCASE("where transactions are serializable by default") {
    db.Run("ALTER DATABASE " + db.name() + " SET default_transaction_isolation = serializable");
  }
  constexpr int kRacers = 5;
  std::vector<absl::Status> results(kRacers);
  std::latch start(kRacers);
  std::vector<std::jthread> racers;
  racers.reserve(kRacers);
  for (size_t i = 0; i < results.size(); ++i) {
    racers.emplace_back([&, i] {
      start.arrive_and_wait();
      results[i] = Device::Open(db.device_options(absl::StrCat("racer", i))).status();
    });
  }
  racers.clear();
  for (const absl::Status& result : results) CHECK(result == absl::OkStatus());
  CHECK(db.Number("SELECT count(*) FROM postg_realtime.active_devices") == kRacers);
}

TEST_CASE("a newer schema is left alone, and refused if it breaks this release") {
  Database db;
  const std::string before = SchemaFingerprint(db);
  db.Run("INSERT INTO postg_realtime.migrations (version, breaking) VALUES (9000, false)");
  CHECK(Device::Open(db.device_options()).status() == absl::OkStatus());

  db.Run("UPDATE postg_realtime.migrations SET breaking = true WHERE version = 9000");
  const Error newer = {Code::kFailedPrecondition, {"newer"}};
  CHECK(Install(db.device_options()).status() == newer);
  DeviceOptions options = db.device_options();
  CHECK(Device::Open(options).status() == newer);
  options.install = false;
  CHECK(Device::Open(options).status() == newer);
  CHECK(SchemaFingerprint(db) == before);
}

TEST_CASE("somebody else's schema of the same name is neither changed nor dropped") {
  Database db({.install = false});
  db.Run(R"(CREATE SCHEMA postg_realtime;
            CREATE TABLE postg_realtime.subscriptions (id text);
            CREATE TABLE postg_realtime.migrations (version int, breaking boolean))");
  const std::string before = SchemaFingerprint(db);
  const Error foreign = {Code::kFailedPrecondition, {"postg_realtime"}};
  CHECK(Install(db.device_options()).status() == foreign);
  CHECK(Device::Open(db.device_options()).status() == foreign);
  CHECK(Uninstall(db.device_options()) == foreign);
  CHECK_FALSE(db.Try(std::string(InstallScript())).ok());
  CHECK(SchemaFingerprint(db) == before);
}

TEST_CASE("the install script works through psql, twice, for a device that does not install") {
  Database db({.install = false});
  DeviceOptions options = db.device_options();
  options.install = false;
  CHECK(Device::Open(options).status() == Error{Code::kFailedPrecondition, {"install"}});
  CHECK_FALSE(HasSchema(db));

  const std::string script = NewScratchFolder() / "install.sql";
  std::ofstream(script) << InstallScript();
  RunCommand({PostgresProgram("psql"), "--no-psqlrc", "--set=ON_ERROR_STOP=1", "--file", script,
              "--file", script, db.dsn()});
  db.CreateSubscribable("ping", "id int PRIMARY KEY");
  auto device = Must(Device::Open(options));
  Consumer consumer(*device);
  Feed& feed = consumer.Subscribe(R"({"table": "ping"})");
  db.Run("INSERT INTO ping VALUES (1)");
  CHECK(consumer.Take(feed) == Strings{R"(insert {"id":1})"});
}

TEST_CASE("a role that may not create the schema is refused") {
  Database db({.install = false});
  db.CreateRole("visitor");
  CHECK(Install({.dsn = db.dsn("visitor")}).status() == Error{Code::kPermissionDenied});
  CHECK_FALSE(HasSchema(db));
}

TEST_CASE("uninstalling leaves the user's tables as they were, and ends subscriptions") {
  PingDatabase db;
  auto device = db.OpenDevice();
  auto stream = Must(device->OpenStream());
  const Subscription subscription = Must(stream->Subscribe({.table = "ping"}));
  db.Run("INSERT INTO ping VALUES (1)");

  Must(Uninstall(db.device_options()));
  CHECK(Uninstall(db.device_options()) == absl::OkStatus());
  db.Run("INSERT INTO ping VALUES (2)");
  CHECK(db.Number("SELECT count(*) FROM pg_trigger WHERE tgrelid = 'ping'::regclass") == 0);
  WaitUntil("an error batch", [&] {
    const std::optional<Batch> batch = Must(stream->Next(10ms));
    return batch && batch->kind() == BatchKind::kError;
  });
  CHECK_FALSE(HasSchema(db));
}

}  // namespace
}  // namespace pgrt::test
