#ifndef PGRT_CATALOG_TABLE_H_
#define PGRT_CATALOG_TABLE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/json.h"
#include "catalog/value.h"

namespace pgrt::internal {

struct Column {
  // As a column of `json_to_record`.
  std::string Definition() const;
  bool offered() const { return withheld.ok(); }

  std::string name;
  // Stays with the column when it is renamed.
  int64_t number = 0;
  // Empty if it has no camelCase form of its own.
  std::string camel;
  // As in SQL. A domain's base type, without any modifier.
  std::string type;
  std::string collation;
  ValueKind kind = ValueKind::kOther;
  // Of a built-in range's bounds, and of an array's elements if they print as their JSON does.
  // Otherwise kOther.
  ValueKind bound_kind = ValueKind::kOther;
  ValueKind element_kind = ValueKind::kOther;
  // Whether equal texts are equal bytes, and whether texts sort as their bytes.
  bool deterministic = true;
  bool bytewise = true;
  bool captured = true;
  // Whether its JSON comes from a cast of its type's own, which may raise.
  bool json_cast = false;
  // Why a subscription may not name it or receive it. OK if it may.
  absl::Status withheld;
  std::vector<std::string> labels;
  // The schemas of the operators that its type brings.
  std::map<std::string, std::string> operator_schemas;
};

// A subscribable table as it was offered to one role at one time. Immutable once it is shared.
struct Table {
  // Reads the answer of `postg_realtime.describe_table`, and offers all that is captured.
  static Table Parse(int32_t id, const Json& description);

  const Column* Find(std::string_view column) const;
  // Finds a column that a spec names, and checks that it is offered.
  absl::StatusOr<const Column*> Resolve(std::string_view spelling) const;
  std::vector<std::string_view> OfferedNames() const;

  int32_t id = 0;
  // As in SQL, with and without its schema.
  std::string name;
  std::string bare_name;
  // schema.table, unquoted.
  std::string topic;
  // Over `new`. Empty if there is none.
  std::string row_filter;
  // Whether every column that an image may hold is offered, future ones too.
  bool offers_all = true;
  // Whether settings of the writer are captured with each change.
  bool captures_context = false;
  // Whether a comment gives some column another name in PostGraphile.
  bool has_name_tags = false;
  // Empty if there is none, or if any of it is withheld.
  std::vector<std::string> key;
  std::vector<Column> columns;
  // Those on which it depends whether a row is offered at all.
  std::vector<std::string> gating_columns;
};

using TableRef = std::shared_ptr<const Table>;

}  // namespace pgrt::internal

#endif  // PGRT_CATALOG_TABLE_H_
