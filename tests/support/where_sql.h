#ifndef PGRT_TESTS_SUPPORT_WHERE_SQL_H_
#define PGRT_TESTS_SUPPORT_WHERE_SQL_H_

#include <string>

#include "absl/strings/str_cat.h"
#include "pgrt/spec.h"

namespace pgrt::test {

// Gives the spec `sql` as its `where_sql`, with every string in single quotes as a parameter.
inline void SetWhereSql(const std::string& sql, SubscriptionSpec& spec) {
  bool quoted = false;
  for (size_t at = 0; at < sql.size(); ++at) {
    if (sql[at] != '\'') {
      (quoted ? spec.where_params.back() : spec.where_sql) += sql[at];
    } else if (quoted && sql[at + 1] == '\'') {
      spec.where_params.back() += sql[at++];
    } else if (quoted = !quoted; quoted) {
      spec.where_params.emplace_back();
      absl::StrAppend(&spec.where_sql, "$", spec.where_params.size());
    }
  }
}

}  // namespace pgrt::test

#endif  // PGRT_TESTS_SUPPORT_WHERE_SQL_H_
