#ifndef PGRT_BENCH_HARNESS_STAGE_H_
#define PGRT_BENCH_HARNESS_STAGE_H_

#include <cstdint>
#include <list>
#include <memory>
#include <string>

#include "harness/postgres.h"
#include "harness/settings.h"
#include "pgrt/device.h"

namespace bench {

// A new database with the schema installed, and a device whose login is no superuser, so that
// connection limits bind it. For one thread at a time.
class Stage {
 public:
  explicit Stage(const Settings& settings);

  const Settings& settings() const { return settings_; }
  const ScratchDatabase& database() const { return database_; }
  // A superuser's.
  Connection& connection() { return database_.connection(); }

  // The device's role.
  const std::string& login() const { return login_; }
  // A role that may subscribe, and read the tables of `CreateTable`.
  const std::string& member() const { return member_; }
  // Another role that may subscribe.
  std::string AddSubscribableRole();
  // Creates roles, by any statement. `drop` runs once the database is gone.
  void CreateRoles(const std::string& create, const std::string& drop);

  // A table of `id bigint`, `org int` (1 by default), `score int`, `body text` and `more_columns`,
  // which starts with a comma. It holds `rows`, a query for the first four, and is then made
  // subscribable.
  void CreateTable(const std::string& name, const std::string& rows = "",
                   const std::string& more_columns = "");
  // Lets `role` see the rows whose `org` is its setting `app.org`, and for which `also` holds.
  void AddPolicy(const std::string& table, const std::string& role,
                 const std::string& also = "true");
  // For the rows of one `org`, as a user of it whose role is `member`.
  pgrt::SubscriptionSpec UserSpec(const std::string& table, int64_t org, int64_t user) const;

  // The library's defaults. Change them before `OpenDevice`.
  pgrt::DeviceOptions& options() { return options_; }
  pgrt::Device& OpenDevice();
  pgrt::Device& device() { return *device_; }
  // Returns once its backends have ended, and so have reported to `pg_stat_*`.
  void CloseDevice();

 private:
  std::string AddRole(const std::string& attributes);

  const Settings& settings_;
  // They outlive the database, which holds their grants.
  std::list<ServerObject> roles_;
  ScratchDatabase database_;
  std::string login_;
  std::string member_;
  pgrt::DeviceOptions options_;
  std::unique_ptr<pgrt::Device> device_;
};

}  // namespace bench

#endif  // PGRT_BENCH_HARNESS_STAGE_H_
