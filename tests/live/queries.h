#ifndef PGRT_TESTS_LIVE_QUERIES_H_
#define PGRT_TESTS_LIVE_QUERIES_H_

#include <string>

#include "live/world.h"
#include "pgrt/spec.h"

namespace pgrt::test::live {

// One question, put both ways.
struct Query {
  // With no role or settings.
  SubscriptionSpec spec;
  // Gives each row as JSON, from the schema on the search path. It leaves out the spec's `limit`.
  std::string sql = {};
};

// The spec names the tables in `schema`.
Query GenerateQuery(Dice& dice, const World& world, const std::string& schema);

}  // namespace pgrt::test::live

#endif  // PGRT_TESTS_LIVE_QUERIES_H_
