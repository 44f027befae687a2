#ifndef PGRT_QUERY_SOURCE_H_
#define PGRT_QUERY_SOURCE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "access/access.h"
#include "access/table_reads.h"
#include "pg/connection.h"

namespace pgrt::internal {

// A table or a view as one role's live queries read it, perhaps through a `where_sql`, with all
// that a SELECT on it depends on. Immutable.
struct Source {
  struct ForeignKey {
    int64_t table_oid;
    std::vector<std::string> columns;
    std::vector<std::string> references;
  };

  const Table& table() const { return *access->table; }
  bool is_view() const { return table().id == 0; }
  // Whether it is no news that a query on it locks this relation.
  bool AccountsFor(int64_t relation) const {
    return relations.contains(relation) || observed.contains(relation);
  }

  int64_t oid = 0;
  std::string where_sql;
  AccessRef access;
  std::vector<std::vector<std::string>> unique_keys;
  std::vector<ForeignKey> foreign_keys;
  // As in `TableRead`, of the table itself.
  std::string obstacle;
  // The columns on which it depends whether the role sees a row. Absent if any might matter.
  std::optional<std::vector<std::string>> policy_columns;
  // Whether rows that are alike in those columns are alike in being visible, for as long as none
  // of `reads` changes.
  bool verdicts_last = false;
  // Whether Postgres may use the plan that it made for one identity again for another.
  bool plans_last = false;
  // Whether it may read tables that the catalogs do not show.
  bool has_unseen_reads = false;
  std::vector<TableRead> reads;
  // From `ConcernsSql`.
  std::string concerns_sql;
  bool concerns_read_tables = false;

  // All that it reaches, by OID, and a digest of their definitions.
  std::set<int64_t> relations;
  std::set<int64_t> functions;
  std::string fingerprint;
  // The relations that its queries had been seen to lock when it was described.
  std::set<int64_t> observed;
};
using SourceRef = std::shared_ptr<const Source>;

std::string OidArray(const std::set<int64_t>& oids);

// A subscribable table, as the role's SELECT reads it. Errors are as from `ParseAccess`.
absl::StatusOr<SourceRef> DescribeAsSource(Connection& connection, int32_t table,
                                           const std::string& role);

// Selects a row for each source, whose value is its `fingerprint` unless that is out of date.
Statement SelectFingerprints(std::span<const SourceRef> sources);
// Takes what that selected.
std::set<const Source*> OutdatedAmong(std::span<const SourceRef> sources,
                                      const Result& fingerprints);

// Finds sources, and shares them for as long as they are up to date. For one thread at a time.
class SourceCache {
 public:
  struct Key {
    auto operator<=>(const Key&) const = default;

    // As a spec spells it.
    std::string name;
    std::string role;
    std::string where_sql;
  };
  using Found = std::map<Key, absl::StatusOr<SourceRef>>;

  // In a few round trips, however many there are. Errors are as from `ParseAccess`.
  Found Find(Connection& connection, const std::set<Key>& wanted);
  // From now on the source counts as reading these. True if that is news.
  bool AddObservedReads(const Source& source, const std::set<int64_t>& relations);

 private:
  // An OID and a `where_sql`, and those with a role.
  using Subject = std::pair<int64_t, std::string>;
  using SubjectAndRole = std::pair<Subject, std::string>;

  static SubjectAndRole KeyOf(const Source& source);
  std::set<int64_t> ObservedOf(const Subject& subject) const;

  std::map<SubjectAndRole, std::weak_ptr<const Source>> sources_;
  std::map<Subject, std::set<int64_t>> observed_;
};

}  // namespace pgrt::internal

#endif  // PGRT_QUERY_SOURCE_H_
