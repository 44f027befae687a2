#include <future>

#include "pg/connection.h"
#include "pg/session.h"
#include "support/ping.h"
#include "support/pooler.h"
#include "support/proxy.h"

namespace pgrt::test {
namespace {

// Each test runs directly, and again through PgBouncer.
struct Route {
  explicit Route(Database& db) : port(db.cluster().port()) {
    SUBCASE("directly") {}
    SUBCASE("through PgBouncer") { port = pooler.emplace(db, 20).port(); }
  }

  std::optional<Pooler> pooler;
  int port;
};

constexpr char kLockWaiters[] =
    "FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";

TEST_CASE("a statement that waits too long for a lock ends, and its backend serves the next") {
  PingDatabase db;
  const Route route(db);
  Connection holder = db.Connect();
  holder.Run("BEGIN; LOCK ping");
  internal::Monitor monitor;
  internal::Connection connection(db.DsnAt(route.port), 1500ms, monitor, nullptr);
  const absl::Status status = connection.Read("SELECT FROM ping").status();
  CHECK(status == Error{Code::kUnavailable, {"network_timeout_ms"}});
  CHECK(SqlState(status) == "57014");
  CHECK(connection.connected());
  CHECK(db.Number(absl::StrCat("SELECT count(*) ", kLockWaiters)) == 0);
  Must(connection.Read("SELECT 1"));
}

TEST_CASE("a pipeline that meets a lock gives up once, not once for each transaction") {
  PingDatabase db;
  Connection holder = db.Connect();
  holder.Run("BEGIN; LOCK ping");
  internal::Monitor monitor;
  internal::Connection connection(db.dsn(), 1500ms, monitor, nullptr);
  const internal::Transaction reads[] = {internal::Transaction::Read({{"TABLE ping"}}),
                                         internal::Transaction::Read({{"TABLE ping"}}),
                                         internal::Transaction::Read({{"SELECT 1"}})};
  for (const auto& result : connection.RunAll(reads)) {
    CHECK(result.status() == Error{Code::kUnavailable, {"network_timeout_ms"}});
  }
  db.WaitFor(absl::StrCat("SELECT count(*) = 0 ", kLockWaiters));
}

TEST_CASE("a device that keeps giving up on a lock gains no backends") {
  PingDatabase db;
  DeviceOptions options = db.device_options();
  options.dsn += " application_name=blocked";
  options.network_timeout_ms = 1000;
  auto device = Must(Device::Open(options));
  Consumer consumer(*device);
  Feed& feed = consumer.Subscribe({.table = "ping"});
  db.Insert(1);
  consumer.WaitForChanges(feed, 1);

  Connection holder = db.Connect();
  holder.Run("BEGIN; LOCK postg_realtime.tables");
  const std::string locked_at = db.Value("SELECT clock_timestamp()");
  const std::string later = absl::StrCat("'", locked_at, "'::timestamptz + '2s'");
  db.WaitFor(absl::StrCat("SELECT count(*) > 0 ", kLockWaiters, " AND query_start > ", later));
  db.WaitFor(absl::StrCat("SELECT count(*) = 0 ", kLockWaiters, " AND query_start < ", later));
  holder.Run("ROLLBACK");
  db.Insert(2);
  CHECK(consumer.Take(feed, 2) == Pings(1, 2));
}

TEST_CASE("a statement ends when its connection is stopped") {
  PingDatabase db;
  const Route route(db);
  Connection holder = db.Connect();
  holder.Run("BEGIN; LOCK ping");
  internal::Monitor monitor;
  const auto stop = Must(internal::Pipe::Create());
  internal::Connection connection(db.DsnAt(route.port), 10 * kPatience, monitor, stop.get());
  auto read =
      std::async(std::launch::async, [&] { return connection.Read("TABLE ping").status(); });
  db.WaitFor(absl::StrCat("SELECT count(*) = 1 ", kLockWaiters));
  stop->Raise();
  CHECK(read.get() == Error{Code::kCancelled});
  db.WaitFor(absl::StrCat("SELECT count(*) = 0 ", kLockWaiters));
}

TEST_CASE("a backend that the network has cut off is ended by its successor") {
  Database db({.install = false});
  Proxy proxy(db.cluster().port());
  internal::Monitor monitor;
  internal::Connection connection(db.DsnAt(proxy.port()), 1500ms, monitor, nullptr);
  const int64_t pid = Must(connection.Read("SELECT pg_backend_pid()")).Integer(0, 0);
  const std::string alive =
      absl::StrCat("EXISTS (SELECT FROM pg_stat_activity WHERE pid = ", pid, ")");
  proxy.Silence();
  CHECK(connection.Read("SELECT 1").status() == Error{Code::kUnavailable, {"did not answer"}});
  REQUIRE(db.Value("SELECT " + alive) == "t");
  Must(connection.Read("SELECT 1"));
  db.WaitFor("SELECT NOT " + alive);
}

TEST_CASE("a backend that merely has the process id of an abandoned one is left alone") {
  Database db({.install = false});
  internal::Monitor monitor;
  internal::Connection connection(db.dsn(), kPatience, monitor, nullptr);
  const auto terminated = [&](const internal::Backend& backend) {
    return Must(connection.Run(internal::Transaction::Read({TerminateBackend(backend)}))).rows();
  };
  const std::string earlier = db.Value("SELECT extract(epoch FROM clock_timestamp())");
  Connection other = db.Connect();
  const Strings facts = other.Run(internal::IdentifyBackend().sql).at(0);
  CHECK(terminated({facts[0], facts[1], earlier}) == 0);
  CHECK(terminated({facts[0], earlier, facts[2]}) == 0);
  CHECK(terminated({facts[0], facts[1], facts[2]}) == 1);
}

// Connections that exist already keep their own.
void SetShortTimeouts(Database& db) {
  Strings names = {"statement_timeout", "lock_timeout", "idle_in_transaction_session_timeout"};
  if (db.cluster().major_version() >= 17) names.emplace_back("transaction_timeout");
  for (const std::string& name : names) {
    db.Run(absl::StrCat("ALTER DATABASE ", db.name(), " SET ", name, " = 200"));
  }
}

TEST_CASE("the database's own timeouts end no statement or transaction, and stay for others" *
          doctest::test_suite("versions")) {
  PingDatabase db;
  Connection holder = db.Connect();
  SetShortTimeouts(db);
  const Route route(db);
  internal::Monitor monitor;
  internal::Connection connection(db.DsnAt(route.port), kPatience, monitor, nullptr);

  holder.Run("BEGIN; LOCK ping");
  auto read =
      std::async(std::launch::async, [&] { return connection.Read("TABLE ping").status(); });
  db.WaitFor(
      absl::StrCat("SELECT count(*) = 1 ", kLockWaiters, " AND now() > query_start + '0.3s'"));
  holder.Run("ROLLBACK");
  CHECK(read.get() == absl::OkStatus());

  Must(connection.Execute({{"BEGIN"}}, 0ms));
  db.Run("SELECT pg_sleep(0.3)");
  Must(connection.Execute({{"SELECT pg_sleep(0.3)"}, {"COMMIT"}}, 0ms));
  CHECK(Connection(db.DsnAt(route.port)).Value("SHOW statement_timeout") == "200ms");
}

TEST_CASE("patience extends the server's timeout, and the caller's own timeout is a verdict") {
  Database db({.install = false});
  const Route route(db);
  internal::Monitor monitor;
  internal::Connection connection(db.DsnAt(route.port), 10'000ms, monitor, nullptr);
  const internal::Statement show = {"SELECT current_setting('statement' || '_timeout')"};
  internal::Transaction read = internal::Transaction::Read({show});
  read.patience = 5000ms;
  CHECK(Must(connection.Run(read)).Text(0, 0) == "14s");
  CHECK(Must(connection.Execute({{"BEGIN"}, show}, 2000ms)).Text(0, 0) == "11s");
  CHECK(Must(connection.Execute({show}, 0ms)).Text(0, 0) == "9s");
  Must(connection.Execute({{"SET LOCAL statement_timeout = 20"}}, 0ms));
  CHECK(connection.Execute({{"SELECT pg_sleep(9)"}}, 1000ms).status() ==
        Error{Code::kDeadlineExceeded});
  read.statements = {{"SELECT set_config($1, '20', true)", {"statement_timeout"}},
                     {"SELECT pg_sleep(9)"}};
  CHECK(connection.Run(read).status() == Error{Code::kDeadlineExceeded});
  CHECK(Must(connection.Run(internal::Transaction::Read({show}))).Text(0, 0) == "9s");
}

TEST_CASE("a device works in a database with every timeout short") {
  PingDatabase db;
  SetShortTimeouts(db);
  db.Run("ALTER DATABASE " + db.name() + " SET idle_session_timeout = 200");
  db.Insert(1, 300);
  auto device = db.OpenDeviceWithPagesOf(10);
  Consumer consumer(*device, {.max_queued_items = 20});
  const Feed& feed = consumer.Subscribe({.table = "ping", .initial = true});
  db.WaitFor(
      "SELECT count(*) = 1 FROM pg_stat_activity WHERE datname = current_database() AND "
      "state = 'idle in transaction' AND now() > state_change + '0.5s'");
  db.Insert(301);
  const Feed& later = consumer.Subscribe({.table = "ping", .initial = true});
  CHECK(consumer.Compare(feed, db.JsonRows("TABLE ping")) == Strings{});
  CHECK(consumer.Compare(later, db.JsonRows("TABLE ping")) == Strings{});
  CHECK(device->statistics().reconnects == 0);
}

}  // namespace
}  // namespace pgrt::test
