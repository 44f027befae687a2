#include "pg/dial.h"

#include <dlfcn.h>
#include <netdb.h>

#include <fstream>
#include <future>

#include "support/ping.h"
#include "support/proxy.h"

// Gives the name "pair.test" two loopback addresses. This definition takes the place of the C
// library's throughout the program, since a test cannot add to /etc/hosts.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int getaddrinfo(const char* name, const char* service, const addrinfo* hints,
                           addrinfo** found) {
  static const auto real =
      reinterpret_cast<decltype(&getaddrinfo)>(dlsym(RTLD_NEXT, "getaddrinfo"));
  if (name == nullptr || std::string_view(name) != "pair.test") {
    return real(name, service, hints, found);
  }
  const int error = real("127.0.0.2", service, hints, found);
  return error != 0 ? error : real("127.0.0.1", service, hints, &(*found)->ai_next);
}

namespace pgrt::test {
namespace {

// Takes connections and never answers.
struct SilentHost : Proxy {
  explicit SilentHost(const LoopbackPlace& place = {}) : Proxy(Cluster::Shared().port(), place) {
    Stall();
  }
};

// No host and no port.
std::string LoginTo(const Database& db) {
  return absl::StrCat("dbname=", db.name(), " user=", db.owner(),
                      " sslmode=disable gssencmode=disable ");
}

std::string TwoHosts(int first_port, int second_port) {
  return absl::StrCat("host=127.0.0.1,127.0.0.1 port=", first_port, ",", second_port, " ");
}

int PortReached(const std::string& dsn) {
  return std::stoi(PQport(Must(internal::Dial(dsn, kPatience, nullptr)).get()));
}

TEST_CASE("a device waits for a silent first host only once") {
  PingDatabase db;
  const SilentHost silent;
  DeviceOptions options = db.device_options();
  options.dsn = LoginTo(db) + TwoHosts(silent.port(), db.cluster().port()) + "connect_timeout=2";
  auto device = Must(Device::Open(options));
  Consumer consumer(*device);
  Feed& feed = consumer.Subscribe({.table = "ping", .initial = true});
  consumer.WaitFor(feed, BatchKind::kReady);
  db.Insert(1);
  CHECK(consumer.Take(feed, 1) == Pings(1, 1));
  Must(device->Close());
  CHECK(silent.connections_accepted() == 1);
}

TEST_CASE("connect_timeout limits the wait, and the error tells of every host") {
  const SilentHost silent;
  const ReservedPort closed;
  const std::string dsn = TwoHosts(silent.port(), closed.number());
  CHECK(ReadStatus({.dsn = dsn + "connect_timeout=1"}).status() ==
        Error{Code::kUnavailable,
              {absl::StrCat("within 1000 ms from \"127.0.0.1\", port ", silent.port()),
               absl::StrCat("port ", closed.number(), " failed")}});
  CHECK(ReadStatus({.dsn = dsn + "connect_timeout=soon"}).status() ==
        Error{Code::kInvalidArgument, {"connect_timeout"}});
  CHECK(ReadStatus({.dsn = dsn + "port=1,2,3"}).status() ==
        Error{Code::kInvalidArgument, {"different numbers"}});
}

TEST_CASE("a host list fails over from the environment and from a service file") {
  Database db;
  const SilentHost silent;
  const std::string ports = absl::StrCat(silent.port(), ",", db.cluster().port());
  Strings command = {"env", "-u", "PGHOSTADDR", "-u", "PGSERVICE"};
  SUBCASE("PGHOST") {
    command.insert(command.end(),
                   {"PGHOST=127.0.0.1,localhost", "PGPORT=" + ports, "PGCONNECT_TIMEOUT=2"});
  }
  SUBCASE("a service") {
    const std::string file = NewScratchFolder() / "services";
    std::ofstream(file) << "[app]\nhost=127.0.0.1,localhost\nconnect_timeout=2\nport=" << ports;
    command.insert(command.end(), {"PGSERVICEFILE=" + file, "PGSERVICE=app"});
  }
  command.insert(command.end(), {CliPath(), "maintain", "--dsn=" + LoginTo(db)});
  RunCommand(command);
  CHECK(silent.connections_accepted() == 1);
}

TEST_CASE("a name fails over to its second address") {
  Database db({.install = false});
  const Proxy second(db.cluster().port());
  const SilentHost first({.last_byte = 2, .port = second.port()});
  const internal::RawConnection connection = Must(internal::Dial(
      absl::StrCat(LoginTo(db), "host=pair.test connect_timeout=2 port=", second.port()), kPatience,
      nullptr));
  CHECK(std::string(PQhost(connection.get())) == "pair.test");
  CHECK(first.connections_accepted() == 1);
  CHECK(second.connections_accepted() == 1);
}

TEST_CASE("target_session_attrs picks among the hosts, and a lapse does not favour a standby") {
  const auto primary = Cluster::Private();
  const auto standby = Cluster::StandbyOf(*primary);
  Proxy proxy(primary->port());
  const std::string login = "dbname=postgres user=postgres sslmode=disable connect_timeout=2 ";
  const std::string standby_first = login + TwoHosts(standby->port(), proxy.port());
  const std::string primary_first = login + TwoHosts(proxy.port(), standby->port());
  CHECK(PortReached(standby_first) == standby->port());
  CHECK(PortReached(standby_first + "target_session_attrs=primary") == proxy.port());
  CHECK(PortReached(standby_first + "target_session_attrs=read-write") == proxy.port());
  CHECK(PortReached(primary_first + "target_session_attrs=prefer-standby") == standby->port());
  proxy.Stall();
  CHECK(PortReached(primary_first) == standby->port());
  proxy.Flow();
  CHECK(PortReached(primary_first) == proxy.port());
}

TEST_CASE("a refused login is not tried on the next host") {
  const Proxy second(Cluster::Shared().port());
  CHECK(ReadStatus({.dsn = TwoHosts(Cluster::Shared().port(), second.port()) + "user=nobody_here"})
            .status() == Error{Code::kPermissionDenied, {"nobody_here"}});
  CHECK(second.connections_accepted() == 0);
}

TEST_CASE("stopping ends a wait for a silent host, and tries no other") {
  const SilentHost first;
  const SilentHost second;
  const auto stop = Must(internal::Pipe::Create());
  auto dialled = std::async(std::launch::async, [&] {
    return internal::Dial(TwoHosts(first.port(), second.port()), kPatience, stop.get()).status();
  });
  WaitUntil("the attempt",
            [&] { return first.connections_accepted() + second.connections_accepted() > 0; });
  stop->Raise();
  CHECK(dialled.get() == Error{Code::kCancelled});
  CHECK(first.connections_accepted() + second.connections_accepted() == 1);
}

TEST_CASE("quotes and backslashes in a value reach the server") {
  const internal::RawConnection connection = Must(internal::Dial(
      Cluster::Shared().dsn() + R"( application_name='it\'s a \\ port=1')", kPatience, nullptr));
  CHECK(std::string(PQparameterStatus(connection.get(), "application_name")) ==
        R"(it's a \ port=1)");
}

TEST_CASE("an unknown parameter is named, unless it could be part of a password") {
  const std::pair<const char*, const char*> cases[] = {
      {"postgresql://app:hunter2@127.0.0.1:1/app?schema=public", "\"schema\""},
      {"postgres://app:hunter2@127.0.0.1:1/app?ssl=true&pgbouncer=true", "\"pgbouncer\""},
      {"postgresql://127.0.0.1:1/?password=hunter2&user=app&schema=public", "\"schema\""},
      {"sslmod = require host=127.0.0.1 password=hunter2", "\"sslmod\""},
      {"host=127.0.0.1 password='a hunter2=b' schema=public", "\"schema\""},
      {"host=127.0.0.1 password=a hunter2=b", "right after the password"},
      {"host=127.0.0.1 password= a=b hunter2=b", "right after the password"},
      {"host=127.0.0.1 password='a hunter2=b", "not a valid"},
      {"host=127.0.0.1 password=a hunter2 b=c", "not a valid"},
      {"postgresql://127.0.0.1:1/app?password=a&hunter2=b", "right after the password"},
      {"postgresql://app:a/b?hunter2=c@127.0.0.1:1/app", "percent-encoded"},
      {"postgresql://app:hunter2%zz@127.0.0.1:1/app?schema=public", "percent-encoded"},
      {"postgresql://app:a@hunter2@127.0.0.1:1/app", "percent-encoded"},
  };
  for (const auto& entry : cases) {
    const std::string dsn = entry.first;
    CAPTURE(dsn);
    const absl::Status status = Device::Open({.dsn = dsn}).status();
    CHECK(status == Error{Code::kInvalidArgument, {entry.second}});
    CHECK_FALSE(Contains(status.ToString(), "hunter2"));
  }
}

}  // namespace
}  // namespace pgrt::test
