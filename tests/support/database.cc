#include "support/database.h"

#include <iostream>

#include "absl/strings/str_cat.h"
#include "pgrt/admin.h"

namespace pgrt::test {
namespace {

Cluster& ClusterFor(const DatabaseOptions& options) {
  return options.cluster != nullptr ? *options.cluster : Cluster::Shared();
}

// Returns the name of both the database and its owner.
std::string CreateOwnedDatabase(const DatabaseOptions& options) {
  static int count = 0;
  std::string name = absl::StrCat("app_", ++count);
  Connection admin(ClusterFor(options).dsn());
  admin.Run("CREATE ROLE " + name + " LOGIN");
  admin.Run("CREATE DATABASE " + name + " OWNER " + name + " " + options.clauses);
  return name;
}

}  // namespace

Database::Database(const DatabaseOptions& options)
    : Database(ClusterFor(options), CreateOwnedDatabase(options)) {
  if (options.install) Must(Install(device_options()));
}

Database::Database(Cluster& cluster, const std::string& name)
    : Connection(cluster.dsn(name, name)), cluster_(cluster), name_(name), roles_{name} {}

Database::~Database() {
  try {
    if (PQping(cluster_.dsn().c_str()) != PQPING_OK) return;
    Connection admin(cluster_.dsn());
    admin.Run("DROP DATABASE " + name_ + " WITH (FORCE)");
    for (const std::string& role : roles_) admin.Run("DROP ROLE IF EXISTS " + role);
  } catch (const std::exception& error) {
    std::cerr << "could not drop a test's database: " << error.what() << "\n";
  }
}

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
  return {.dsn = dsn(), .device_id = device_id, .poll_interval_ms = 5, .heartbeat_interval_ms = 50};
}

std::unique_ptr<Device> Database::OpenDevice(const std::string& device_id) const {
  return Must(Device::Open(device_options(device_id)));
}

}  // namespace pgrt::test
