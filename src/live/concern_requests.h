#ifndef PGRT_LIVE_CONCERN_REQUESTS_H_
#define PGRT_LIVE_CONCERN_REQUESTS_H_

#include <memory>

#include "absl/container/flat_hash_map.h"
#include "base/status.h"
#include "live/visibilities.h"
#include "query/selection.h"

namespace pgrt::internal {

// Asks for the concerns that queries' identities lack, along with running those queries. For one
// thread at a time.
class ConcernRequests {
 public:
  // `add` takes the SQL to run for the query's identity, and returns the number of that request.
  template <typename Add>
  void Ask(const LiveQuery& query, const Add& add) {
    for (const std::shared_ptr<Visibility>& visibility : query.visibilities) {
      if (!visibility->lacks_concerns() || numbers_.contains(visibility)) continue;
      numbers_[visibility] = add(visibility->source->concerns_sql);
    }
  }

  void Learn(std::span<const Selected> answers, const Position& position,
             Visibilities& visibilities) const {
    for (const auto& asked : numbers_) {
      const Selected& answer = answers[asked.second];
      if (!answer.reached || IsTransient(answer.error)) continue;
      if (answer.error.ok()) {
        visibilities.LearnConcerns(asked.first, answer.rows, position);
      } else {
        ++asked.first->failures;
      }
    }
  }

 private:
  absl::flat_hash_map<std::shared_ptr<Visibility>, size_t> numbers_;
};

}  // namespace pgrt::internal

#endif  // PGRT_LIVE_CONCERN_REQUESTS_H_
