#ifndef PGRT_BENCH_HARNESS_POSTGRES_H_
#define PGRT_BENCH_HARNESS_POSTGRES_H_

#include <libpq-fe.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "harness/settings.h"

namespace bench {

// The whole of `text` as an integer.
int64_t ParseInteger(std::string_view text);

// Owns one libpq result.
class Rows {
 public:
  explicit Rows(PGresult* result) : result_(result, PQclear) {}

  int size() const { return PQntuples(result_.get()); }
  std::string_view Text(int row, int column) const {
    return {PQgetvalue(result_.get(), row, column),
            static_cast<size_t>(PQgetlength(result_.get(), row, column))};
  }

 private:
  std::unique_ptr<PGresult, decltype(&PQclear)> result_;
};

// A blocking connection, for one thread at a time.
class Connection {
 public:
  // Tells the harness's own backends from a device's in `pg_stat_activity`.
  static constexpr const char* kApplicationName = "pgrt_bench";

  // What `dsn` leaves out comes from the PG* variables.
  explicit Connection(const std::string& dsn = "");

  // Without parameters, `sql` may hold several statements.
  Rows Run(const std::string& sql, const std::vector<std::string>& parameters = {});
  // The first column of the first row.
  std::string Text(const std::string& sql, const std::vector<std::string>& parameters = {});
  int64_t Integer(const std::string& sql, const std::vector<std::string>& parameters = {});

  void Prepare(const char* name, const std::string& sql);
  void RunPrepared(const char* name, const std::vector<std::string>& parameters);
  void CopyIn(const std::string& sql, std::string_view data);

  // Waits for a notification on a channel that it listens to, and returns its payload.
  std::string AwaitNotification();

  // Polls until the query returns true. Fails with `what` if that takes too long.
  void Await(const std::string& sql, const std::string& what);

  // A connection string for this database that needs no PG* variables, for the server's own use.
  std::string CompleteDsn() const;

 private:
  Rows Checked(PGresult* result);

  std::unique_ptr<PGconn, decltype(&PQfinish)> connection_;
};

// Runs one statement now, and the one that undoes it on destruction.
class ServerObject {
 public:
  ServerObject(const std::string& dsn, const std::string& create, std::string drop);
  ServerObject(const ServerObject&) = delete;
  ServerObject& operator=(const ServerObject&) = delete;
  ~ServerObject();

 private:
  Connection connection_;
  std::string drop_;
};

// A new name for a database, role or replication slot. It starts with `pgrt_bench_`.
std::string ScratchName();

// An empty database that lives as long as this object.
class ScratchDatabase {
 public:
  explicit ScratchDatabase(const Settings& settings);

  std::string dsn() const { return "dbname=" + name_; }
  Connection& connection() { return connection_; }

 private:
  std::string name_;
  ServerObject database_;
  Connection connection_;
};

}  // namespace bench

#endif  // PGRT_BENCH_HARNESS_POSTGRES_H_
