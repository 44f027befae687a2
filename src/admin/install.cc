#include "admin/install.h"

#include "admin/embedded_sql.h"
#include "base/json.h"
#include "base/status.h"

namespace pgrt::internal {
namespace {

// The schema's version and its last breaking one, found as sql/install.sql finds them.
constexpr char kSelectVersions[] = R"sql(
  SELECT coalesce(max(version), 1), coalesce(greatest(
    max(version) FILTER (WHERE breaking),
    (SELECT max(version) FROM postg_realtime.migrations WHERE breaking)), 0)
  FROM (SELECT split_part(proname, '_', 3)::int4, (substr(prosrc, 4)::jsonb->'breaking')::bool
        FROM pg_catalog.pg_proc WHERE proname ~ '^record_migration_'
          AND pronamespace = 'postg_realtime'::regnamespace) recorded(version, breaking))sql";

absl::Status ExplainDenial(const absl::Status& cause, std::string_view remedy) {
  if (!absl::IsPermissionDenied(cause)) return cause;
  return Restate(cause, cause.code(), Cat(Message(cause), "; ", remedy));
}

absl::Status RunInstallScript(Connection& connection) {
  Transaction install = Transaction::Write({{kInstallScript}});
  install.patience = kDdlPatience;
  return connection.Run(install).status();
}

absl::Status CheckVersion(Connection& connection) {
  PGRT_ASSIGN_OR_RETURN(const Result versions, connection.Read(kSelectVersions));
  if (versions.Integer(0, 1) > kSchemaVersion) {
    return absl::FailedPreconditionError(
        "the schema postg_realtime is newer than this release of libpgrt. Upgrade libpgrt.");
  }
  if (versions.Integer(0, 0) < kSchemaVersion) {
    return absl::FailedPreconditionError(
        "the schema postg_realtime is older than this release of libpgrt; run pgrt install");
  }
  return absl::OkStatus();
}

// Only what is missing is granted, so a device that does not own the schema can name its roles too.
absl::Status GrantToSubscriber(Connection& connection, const std::string& role) {
  PGRT_ASSIGN_OR_RETURN(
      const Result granted,
      connection.Read(
          "SELECT has_schema_privilege(oid, 'postg_realtime', 'USAGE') AND "
          "has_column_privilege(oid, 'postg_realtime.subscriptions', 'topic', 'INSERT') "
          "FROM pg_catalog.pg_roles WHERE rolname = $1",
          {role}));
  if (granted.rows() == 0) {
    return absl::NotFoundError(
        Cat("subscribable role ", JsonString(role), " does not exist; create it first"));
  }
  if (granted.Text(0, 0) == "t") return absl::OkStatus();
  return ExplainDenial(
      connection.Write("SELECT postg_realtime.grant_subscriber($1)", {QuoteIdentifier(role)})
          .status(),
      Cat("as the schema's owner, run pgrt install --subscribable_roles=", role));
}

}  // namespace

absl::StatusOr<Server> InspectServer(Connection& connection) {
  PGRT_ASSIGN_OR_RETURN(
      const Result facts,
      connection.Read("SELECT pg_catalog.pg_is_in_recovery(), pg_catalog.getdatabaseencoding(), "
                      "current_user, n.oid, c.oid FROM (SELECT) one "
                      "LEFT JOIN pg_catalog.pg_namespace n ON nspname = 'postg_realtime' "
                      "LEFT JOIN pg_catalog.pg_class c "
                      "ON relnamespace = n.oid AND relname = 'libpgrt_witness'"));
  if (facts.Text(0, 0) == "t") {
    return absl::FailedPreconditionError(
        "the server is a hot standby, whose snapshots hide running transactions; connect to the "
        "primary");
  }
  if (facts.Text(0, 1) != "UTF8") {
    return absl::FailedPreconditionError(Cat("libpgrt needs a UTF8 database, but this one is ",
                                             facts.Text(0, 1),
                                             "; create the database with ENCODING 'UTF8'"));
  }
  Server server{std::string(facts.Text(0, 2)), !facts.IsNull(0, 3), !facts.IsNull(0, 4)};
  if (server.has_schema && !server.installed) {
    return absl::FailedPreconditionError(
        "the schema postg_realtime exists but does not belong to libpgrt; stop whatever uses it, "
        "drop or rename it, and install again");
  }
  return server;
}

absl::StatusOr<Server> PrepareServer(Connection& connection, const DeviceOptions& options,
                                     std::string_view grant) {
  PGRT_ASSIGN_OR_RETURN(Server server, InspectServer(connection));
  if (!server.installed && !options.install) {
    return absl::FailedPreconditionError(
        "libpgrt is not installed in this database; run pgrt install, or set the option install");
  }
  const absl::Status suitable =
      options.install ? RunInstallScript(connection) : CheckVersion(connection);
  if (!server.installed) PGRT_RETURN_IF_ERROR(suitable);
  PGRT_RETURN_IF_ERROR(ExplainDenial(
      suitable, Cat("as the schema's owner, run pgrt install and SELECT postg_realtime.", grant,
                    "('", server.login_role, "')")));
  // A stray privilege must not pass for a grant.
  if (!options.install && !options.subscribable_roles.empty()) {
    PGRT_RETURN_IF_ERROR(connection.Write("SELECT postg_realtime.repair_installation()").status());
  }
  for (const std::string& role : options.subscribable_roles) {
    PGRT_RETURN_IF_ERROR(GrantToSubscriber(connection, role));
  }
  return server;
}

}  // namespace pgrt::internal
