#ifndef PGRT_LIVE_INQUIRY_H_
#define PGRT_LIVE_INQUIRY_H_

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/inbox.h"
#include "live/live_query.h"
#include "pg/pool.h"
#include "query/selection.h"

namespace pgrt::internal {

// Requests that a round has run on the pool at its own snapshot, and waits for, but only briefly.
// For one thread at a time.
class Inquiry {
 public:
  // Returns its place in `answers`. The query must last until `Send`.
  size_t Add(const LiveQuery& query, const std::string& sql, std::string request);

  // Uses up to `most_jobs` connections for each set of settings' names.
  void Send(Pool& pool, size_t most_jobs, const Selection::Terms& terms);
  // What has not been answered by `deadline` stays unreached.
  void Await(Clock::time_point deadline);

  std::span<const Selected> answers() const { return answers_; }

 private:
  struct Request {
    const LiveQuery* query;
    const std::string* sql;
    std::string text;
  };

  // What one job runs.
  struct Part {
    std::shared_ptr<Selection> selection = std::make_shared<Selection>();
    // Of each of its requests, in the whole.
    std::vector<size_t> places = {};
  };
  struct PartAnswer {
    const Part* part;
    absl::StatusOr<Selection::Outcome> outcome;
  };

  std::vector<Request> requests_;
  std::map<std::pair<SettingNames, size_t>, Part> parts_;
  // Shared with the jobs, as one that is late outlives this object.
  std::shared_ptr<Inbox<PartAnswer>> inbox_ = std::make_shared<Inbox<PartAnswer>>();
  std::vector<Selected> answers_;
  // Hold the answers' rows.
  std::vector<PageRef> pages_;
};

}  // namespace pgrt::internal

#endif  // PGRT_LIVE_INQUIRY_H_
