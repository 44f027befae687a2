#ifndef PGRT_QUERY_JOINS_H_
#define PGRT_QUERY_JOINS_H_

#include "absl/status/status.h"
#include "query/plan.h"

namespace pgrt::internal {

// Fills in the columns by which a node joins its parent, from `on` or else from the only foreign
// key between the two, and whether a row of the parent has at most one of its rows.
absl::Status BindJoin(const Relation& relation, const Source& parent, Plan::Node& node);

}  // namespace pgrt::internal

#endif  // PGRT_QUERY_JOINS_H_
