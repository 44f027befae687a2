#ifndef PGRT_BASE_SLOTS_H_
#define PGRT_BASE_SLOTS_H_

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

namespace pgrt::internal {

// Very many small objects, each at a fixed address and under a small number that is used again once
// it is free. For one thread at a time.
template <typename Value>
class Slots {
 public:
  // The number of a value that is as if newly constructed.
  uint32_t Take() {
    if (free_.empty()) {
      if (limit_ % kPerBlock == 0) blocks_.push_back(std::make_unique<Block>());
      return limit_++;
    }
    const uint32_t slot = free_.back();
    free_.pop_back();
    return slot;
  }

  void Free(uint32_t slot) {
    std::destroy_at(&(*this)[slot]);
    std::construct_at(&(*this)[slot]);
    free_.push_back(slot);
  }

  Value& operator[](uint32_t slot) { return (*blocks_[slot / kPerBlock])[slot % kPerBlock]; }
  const Value& operator[](uint32_t slot) const {
    return (*blocks_[slot / kPerBlock])[slot % kPerBlock];
  }
  // Above every number that was ever taken.
  uint32_t limit() const { return limit_; }

 private:
  // A deque's blocks are so small that their table misses the cache.
  static constexpr uint32_t kPerBlock = 64;
  using Block = std::array<Value, kPerBlock>;

  std::vector<std::unique_ptr<Block>> blocks_;
  uint32_t limit_ = 0;
  std::vector<uint32_t> free_;
};

}  // namespace pgrt::internal

#endif  // PGRT_BASE_SLOTS_H_
