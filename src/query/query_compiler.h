#ifndef PGRT_QUERY_QUERY_COMPILER_H_
#define PGRT_QUERY_QUERY_COMPILER_H_

#include <set>
#include <string>
#include <vector>

#include "base/interner.h"
#include "query/plan.h"
#include "remote/compiler.h"

namespace pgrt::internal {

// A live query's spec, compiled.
struct CompiledQuery {
  PlanRef plan;
  // For each node.
  std::vector<Filter> filters;
  // The spec without its identity and its limit, from which it can be compiled again.
  std::string spec_json;
  bool marks = false;
  // Its consumer has a copy from before, which it is to forget.
  bool resumes = false;
};

// Turns the specs of live queries into plans, with Postgres's help, and shares equal plans. For one
// thread at a time.
class QueryCompiler {
 public:
  struct Job {
    const SubscriptionSpec* spec;
    const Condition* condition;
    const std::string* role;
    // Relations that the query has been seen to read, although its sources did not list them.
    const std::set<int64_t>* observed;
    // Gets the result, unless `status` gets an error.
    CompiledQuery* query;
    absl::Status* status;
  };

  // `filters` compiles each relation's condition.
  QueryCompiler(Compiler& filters, Level highest, Millis timeout)
      : filters_(filters), highest_(highest), timeout_(timeout) {}

  // The jobs share their round trips, and each succeeds or fails by itself.
  void Compile(Connection& connection, const std::vector<Job>& jobs);

 private:
  struct Draft {
    const Job* job;
    LiveSpec spec = {};
    std::vector<BoundRelation> relations = {};
  };

  // False if observed reads have made some of them out of date at once.
  bool FindSources(Connection& connection, std::vector<Draft>& drafts);
  void CompileFilters(Connection& connection, std::vector<Draft>& drafts);
  void MakePlans(Connection& connection, std::vector<Draft>& drafts);

  Compiler& filters_;
  const Level highest_;
  const Millis timeout_;
  SourceCache sources_;
  Interner<Plan> plans_;
};

}  // namespace pgrt::internal

#endif  // PGRT_QUERY_QUERY_COMPILER_H_
