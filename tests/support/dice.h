#ifndef PGRT_TESTS_SUPPORT_DICE_H_
#define PGRT_TESTS_SUPPORT_DICE_H_

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <iterator>
#include <random>
#include <string>

namespace pgrt::test {

// The number in an environment variable, if it is set.
inline uint64_t NumberFromEnvironment(const char* name, uint64_t fallback) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing changes the environment meanwhile.
  const char* text = std::getenv(name);
  return text == nullptr ? fallback : std::stoull(text);
}

// Generated tests give this seed to their first round, and count up from it.
inline uint64_t FirstSeed() { return NumberFromEnvironment("PGRT_TEST_SEED", 1); }

// Random choices that a seed repeats with any standard library.
class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  size_t Below(size_t limit) { return engine_() % limit; }
  bool OneIn(size_t odds) { return Below(odds) == 0; }

  template <typename Choices>
  const auto& Pick(const Choices& choices) {
    return choices[Below(std::size(choices))];
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace pgrt::test

#endif  // PGRT_TESTS_SUPPORT_DICE_H_
