#ifndef PGRT_ACCESS_POLICY_TERMS_H_
#define PGRT_ACCESS_POLICY_TERMS_H_

#include <string>
#include <string_view>
#include <vector>

#include "catalog/table.h"

// Most policies compare a column with something that does not depend on the row. Worked out once
// for an identity, that says which rows it cannot see. It never shows a row: only the policy itself
// does that.

namespace pgrt::internal {

// A column has one of the values that a query selects for the identity.
struct PolicyTerm {
  std::string column;
  std::string values_sql;
  // As which type the two are compared. Equal values of it print alike, and as an image holds them.
  std::string type;
  // Whether the column was cast to another type for that.
  bool is_cast = false;
};

// At least one of its terms holds for every row that a policy lets through.
using Requirement = std::vector<PolicyTerm>;

// Finds a few in a policy's condition as Postgres prints it, which must not use a nondeterministic
// collation.
std::vector<Requirement> FindRequirements(std::string_view sql, const Table& table);

}  // namespace pgrt::internal

#endif  // PGRT_ACCESS_POLICY_TERMS_H_
