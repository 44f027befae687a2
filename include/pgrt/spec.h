#ifndef PGRT_SPEC_H_
#define PGRT_SPEC_H_

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "pgrt/export.h"

namespace pgrt {

// What an item says about a row. A spec's `ops` takes the first four.
enum class Op : uint8_t {
  kInsert = 1,
  kUpdate = 2,
  kDelete = 3,
  kTruncate = 4,
  kInitial = 5,  // The row matched when the subscription began.
  kEnter = 6,    // An update made the row match. In a live query: it has come into the result.
  kLeave = 7,    // An update made the row stop matching. In a live query: it has left the result.
};

// "insert", "update" and so on, as in JSON. The text is static and NUL-terminated.
PGRT_EXPORT std::string_view OpName(Op op);

// What to deliver, and for whom. An empty member is an absent one. A plain value type.
struct PGRT_EXPORT SubscriptionSpec {
  // Reads the JSON form, whose keys are these members' names. Unknown keys are errors.
  static absl::StatusOr<SubscriptionSpec> FromJson(std::string_view json);
  std::string ToJson() const;

  // Required. Spelled as in SQL: `app.contacts`, `"My App"."Order"`.
  std::string table = {};
  // Default: all. `enter` and `leave` count as `update`.
  std::vector<Op> ops = {};
  // JSON text, such as {"org_id": "acme", "age": {"_gte": 18}}.
  std::string condition = {};
  // A boolean SQL expression over `e` and `s.conditions_params`. From trusted code only.
  std::string conditions_sql = {};
  std::vector<std::string> conditions_params = {};
  // Deliver an `update` only if one of these columns changed.
  std::vector<std::string> fields = {};
  // Deliver only these columns, and the key.
  std::vector<std::string> columns = {};
  // First deliver the rows that match now.
  bool initial = false;
  // A position to resume from. Refused together with `initial`.
  std::string after = {};
  // Makes the subscription permanent. The same name and spec attach at the stored position.
  std::string name = {};
  // The Postgres role whose rights apply. Default: the device's login role.
  std::string role = {};
  // Settings that policies read, such as {"app.org_id", "acme"}. Names must contain a dot.
  std::map<std::string, std::string> settings = {};
  // Stored for the application, such as "webhook".
  std::string type = {};
  // Stored for the application: the text of a JSON object.
  std::string additional_data = {};

  // Send a `mark` after the last batch of each window.
  bool marks = false;
  // A live query: a result, and then its differences. The members below imply it, and so does
  // `_exists` in the condition. It implies `initial`.
  bool live = false;
  // JSON text, such as [{"created_at": "desc"}]. The key, ascending, breaks ties.
  std::string order_by = {};
  // Only the first so many rows. Needs `order_by`.
  int64_t limit = 0;
  // JSON text, such as {"group_by": ["status"], "count": true, "sum": ["points"]}.
  std::string aggregate = {};
  // JSON text, such as {"author": {"table": "users", "columns": ["name"]}}.
  std::string include = {};
  // The columns that identify a row, for a view or a table with no primary key.
  std::vector<std::string> key = {};
  // Also run the query this often: for the clock, and for tables that are not subscribable.
  int64_t refresh_ms = 0;

  // With `name`: it belongs to the database, not to a device. Any number of devices attach as its
  // replicas, and each change goes to one of them.
  bool shared = false;
  // With `shared`: into how many parts the rows are split by key. Each part is served by one
  // replica at a time. Default: 1, so that one serves and the rest stand by.
  int64_t partitions = 0;
  // With `name`: another spec under that name is replaced, and its position kept.
  bool replace = false;

  // Give each change of a feed its writer's settings. See `CaptureOptions::context`.
  bool context = false;

  // A boolean SQL expression over the table's own columns, with `$1` and so on for `where_params`.
  // From trusted code only, and needs `DeviceOptions::allow_where_sql`.
  std::string where_sql = {};
  std::vector<std::string> where_params = {};
};

}  // namespace pgrt

#endif  // PGRT_SPEC_H_
