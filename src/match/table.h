#ifndef PGRT_MATCH_TABLE_H_
#define PGRT_MATCH_TABLE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "log/position.h"
#include "match/value.h"

namespace pgrt::internal {

struct Column {
  // As a column of `json_to_record`.
  std::string Definition() const;

  std::string name;
  // Stays with the column when it is renamed.
  int64_t number = 0;
  // Empty if it has no camelCase form of its own.
  std::string camel;
  // As in SQL. A domain's base type, without any modifier.
  std::string type;
  std::string collation;
  ValueKind kind = ValueKind::kOther;
  // Whether equal texts are equal bytes, and whether texts sort as their bytes.
  bool deterministic = true;
  bool bytewise = true;
  bool captured = true;
  bool readable = true;
  std::vector<std::string> labels;
  // The schemas of the operators that its type brings.
  std::map<std::string, std::string> operator_schemas;
};

// What row-level security asks of a row.
struct Policy {
  bool operator==(const Policy&) const = default;

  // Over the table's bare name.
  std::string sql;
  bool reads_whole_row = false;
  std::vector<std::string> columns;
  // Changes with the definitions of what `sql` calls.
  std::string version;
  // It looks the changed row itself up, so it can judge only the version that is current.
  bool current_only = false;
  // What the subscriber is told with `ready`. Empty if there is nothing to tell.
  std::string warning;
};

// A subscribable table as one role saw it at one time. Immutable.
struct Table {
  const Column* Find(std::string_view column) const;
  // Finds a column that a spec names, and checks that the role may use it.
  absl::StatusOr<const Column*> Resolve(std::string_view spelling) const;
  // Whether the same rows and columns are visible in both.
  bool SameAccess(const Table& other) const;

  int32_t id = 0;
  std::string role;
  // As in SQL, with and without its schema.
  std::string name;
  std::string bare_name;
  // schema.table, unquoted.
  std::string topic;
  // Over `new`. Empty if there is none.
  std::string row_filter;
  // Whether Postgres applies policies to it, even if changes are not checked.
  bool row_security = false;
  // Whether the role may read every column, future ones too.
  bool reads_all = false;
  // Empty if there is none, or if any of it is hidden.
  std::vector<std::string> key;
  std::vector<Column> columns;
  std::optional<Policy> policy;
  // If the role does not see everything: in the changes that this sees, some name meant another
  // column than today, so its privileges and policies cannot be applied to them.
  std::optional<Snapshot> names_reused_at;
};

using TableRef = std::shared_ptr<const Table>;

// Reads the answer of `postg_realtime.describe_table`. Returns kFailedPrecondition if capture has
// ended, kNotFound if the role does not exist, kPermissionDenied if it has no access, and
// kUnavailable while the table is locked.
absl::StatusOr<TableRef> ParseTable(int32_t id, std::string role, std::string_view description);

}  // namespace pgrt::internal

#endif  // PGRT_MATCH_TABLE_H_
