#ifndef PGRT_REGISTRY_SUBSCRIPTION_ROWS_H_
#define PGRT_REGISTRY_SUBSCRIPTION_ROWS_H_

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "filter/filter.h"
#include "pgrt/spec.h"
#include "registry/context.h"
#include "remote/identity.h"

// Reading and writing `postg_realtime.subscriptions`.

namespace pgrt::internal {

struct StoredRow;

// A row to insert. What it points to must last until that is done.
struct NewRow {
  std::string id;
  const std::string* device_id;
  const SubscriptionSpec* spec;
  const Filter* filter;
  const Identity* identity;
  const Position* start;
  // An earlier try may have committed without saying so.
  bool may_exist;
  // Gets the error if it is refused.
  absl::Status* status;
  // The row that it takes the place of, or null.
  const StoredRow* replaced;
};

// Inserts the rows that are admitted. Rows of one identity share a statement, and identities that
// set the same settings a round trip.
void InsertRows(const Context& context, Session& session, const std::vector<NewRow>& rows);

// A permanent subscription's row.
struct StoredRow {
  std::string id;
  std::string name;
  int32_t table_id = 0;
  // A row that was written by SQL may hold something that is no spec.
  absl::StatusOr<SubscriptionSpec> spec;
  bool awaits_initial = false;
  PositionRef position;
  // Whether the spec that was looked up has the same of these.
  bool same_written_condition = false;
  bool same_additional_data = false;
};

// Selects a device's permanent subscription with `spec`'s name or, for null, all of them and then
// the shared ones. A shared spec finds the shared one, and with `replace` after that the device's
// own.
Transaction SelectStoredRows(const std::string& device_id, const SubscriptionSpec* spec);
absl::StatusOr<std::vector<StoredRow>> ParseStoredRows(const absl::StatusOr<Result>& result);

// From the columns of these names.
absl::StatusOr<Position> StoredPosition(int64_t epoch, std::string_view seen,
                                        std::string_view token);

// What the column holds when a spec gives none.
inline constexpr char kDefaultType[] = "websocket";

}  // namespace pgrt::internal

#endif  // PGRT_REGISTRY_SUBSCRIPTION_ROWS_H_
