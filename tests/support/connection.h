#ifndef PGRT_TESTS_SUPPORT_CONNECTION_H_
#define PGRT_TESTS_SUPPORT_CONNECTION_H_

#include <libpq-fe.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "support/check.h"

namespace pgrt::test {

// What Postgres answered. SQL NULL reads as "NULL".
struct Answer {
  bool ok() const { return error.empty(); }

  std::vector<Strings> rows = {};
  std::string sql_state = {};
  std::string error = {};
};

// A blocking libpq connection, for one thread at a time. Without `params`, `sql` may hold several
// statements, and the answer is the last one's.
class Connection {
 public:
  explicit Connection(const std::string& dsn);

  // Returns errors. The other calls fail the test on one.
  Answer Try(const std::string& sql, const Strings& params = {});
  std::vector<Strings> Run(const std::string& sql, const Strings& params = {});
  // The first column.
  Strings Column(const std::string& sql, const Strings& params = {});
  // The first column of the only row.
  std::string Value(const std::string& sql, const Strings& params = {});
  int64_t Number(const std::string& sql, const Strings& params = {});
  // The rows of a query as minified JSON objects, sorted.
  Strings JsonRows(const std::string& query);

  // Waits until a query gives true.
  void WaitFor(const std::string& query);
  // For use after the server was restarted.
  void Reconnect();

  PGconn* get() const { return connection_.get(); }

 private:
  std::unique_ptr<PGconn, decltype(&PQfinish)> connection_;
};

}  // namespace pgrt::test

#endif  // PGRT_TESTS_SUPPORT_CONNECTION_H_
