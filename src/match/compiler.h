#ifndef PGRT_MATCH_COMPILER_H_
#define PGRT_MATCH_COMPILER_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "match/filter.h"
#include "pg/connection.h"
#include "pgrt/subscription.h"

namespace pgrt::internal {

// Turns specs into filters, sharing equal shapes and identities. For one thread at a time.
class Compiler {
 public:
  struct Job {
    const SubscriptionSpec* spec;
    const Condition* condition;
    TableRef table;
    // Gets the result, unless `status` gets an error.
    Filter* filter;
    absl::Status* status;
  };

  Compiler(Connection& connection, Millis timeout) : connection_(connection), timeout_(timeout) {}

  // The jobs share their round trips, and each succeeds or fails by itself.
  void Compile(const std::vector<Job>& jobs);

 private:
  // Hands out one shared object per key, for as long as any is in use.
  template <typename Value>
  class Pool {
   public:
    std::shared_ptr<const Value> Find(const std::string& key) const {
      const auto found = values_.find(key);
      return found == values_.end() ? nullptr : found->second.lock();
    }
    void Add(const std::string& key, const std::shared_ptr<const Value>& value) {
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

  IdentityRef ShareIdentity(const std::string& role, const SubscriptionSpec& spec);
  // Has Postgres plan the new shapes' queries, and fails the jobs of those that it refuses.
  void Verify(const absl::flat_hash_map<std::string, ShapeRef>& fresh,
              const std::vector<Job>& jobs);

  Connection& connection_;
  const Millis timeout_;
  Pool<Shape> shapes_;
  Pool<Identity> identities_;
};

MatchMode MatchModeOf(const Filter& filter);

// Whether a filter of this shape would compile to the same against the table as it is now.
// An error says why it would not compile at all.
absl::StatusOr<bool> StillFits(const Shape& shape, const Table& now);

}  // namespace pgrt::internal

#endif  // PGRT_MATCH_COMPILER_H_
