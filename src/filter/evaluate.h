#ifndef PGRT_FILTER_EVALUATE_H_
#define PGRT_FILTER_EVALUATE_H_

#include <cstdint>

#include "filter/filter.h"
#include "log/page.h"

namespace pgrt::internal {

// Longer values are left to Postgres to look into. Many filters searching one huge value would hold
// up the thread that serves everybody.
inline constexpr size_t kLongestSearched = 32 << 10;

// Whether a subscription gets an image.
enum class Verdict : uint8_t {
  kNo,
  kYes,
  // Postgres has yet to judge it: by the condition, then `conditions_sql`, then the row policy.
  kAskCondition,
  kAskSql,
  kAskPolicy,
  // It lacks a column that is needed, so it dates from another shape of the table.
  kLacking,
  // Postgres cannot parse it.
  kUnreadable,
};

inline bool IsOpen(Verdict verdict) {
  return verdict >= Verdict::kAskCondition && verdict <= Verdict::kAskPolicy;
}

// Evaluates the filter's structured condition under SQL's three-valued logic, as far as this
// process can do that exactly.
Verdict Evaluate(const Filter& filter, const Image& image);

}  // namespace pgrt::internal

#endif  // PGRT_FILTER_EVALUATE_H_
