#ifndef PGRT_SPEC_LIMITS_H_
#define PGRT_SPEC_LIMITS_H_

#include <cstddef>
#include <cstdint>

namespace pgrt::internal {

inline constexpr size_t kMaxSpecBytes = size_t{1} << 20;
// Levels of `_and`, `_or` and `_not`.
inline constexpr int kMaxConditionDepth = 32;
inline constexpr size_t kMaxConditionTerms = 1000;
inline constexpr size_t kMaxSettings = 1000;
inline constexpr size_t kMaxWhereParams = 1000;
// Of any list in a spec.
inline constexpr size_t kMaxListLength = 10000;
// Of a live query: levels of `_exists` and `include`, and how many of them in all.
inline constexpr int kMaxRelationDepth = 5;
inline constexpr size_t kMaxRelations = 32;
// In any one of `order_by`, `group_by`, an aggregate function or an include's `columns`.
inline constexpr size_t kMaxColumnsNamed = 200;
inline constexpr int64_t kMaxRefreshMillis = 24 * 3600 * 1000;
// Of a shared subscription.
inline constexpr int64_t kMaxPartitions = 256;
// Postgres cuts longer names short.
inline constexpr size_t kMaxIdentifierBytes = 63;
// Of a device's id or a subscription's name.
inline constexpr size_t kMaxNameBytes = 255;

}  // namespace pgrt::internal

#endif  // PGRT_SPEC_LIMITS_H_
