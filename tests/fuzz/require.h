#ifndef PGRT_TESTS_FUZZ_REQUIRE_H_
#define PGRT_TESTS_FUZZ_REQUIRE_H_

#include <cstdio>
#include <cstdlib>

namespace pgrt::fuzz {

// Aborts, which makes libFuzzer keep the input.
inline void Require(bool holds, const char* promise) {
  if (holds) return;
  static_cast<void>(std::fprintf(stderr, "broken promise: %s\n", promise));
  std::abort();
}

}  // namespace pgrt::fuzz

#endif  // PGRT_TESTS_FUZZ_REQUIRE_H_
