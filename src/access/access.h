#ifndef PGRT_ACCESS_ACCESS_H_
#define PGRT_ACCESS_ACCESS_H_

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "access/policy_terms.h"
#include "catalog/table.h"
#include "filter/filter.h"
#include "log/position.h"
#include "remote/identity.h"

namespace pgrt::internal {

// What row-level security asks of a row.
struct RowPolicy {
  // Over the table's bare name.
  std::string sql;
  // Changes with the definitions of what `sql` calls.
  std::string version;
  // It looks the changed row itself up, so it can judge only the version that is current.
  bool current_only = false;
  // What the subscriber is told with `ready`. Empty if there is nothing to tell.
  std::string warning;
  // `sql` applied to images.
  Query query;
  std::vector<Requirement> requirements = {};
};

// What one role could see of one table at one time. Immutable.
struct Access {
  // Whether any row or column is hidden from subscriptions.
  bool restricted() const { return policy || !table->offers_all; }
  // Whether the same rows and columns are visible in both.
  bool SameAs(const Access& other) const;
  // Whether it can be applied to a change by this transaction at all.
  bool Governs(uint64_t xid) const { return !names_reused_at || !names_reused_at->Sees(xid); }

  std::string role;
  // It withholds the columns that the role may not read.
  TableRef table;
  std::optional<RowPolicy> policy;
  // Whether Postgres applies policies to the table, even if changes are not checked.
  bool row_security = false;
  // If restricted: in the changes that this sees, some name meant another column than today.
  std::optional<Snapshot> names_reused_at;
};

using AccessRef = std::shared_ptr<const Access>;

// Reads the answer of `postg_realtime.describe_table`. Returns kFailedPrecondition if capture has
// ended, kNotFound if the role does not exist, kPermissionDenied if it has no access, and
// kUnavailable while the table is locked.
absl::StatusOr<AccessRef> ParseAccess(int32_t table_id, std::string role,
                                      std::string_view description);

// An identity with its role's access to one table. Equal ones are shared, so they compare by
// address. Immutable.
struct Viewer {
  Identity identity;
  AccessRef access;
};

using ViewerRef = std::shared_ptr<const Viewer>;

}  // namespace pgrt::internal

#endif  // PGRT_ACCESS_ACCESS_H_
