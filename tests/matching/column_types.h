#ifndef PGRT_TESTS_MATCHING_COLUMN_TYPES_H_
#define PGRT_TESTS_MATCHING_COLUMN_TYPES_H_

#include <string>
#include <vector>

namespace pgrt::test {

// One value, as SQL and as a condition spell it.
struct Sample {
  std::string sql;
  std::string json;
};

// A column type, with values picked for its corners: equal values that are spelled differently,
// neighbours that a double confuses, and orders that differ from that of the bytes.
struct ColumnType {
  std::string declaration;
  std::vector<Sample> samples;
  // Whether it has LIKE, ILIKE and regular expressions, and whether it has @> and <@.
  bool has_like = false;
  bool has_contains = false;
};

// Creates the extensions, collations and types that `ColumnTypes` names.
std::string ColumnTypesSql();

const std::vector<ColumnType>& ColumnTypes();
const std::vector<Sample>& LikePatterns();
const std::vector<Sample>& RegexPatterns();
// Of JSON objects.
const std::vector<Sample>& Keys();
const std::vector<Sample>& KeyLists();
const std::vector<Sample>& Paths();

}  // namespace pgrt::test

#endif  // PGRT_TESTS_MATCHING_COLUMN_TYPES_H_
