#ifndef PGRT_BASE_PREFETCH_H_
#define PGRT_BASE_PREFETCH_H_

#include <cstddef>
#include <type_traits>

namespace pgrt::internal {

// With many subscribers, a loop over them waits mostly for memory. Asking for the item this many
// places ahead overlaps those waits.
inline constexpr size_t kPrefetchDistance = 8;

// Starts bringing a whole object into the cache and, unless it is const, taking it from other
// cores for writing. Never reads it.
template <typename Object>
void Prefetch(Object* object) {
  constexpr int kForWriting = std::is_const_v<Object> ? 0 : 1;
  constexpr size_t kCacheLine = 64;
  const char* const bytes = reinterpret_cast<const char*>(object);
  for (size_t offset = 0; offset < sizeof(Object); offset += kCacheLine) {
    __builtin_prefetch(bytes + offset, kForWriting);
  }
  __builtin_prefetch(bytes + sizeof(Object) - 1, kForWriting);
  // GCC drops calls to a function that does nothing but prefetch, unless this gives it an effect.
  asm volatile("");
}

}  // namespace pgrt::internal

#endif  // PGRT_BASE_PREFETCH_H_
