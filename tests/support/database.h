#ifndef PGRT_TESTS_SUPPORT_DATABASE_H_
#define PGRT_TESTS_SUPPORT_DATABASE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "pgrt/device.h"
#include "support/cluster.h"
#include "support/connection.h"

namespace pgrt::test {

struct DatabaseOptions {
  // A private one, for this database alone. Default: the shared one.
  Cluster* cluster = nullptr;
  // Whether the library's schema is there from the start.
  bool install = true;
  // Added to CREATE DATABASE, such as "TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C'".
  std::string clauses = {};
};

// A fresh database, and a connection to it as its owner, who is no superuser. The database and
// its roles are dropped with this object, so declare it before whatever uses it.
class Database : public Connection {
 public:
  explicit Database(const DatabaseOptions& options = {});
  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;
  ~Database();

  Cluster& cluster() const { return cluster_; }
  const std::string& name() const { return name_; }
  // The owner's role, which all of a cluster's databases share.
  std::string owner() const;
  // For `role`, or else the owner.
  std::string dsn(const std::string& role = {}) const;
  // The same through a proxy or a pooler, or on another cluster.
  std::string DsnAt(int port, const std::string& role = {}) const;

  // Another connection.
  Connection Connect(const std::string& role = {}) const { return Connection(dsn(role)); }
  // A superuser's connection to this database.
  Connection& superuser();

  // A role that can log in. Pass `attributes` as in CREATE ROLE. The owner is not made a member.
  void CreateRole(const std::string& role, const std::string& attributes = {});
  // CREATE TABLE, then `make_subscribable`.
  void CreateSubscribable(const std::string& table, const std::string& columns);

  // As the owner, with short intervals.
  DeviceOptions device_options(const std::string& device_id = "test") const;
  // The same through a proxy or a pooler, or on another cluster.
  DeviceOptions DeviceOptionsAt(int port) const;
  std::unique_ptr<Device> OpenDevice(const std::string& device_id = "test") const;
  std::unique_ptr<Device> OpenDeviceWithPagesOf(int64_t rows,
                                                const std::string& device_id = "test") const;

 private:
  Database(const DatabaseOptions& options, const std::string& name);

  Cluster& cluster_;
  bool shares_cluster_;
  std::string name_;
  Strings roles_;
  std::optional<Connection> superuser_;
};

}  // namespace pgrt::test

#endif  // PGRT_TESTS_SUPPORT_DATABASE_H_
