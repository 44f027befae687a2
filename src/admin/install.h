#ifndef PGRT_ADMIN_INSTALL_H_
#define PGRT_ADMIN_INSTALL_H_

#include <string>

#include "absl/status/statusor.h"
#include "pg/connection.h"
#include "pgrt/options.h"

namespace pgrt::internal {

// How long the SQL may keep trying for the locks that an upgrade or trigger DDL needs.
inline constexpr Millis kDdlPatience{15000};

// What a connection finds at the other end. A plain value type.
struct Server {
  std::string login_role;
  bool has_schema = false;
  // Whether that schema is libpgrt's.
  bool installed = false;
};

// Refuses a hot standby, a database that is not UTF8, and a foreign schema.
absl::StatusOr<Server> InspectServer(Connection& connection);

// Also makes sure that the schema suits this release, installing it if `options.install` allows,
// and grants to `options.subscribable_roles`.
// `grant` is the SQL function to recommend to a role that is denied.
absl::StatusOr<Server> PrepareServer(Connection& connection, const DeviceOptions& options,
                                     std::string_view grant = "grant_device");

}  // namespace pgrt::internal

#endif  // PGRT_ADMIN_INSTALL_H_
