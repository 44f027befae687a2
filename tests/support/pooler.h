#ifndef PGRT_TESTS_SUPPORT_POOLER_H_
#define PGRT_TESTS_SUPPORT_POOLER_H_

#include <memory>

#include "support/database.h"
#include "support/port.h"
#include "support/process.h"

namespace pgrt::test {

// PgBouncer in transaction mode, for the roles that exist when it starts. It hands out server
// connections in turn, so that reliance on session state shows. Connect to `db.DsnAt(port())`.
class Pooler {
 public:
  explicit Pooler(Database& db, int pool_size = 4);

  int port() const { return port_.number(); }

 private:
  ReservedPort port_;
  std::unique_ptr<Process> process_;
};

}  // namespace pgrt::test

#endif  // PGRT_TESTS_SUPPORT_POOLER_H_
