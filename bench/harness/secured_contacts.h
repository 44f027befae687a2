#ifndef PGRT_BENCH_HARNESS_SECURED_CONTACTS_H_
#define PGRT_BENCH_HARNESS_SECURED_CONTACTS_H_

#include <string>

#include "absl/strings/str_cat.h"
#include "harness/contacts.h"
#include "harness/ledger.h"
#include "harness/pgrt_reader.h"

namespace bench {

// A `contacts` table, a role that may read it and subscribe, and a device that serves that role.
class SecuredContacts {
 protected:
  // `rules` is SQL that runs before the device opens, such as the table's policies.
  SecuredContacts(const Settings& settings, const std::string& rules)
      : role_(ScratchName()),
        role_object_("", "CREATE ROLE " + role_, "DROP ROLE " + role_),
        database_(settings),
        reader_(Prepare(settings, rules)),
        writer_(database_) {
    database_.connection().Run(absl::StrCat(
        "CREATE POLICY anything ON postg_realtime.subscriptions TO ", role_, " USING (true)"));
  }

  IdSource ids_;
  std::string role_;
  // Outlives the database, which holds its grants.
  ServerObject role_object_;
  ScratchDatabase database_;
  PgrtReader reader_;
  ContactWriter writer_;

 private:
  pgrt::DeviceOptions Prepare(const Settings& settings, const std::string& rules) {
    CreateContacts(database_, Side::kLibpgrt, settings);
    database_.connection().Run(
        absl::StrCat(rules, "; GRANT SELECT ON ALL TABLES IN SCHEMA public TO ", role_));
    pgrt::DeviceOptions options = DefaultOptions(database_);
    options.subscribable_roles = {role_};
    return options;
  }
};

}  // namespace bench

#endif  // PGRT_BENCH_HARNESS_SECURED_CONTACTS_H_
