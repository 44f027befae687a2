#ifndef PGRT_TESTS_SUPPORT_CLUSTER_H_
#define PGRT_TESTS_SUPPORT_CLUSTER_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

#include "support/port.h"
#include "support/process.h"

namespace pgrt::test {

// A program such as "pg_dump", from PG_BINDIR or else from Debian's newest server.
std::string PostgresProgram(const std::string& name);

// A connection string for a loopback port.
std::string LoopbackDsn(int port, const std::string& database, const std::string& user);

enum class Shutdown : uint8_t { kClean, kImmediate };

// A running throwaway server on loopback, with `wal_level = logical`.
// Its superuser is `postgres`. Every role is trusted, except one named `needs_password`.
// For the test's own thread only.
class Cluster {
 public:
  // For tests that leave the server running. Started on first use.
  static Cluster& Shared();

  // A private copy of one `initdb`, so all of these have the same system identifier. `settings` are
  // further lines for postgresql.conf.
  static std::unique_ptr<Cluster> Private(const std::string& settings = {});
  // Runs `initdb` anew, for a system identifier of its own.
  static std::unique_ptr<Cluster> Unrelated();
  // A hot standby that holds what `primary` has now, and follows it no further.
  static std::unique_ptr<Cluster> StandbyOf(const Cluster& primary);
  // Stops `old`, and runs `pg_upgrade` from it to a new cluster of the same version.
  static std::unique_ptr<Cluster> UpgradedFrom(Cluster& old);

  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  ~Cluster();

  void Stop(Shutdown how);
  void Start();
  void Promote() const;

  int port() const { return port_.number(); }
  std::string dsn(const std::string& database = "postgres",
                  const std::string& user = "postgres") const;
  // Such as 15.
  int major_version() const;
  // The server's log since it last started.
  std::string log() const { return server_->errors(); }

 private:
  explicit Cluster(std::filesystem::path data);

  std::filesystem::path data_;
  ReservedPort port_;
  std::unique_ptr<Process> server_;
};

}  // namespace pgrt::test

#endif  // PGRT_TESTS_SUPPORT_CLUSTER_H_
