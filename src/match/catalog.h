#ifndef PGRT_MATCH_CATALOG_H_
#define PGRT_MATCH_CATALOG_H_

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "log/position.h"
#include "match/table.h"
#include "pg/connection.h"

namespace pgrt::internal {

// Remembers how roles see tables, until the catalogs change. For one thread at a time.
class Catalog {
 public:
  // A table's id and a role.
  using Key = std::pair<int32_t, std::string>;

  struct Entry {
    // As `ParseTable` returned it. An answer that has not changed keeps its address.
    absl::StatusOr<TableRef> table;
    // Sees every change that had committed when the answer last changed.
    Snapshot as_of;
    // Grows when the answer changes, and is unique in this catalog.
    uint64_t revision = 0;
    // The table could not be described this time, so the answer is an older one.
    bool locked = false;
    Clock::time_point checked_at;
    std::string digest;
    std::string description;
  };

  explicit Catalog(Connection& connection) : connection_(connection) {}

  // Brings these entries up to date. One whose table is locked stays as it was.
  absl::Status Refresh(const std::set<Key>& keys);

  const Entry& Get(const Key& key) { return entries_[key]; }

 private:
  void ForgetUnused();

  Connection& connection_;
  std::map<Key, Entry> entries_;
  uint64_t revision_ = 0;
  Clock::time_point swept_at_ = Clock::now();
};

}  // namespace pgrt::internal

#endif  // PGRT_MATCH_CATALOG_H_
