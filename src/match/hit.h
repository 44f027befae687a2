#ifndef PGRT_MATCH_HIT_H_
#define PGRT_MATCH_HIT_H_

#include <cstdint>

#include "match/evaluate.h"
#include "match/index.h"

namespace pgrt::internal {

// An event that may concern a filter, with a verdict on each of its images. For an event without
// images, `after` holds the verdict.
struct Hit {
  bool settled_no() const { return before == Verdict::kNo && after == Verdict::kNo; }

  Entry* entry;
  // Its index in the page.
  uint32_t event;
  // The same entry's hit before this one.
  uint32_t previous;
  Verdict before;
  Verdict after;
};

}  // namespace pgrt::internal

#endif  // PGRT_MATCH_HIT_H_
