#include <filesystem>

#include "pg/connection.h"
#include "support/testing.h"

namespace pgrt::test {
namespace {

// Runs tls_proxy.py, with a certificate for the name "localhost".
class TlsProxy {
 public:
  explicit TlsProxy(const Database& db) : db_(db) {
    const std::string key = folder_ / "key.pem";
    RunCommand({"openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
                "-nodes", "-subj", "/CN=localhost", "-keyout", key, "-out", certificate_});
    const std::filesystem::path build = std::filesystem::path(CliPath()).parent_path();
    process_.emplace(Strings{"python3", build / "tests/connections/tls_proxy.py",
                             absl::StrCat(db.cluster().port()), certificate_, key});
    port_ = process_->ReadLine(kPatience).value_or("");
    if (port_.empty()) Fail("the TLS proxy did not start: " + process_->errors());
  }

  std::string dsn(const std::string& host = "localhost") const {
    return absl::StrCat(db_.dsn(), " host=", host, " hostaddr='' port=", port_,
                        " sslmode=verify-full sslrootcert=", certificate_);
  }

 private:
  const Database& db_;
  const std::filesystem::path folder_ = NewScratchFolder();
  const std::string certificate_ = folder_ / "certificate.pem";
  std::optional<Process> process_;
  std::string port_;
};

TEST_CASE("wide rows arrive from a TLS peer that fills its records") {
  Database db;
  db.CreateSubscribable("wide", "id int PRIMARY KEY, body text");
  const TlsProxy proxy(db);
  DeviceOptions options = db.device_options();
  options.dsn = proxy.dsn();
  auto device = Must(Device::Open(options));
  Consumer consumer(*device);
  const Feed& feed = consumer.Subscribe({.table = "wide"});
  db.Run("INSERT INTO wide SELECT n, repeat('x', 10000) FROM generate_series(1, 3) n");
  const Feed& loaded = consumer.Subscribe({.table = "wide", .initial = true});
  CHECK(consumer.Compare(feed, db.JsonRows("SELECT * FROM wide")) == Strings{});
  CHECK(consumer.Compare(loaded, db.JsonRows("SELECT * FROM wide")) == Strings{});
  CHECK(device->statistics().reconnects == 0);
}

TEST_CASE("an answer arrives over TLS wherever its last record ends") {
  Database db({.install = false});
  const TlsProxy proxy(db);
  internal::Monitor monitor;
  for (const int rows : {3, 7}) {
    // A new connection, because libpq's buffer only ever grows.
    internal::Connection connection(proxy.dsn(), kPatience, monitor, nullptr);
    for (int width = 4000; width < 17000; width += 450) {
      CAPTURE(rows);
      CAPTURE(width);
      const internal::Result result =
          Must(connection.Read("SELECT repeat('x', $1) FROM generate_series(1, $2)",
                               {absl::StrCat(width), absl::StrCat(rows)}));
      REQUIRE(result.rows() == rows);
      CHECK(std::ssize(result.Text(rows - 1, 0)) == width);
    }
  }
}

TEST_CASE("the certificate is checked against the host's name") {
  Database db;
  const TlsProxy proxy(db);
  CHECK(ReadStatus({.dsn = proxy.dsn("127.0.0.1")}).status() ==
        Error{Code::kUnavailable, {"does not match host name"}});
}

}  // namespace
}  // namespace pgrt::test
