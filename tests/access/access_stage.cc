#include "access/access_stage.h"

#include <algorithm>

namespace pgrt::test {
namespace {

// PgBouncer knows only the roles that exist when it starts.
std::unique_ptr<Pooler> CreateRolesAndPickRoute(Database& db, Routes routes) {
  for (const char* role : {"viewer", "other", "reader"}) db.CreateRole(role);
  db.superuser().Run("GRANT viewer, other TO " + db.owner());
  if (routes == Routes::kDirect) return nullptr;
  std::unique_ptr<Pooler> pooler;
  SUBCASE("directly") {}
  SUBCASE("through PgBouncer") { pooler = std::make_unique<Pooler>(db); }
  return pooler;
}

DeviceOptions WithSubscribableRoles(DeviceOptions options) {
  options.subscribable_roles = {"viewer", "other"};
  return options;
}

}  // namespace

AccessStage::AccessStage(Routes routes)
    : pooler(CreateRolesAndPickRoute(db, routes)),
      device(Must(Device::Open(WithSubscribableRoles(Options("test"))))),
      consumer(*device) {
  db.CreateSubscribable("doc", "id int PRIMARY KEY, team text, title text, cost int");
  db.Run(R"(ALTER TABLE doc ENABLE ROW LEVEL SECURITY;
            CREATE POLICY own_team ON doc FOR SELECT USING (team = current_setting('app.team', true));
            GRANT SELECT (id, team, title) ON doc TO viewer;
            GRANT SELECT ON doc TO other)");
}

DeviceOptions AccessStage::Options(const std::string& device_id, const std::string& role) const {
  DeviceOptions options = db.device_options(device_id);
  options.dsn = pooler ? db.DsnAt(pooler->port(), role) : db.dsn(role);
  return options;
}

Connection AccessStage::Connect(const std::string& role) const {
  return Connection(Options("", role).dsn);
}

SubscriptionSpec AccessStage::Viewer(const std::string& team) {
  return {.table = "doc", .role = "viewer", .settings = {{"app.team", team}}};
}

Strings AccessStage::RowsSeenBy(const SubscriptionSpec& spec, const std::string& query) {
  db.Run("BEGIN");
  if (!spec.role.empty()) db.Run("SELECT set_config('role', $1, true)", {spec.role});
  for (const auto& [name, value] : spec.settings) {
    db.Run("SELECT set_config($1, $2, true)", {name, value});
  }
  Strings rows = db.JsonRows(query);
  db.Run("ROLLBACK");
  return rows;
}

bool EverShowed(const Feed& feed, const std::string& text) {
  return std::ranges::any_of(feed.batches,
                             [&](const Batch& batch) { return Contains(batch.ToJson(), text); });
}

std::string AdvisedStatements(const absl::Status& refusal) {
  const std::string message(refusal.message());
  const std::string lead = "; run ";
  const size_t at = message.find(lead);
  return at == std::string::npos ? "" : message.substr(at + lead.size());
}

}  // namespace pgrt::test
