#ifndef PGRT_FILTER_SQL_TOKENS_H_
#define PGRT_FILTER_SQL_TOKENS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace pgrt::internal {

struct SqlToken {
  // Anything but the first three, and strings, comes a character at a time.
  enum class Kind : uint8_t { kWord, kQuotedName, kParameter, kOther };

  // Of a word or a quoted name: as the catalogs would hold it. Otherwise empty.
  std::string Name() const;

  Kind kind;
  // Points into the text that was split.
  std::string_view text;
};

// Splits SQL where Postgres does, leaving out space and comments. Fails if a string, a quoted name
// or a comment does not end.
absl::StatusOr<std::vector<SqlToken>> SplitSql(std::string_view sql);

}  // namespace pgrt::internal

#endif  // PGRT_FILTER_SQL_TOKENS_H_
