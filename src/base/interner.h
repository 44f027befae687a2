#ifndef PGRT_BASE_INTERNER_H_
#define PGRT_BASE_INTERNER_H_

#include <cstddef>
#include <memory>
#include <string>

#include "absl/container/flat_hash_map.h"

namespace pgrt::internal {

// Hands out one shared object per key, for as long as any is in use. For one thread at a time.
template <typename Value>
class Interner {
 public:
  using Ref = std::shared_ptr<const Value>;

  // Null if there is none.
  Ref Find(const std::string& key) const {
    const auto found = values_.find(key);
    return found == values_.end() ? nullptr : found->second.lock();
  }

  void Add(const std::string& key, const Ref& value) {
    if (values_.size() >= sweep_at_) {
      absl::erase_if(values_, [](const auto& entry) { return entry.second.expired(); });
      sweep_at_ = 2 * values_.size() + 64;
    }
    values_[key] = value;
  }

 private:
  absl::flat_hash_map<std::string, std::weak_ptr<const Value>> values_;
  size_t sweep_at_ = 0;
};

}  // namespace pgrt::internal

#endif  // PGRT_BASE_INTERNER_H_
