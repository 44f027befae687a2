#ifndef PGRT_LIVE_INQUIRY_H_
#define PGRT_LIVE_INQUIRY_H_

#include <span>
#include <string>
#include <vector>

#include "live/live_query.h"
#include "pg/pool.h"
#include "query/selection.h"

namespace pgrt::internal {

// Requests that a round has run on the pool at its own snapshot, and waits for, but only briefly.
// For one thread at a time.
class Inquiry {
 public:
  // Returns its place in `answers`. The query must last until `Run`.
  size_t Add(const LiveQuery& query, const std::string& sql, std::string request);

  // Uses up to `most_jobs` connections for each set of settings' names. What has not been answered
  // by `deadline` stays unreached.
  void Run(Pool& pool, size_t most_jobs, const Selection::Terms& terms, Clock::time_point deadline);

  std::span<const Selected> answers() const { return answers_; }

 private:
  struct Request {
    const LiveQuery* query;
    const std::string* sql;
    std::string text;
  };

  std::vector<Request> requests_;
  std::vector<Selected> answers_;
  // Hold the answers' rows.
  std::vector<PageRef> pages_;
};

}  // namespace pgrt::internal

#endif  // PGRT_LIVE_INQUIRY_H_
