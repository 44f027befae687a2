#ifndef PGRT_FILTER_HIT_H_
#define PGRT_FILTER_HIT_H_

#include <cstdint>

#include "filter/evaluate.h"
#include "filter/index.h"

namespace pgrt::internal {

// An event that may concern a filter, with a verdict on each of its images. For an event without
// images, `after` holds the verdict.
struct Hit {
  Verdict& side(bool is_after) { return is_after ? after : before; }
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

#endif  // PGRT_FILTER_HIT_H_
