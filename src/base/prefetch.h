#ifndef PGRT_BASE_PREFETCH_H_
#define PGRT_BASE_PREFETCH_H_

#include <cstddef>
#include <type_traits>

namespace pgrt::internal {

// With many subscribers, a loop over them waits mostly for memory. Asking for the item this many
// places ahead overlaps those waits.
inline constexpr size_t kPrefetchDistance = 8;

// Starts bringing memory into the cache and, if it is for writing, taking it from other cores.
// Never reads it.
template <bool kForWriting>
void PrefetchBytes(const void* begin, size_t size) {
  constexpr size_t kCacheLine = 64;
  const char* const bytes = static_cast<const char*>(begin);
  for (size_t offset = 0; offset < size; offset += kCacheLine) {
    __builtin_prefetch(bytes + offset, int{kForWriting});
  }
  __builtin_prefetch(bytes + size - 1, int{kForWriting});
  // GCC drops calls to a function that does nothing but prefetch, unless this gives it an effect.
  asm volatile("");
}

// A whole object, which is for writing unless it is const.
template <typename Object>
void Prefetch(Object* object) {
  PrefetchBytes<!std::is_const_v<Object>>(object, sizeof(Object));
}

}  // namespace pgrt::internal

#endif  // PGRT_BASE_PREFETCH_H_
