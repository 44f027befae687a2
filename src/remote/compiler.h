#ifndef PGRT_REMOTE_COMPILER_H_
#define PGRT_REMOTE_COMPILER_H_

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "base/interner.h"
#include "filter/filter.h"
#include "pg/connection.h"

namespace pgrt::internal {

// Turns specs into filters, with Postgres's help, and shares equal shapes. For one thread at a
// time.
class Compiler {
 public:
  struct Job {
    const SubscriptionSpec* spec;
    const Condition* condition;
    TableRef table;
    // The one to which the table is offered.
    const std::string* role;
    // Gets the result, unless `status` gets an error.
    Filter* filter;
    absl::Status* status;
  };

  explicit Compiler(Millis timeout) : timeout_(timeout) {}

  // The jobs share their round trips, and each succeeds or fails by itself.
  void Compile(Connection& connection, const std::vector<Job>& jobs);

 private:
  // By `FilterDraft::key`: the first job with each shape that is not shared yet.
  using NewShapes = absl::flat_hash_map<std::string, const Job*>;

  // Has Postgres plan the new shapes' queries, and fails the jobs of those that it refuses.
  void Verify(Connection& connection, const NewShapes& fresh, const std::vector<Job>& jobs);

  const Millis timeout_;
  Interner<Shape> shapes_;
};

}  // namespace pgrt::internal

#endif  // PGRT_REMOTE_COMPILER_H_
