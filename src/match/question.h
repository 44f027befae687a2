#ifndef PGRT_MATCH_QUESTION_H_
#define PGRT_MATCH_QUESTION_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "match/filter.h"
#include "pg/statement.h"

namespace pgrt::internal {

// One query's worth of what Postgres must decide about a page: which of these images match which of
// these parties. A party is a filter's values, or for a policy the one identity. It holds all that
// it needs, so another thread can ask it again.
struct Question {
  // An image's index and a party's.
  using Pair = std::pair<uint32_t, uint32_t>;

  // Asks about `party_count` parties from `first_party`. Each row of the binary result is an
  // image's ordinal and a party's, counted from 1 and from that first party. Zero rows is no limit.
  Transaction Ask(size_t first_party, size_t party_count, Millis timeout, size_t max_rows) const;
  // Only parses `image_count` images from `first_image`.
  Transaction Parse(size_t first_image, size_t image_count, Millis timeout) const;
  // Equal whenever the same image would be parsed the same way.
  uint64_t Fingerprint(std::string_view image) const;

  bool is_policy() const { return query == &shape->policy_query; }

  // Owns `query`.
  ShapeRef shape;
  const Query* query = nullptr;
  IdentityRef identity;
  // Owns the images' text.
  std::shared_ptr<const void> storage;
  std::vector<std::string_view> images = {};
  std::vector<std::string> parties = {};
  // Unused by a query that tries all pairs.
  std::vector<Pair> pairs = {};
};

// Runs the query with nothing to decide, which shows whether Postgres accepts it.
Transaction DryRun(const Query& query, const Identity& identity, Millis timeout);

}  // namespace pgrt::internal

#endif  // PGRT_MATCH_QUESTION_H_
