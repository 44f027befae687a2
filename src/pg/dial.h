#ifndef PGRT_PG_DIAL_H_
#define PGRT_PG_DIAL_H_

#include <libpq-fe.h>

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "base/clock.h"
#include "base/pipe.h"

namespace pgrt::internal {

struct FinishConnection {
  void operator()(PGconn* connection) const { PQfinish(connection); }
};
using RawConnection = std::unique_ptr<PGconn, FinishConnection>;

// Connects, giving each of the hosts that `dsn` lists up to `timeout`. Gives up at once when
// `stop`, which may be null, is raised. No error quotes `dsn`, as it may hold a password.
absl::StatusOr<RawConnection> Dial(const std::string& dsn, Millis timeout, const Pipe* stop);

// libpq's latest error, on one line.
std::string LibpqMessage(const PGconn* connection);

}  // namespace pgrt::internal

#endif  // PGRT_PG_DIAL_H_
