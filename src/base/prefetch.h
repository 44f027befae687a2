#ifndef PGRT_BASE_PREFETCH_H_
#define PGRT_BASE_PREFETCH_H_

#include <cstddef>

namespace pgrt::internal {

// With many subscribers, a loop over them waits mostly for memory. Asking for the item this many
// places ahead overlaps those waits.
inline constexpr size_t kPrefetchDistance = 8;

// Starts bringing a whole object into the cache. Never reads it.
template <typename Object>
void Prefetch(const Object* object) {
  constexpr size_t kCacheLine = 64;
  const char* const bytes = reinterpret_cast<const char*>(object);
  for (size_t offset = 0; offset < sizeof(Object); offset += kCacheLine) {
    __builtin_prefetch(bytes + offset);
  }
  __builtin_prefetch(bytes + sizeof(Object) - 1);
}

}  // namespace pgrt::internal

#endif  // PGRT_BASE_PREFETCH_H_
