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

// Connects as psql would. Each address of each host gets `timeout`, or connect_timeout if that is
// shorter. An address that this process has lately found silent is tried last. Gives up at once
// when `stop`, which may be null, is raised. No error quotes any part of a password.
absl::StatusOr<RawConnection> Dial(const std::string& dsn, Millis timeout, const Pipe* stop);

// Has `Dial` try this connection's address last for a while.
void NoteSilentServer(const PGconn* connection);

// libpq's latest error, on one line.
std::string LibpqMessage(const PGconn* connection);

}  // namespace pgrt::internal

#endif  // PGRT_PG_DIAL_H_
