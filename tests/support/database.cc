#include "support/database.h"

#include <iostream>

#include "absl/strings/str_cat.h"
#include "pgrt/admin.h"

namespace pgrt::test {
namespace {

constexpr const char* kOwner = "app_owner";

Cluster& ClusterFor(const DatabaseOptions& options) {
  return options.cluster != nullptr ? *options.cluster : Cluster::Shared();
}

// Returns the name of a database with the library's schema. Copying is cheaper than installing.
const std::string& InstalledTemplate() {
  static const std::string name = [] {
    const Cluster& cluster = Cluster::Shared();
    Connection(cluster.dsn()).Run(absl::StrCat("CREATE DATABASE installed OWNER ", kOwner));
    Must(Install({.dsn = cluster.dsn("installed", kOwner)}));
    return "installed";
  }();
  return name;
}

bool CopiesTemplate(const DatabaseOptions& options) {
  return options.install && options.cluster == nullptr && options.clauses.empty();
}

// Returns its name.
std::string CreateDatabase(const DatabaseOptions& options) {
  static int count = 0;
  std::string name = absl::StrCat("app_", ++count);
  Connection admin(ClusterFor(options).dsn());
  if (admin.Value("SELECT to_regrole($1)", {kOwner}) == "NULL") {
    admin.Run(absl::StrCat("CREATE ROLE ", kOwner, " LOGIN"));
  }
  admin.Run(
      absl::StrCat("CREATE DATABASE ", name, " OWNER ", kOwner, " ",
                   CopiesTemplate(options) ? "TEMPLATE " + InstalledTemplate() : options.clauses));
  return name;
}

}  // namespace

Database::Database(const DatabaseOptions& options) : Database(options, CreateDatabase(options)) {
  if (CopiesTemplate(options)) {
    // Leaves it as if just installed: with a history of its own, and no maintenance due.
    Run(R"(SELECT postg_realtime.sync_epoch();
           UPDATE postg_realtime.history SET maintained_at = now())");
  } else if (options.install) {
    Must(Install(device_options()));
  }
}

Database::Database(const DatabaseOptions& options, const std::string& name)
    : Connection(ClusterFor(options).dsn(name, kOwner)),
      cluster_(ClusterFor(options)),
      shares_cluster_(options.cluster == nullptr),
      name_(name) {}

Database::~Database() {
  if (!shares_cluster_) return;
  try {
    Connection admin(cluster_.dsn());
    // FORCE would do this too, but then sleeps for 100 ms.
    admin.WaitFor(
        "SELECT count(pg_terminate_backend(pid)) = 0 FROM pg_stat_activity WHERE datname = '" +
        name_ + "'");
    admin.Run("DROP DATABASE " + name_ + " WITH (FORCE)");
    for (const std::string& role : roles_) admin.Run("DROP ROLE IF EXISTS " + role);
  } catch (const std::exception& error) {
    std::cerr << "could not drop a test's database: " << error.what() << "\n";
  }
}

std::string Database::owner() const { return kOwner; }

std::string Database::dsn(const std::string& role) const { return DsnAt(cluster_.port(), role); }

std::string Database::DsnAt(int port, const std::string& role) const {
  return LoopbackDsn(port, name_, role.empty() ? owner() : role);
}

Connection& Database::superuser() {
  if (!superuser_) superuser_.emplace(dsn("postgres"));
  return *superuser_;
}

void Database::CreateRole(const std::string& role, const std::string& attributes) {
  superuser().Run("CREATE ROLE " + role + " LOGIN " + attributes);
  roles_.push_back(role);
}

void Database::CreateSubscribable(const std::string& table, const std::string& columns) {
  Run("CREATE TABLE " + table + " (" + columns + ")");
  Run("SELECT postg_realtime.make_subscribable($1)", {table});
}

DeviceOptions Database::device_options(const std::string& device_id) const {
  return {.dsn = dsn(),
          .device_id = device_id,
          .poll_interval_ms = 5,
          .heartbeat_interval_ms = 100,
          .allow_where_sql = true};
}

DeviceOptions Database::DeviceOptionsAt(int port) const {
  DeviceOptions options = device_options();
  options.dsn = DsnAt(port);
  return options;
}

std::unique_ptr<Device> Database::OpenDeviceWithPagesOf(int64_t rows,
                                                        const std::string& device_id) const {
  DeviceOptions options = device_options(device_id);
  options.read_chunk_size = rows;
  return Must(Device::Open(options));
}

std::unique_ptr<Device> Database::OpenDevice(const std::string& device_id) const {
  return Must(Device::Open(device_options(device_id)));
}

}  // namespace pgrt::test
