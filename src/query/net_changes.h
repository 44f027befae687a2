#ifndef PGRT_QUERY_NET_CHANGES_H_
#define PGRT_QUERY_NET_CHANGES_H_

#include <vector>

#include "log/page.h"

namespace pgrt::internal {

// Sums up row changes of a table that has a primary key, whatever order the log has them in. In the
// result, each image `before` is of a row as it was at the start, and each `after` of one as it is
// at the end.
//
// The exception is a change whose two images are the same. It says only that this version was
// touched: it may be there at both times, or at neither.
std::vector<Event> NetChanges(const std::vector<Event>& events);

// Whether it is such an exception.
inline bool IsMereTouch(const Event& change) { return change.before.text == change.after.text; }

}  // namespace pgrt::internal

#endif  // PGRT_QUERY_NET_CHANGES_H_
