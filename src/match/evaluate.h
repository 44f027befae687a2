#ifndef PGRT_MATCH_EVALUATE_H_
#define PGRT_MATCH_EVALUATE_H_

#include <cstdint>

#include "log/page.h"
#include "match/filter.h"

namespace pgrt::internal {

// Whether an image matches.
enum class Verdict : uint8_t {
  kNo,
  kYes,
  kAskPostgres,
  // It lacks a column that is needed, so it dates from another shape of the table.
  kLacking,
  // Postgres cannot parse it.
  kUnreadable,
};

// Evaluates the filter's structured condition under SQL's three-valued logic, as far as this
// process can do that exactly.
Verdict Evaluate(const Filter& filter, const Image& image);

}  // namespace pgrt::internal

#endif  // PGRT_MATCH_EVALUATE_H_
