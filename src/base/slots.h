#ifndef PGRT_BASE_SLOTS_H_
#define PGRT_BASE_SLOTS_H_

#include <cstdint>
#include <deque>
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
      values_.emplace_back();
      return static_cast<uint32_t>(values_.size() - 1);
    }
    const uint32_t slot = free_.back();
    free_.pop_back();
    return slot;
  }

  void Free(uint32_t slot) {
    std::destroy_at(&values_[slot]);
    std::construct_at(&values_[slot]);
    free_.push_back(slot);
  }

  Value& operator[](uint32_t slot) { return values_[slot]; }
  const Value& operator[](uint32_t slot) const { return values_[slot]; }
  // Above every number that was ever taken.
  uint32_t limit() const { return static_cast<uint32_t>(values_.size()); }

 private:
  std::deque<Value> values_;
  std::vector<uint32_t> free_;
};

}  // namespace pgrt::internal

#endif  // PGRT_BASE_SLOTS_H_
