#ifndef PGRT_SPEC_LIVE_SPEC_H_
#define PGRT_SPEC_LIVE_SPEC_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "pgrt/spec.h"
#include "spec/condition.h"

namespace pgrt::internal {

// A live query as it was written, before any table is known. All are plain value types.

struct OrderTerm {
  std::string column;
  bool descending = false;
  bool nulls_first = false;
};

// The query's own table, or one that it reads by `_exists` or `include`.
struct Relation {
  // Of an `include`: the member of the row that it makes.
  std::string member;
  std::string table;
  // Pairs of the parent's column and this table's. Empty for the only foreign key between them.
  std::vector<std::pair<std::string, std::string>> on;
  Condition condition;
  std::vector<std::string> columns;
  std::vector<OrderTerm> order_by;
  // Zero for none.
  int64_t limit = 0;
  // By `Condition::relation`.
  std::vector<Relation> exists;
  std::vector<Relation> includes;
};

struct Aggregate {
  // One function, such as "sum", and the columns that it is applied to.
  struct Call {
    std::string function;
    std::vector<std::string> columns;
  };

  std::vector<std::string> group_by;
  bool count = false;
  std::vector<Call> calls;
};

struct LiveSpec {
  // Checks all that can be checked without a database. `condition` is the spec's.
  static absl::StatusOr<LiveSpec> Parse(const SubscriptionSpec& spec, Condition condition);

  Relation root;
  std::optional<Aggregate> aggregate;
  std::vector<std::string> key;
  int64_t refresh_ms = 0;
};

// Whether the spec asks for a live query, outright or by a key or a term that only those have.
bool IsLive(const SubscriptionSpec& spec);

}  // namespace pgrt::internal

#endif  // PGRT_SPEC_LIVE_SPEC_H_
