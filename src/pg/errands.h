#ifndef PGRT_PG_ERRANDS_H_
#define PGRT_PG_ERRANDS_H_

#include <functional>
#include <memory>
#include <type_traits>
#include <utility>

#include "base/inbox.h"
#include "pg/pool.h"

namespace pgrt::internal {

// Lets one thread have work done on the pool without waiting for it, and without sharing its own
// state: the outcome comes back to that thread.
class Errands {
 public:
  // `wake` is called, on any thread, when there is something for `Collect`.
  Errands(Pool& pool, std::function<void()> wake) : pool_(pool), wake_(std::move(wake)) {}

  // `work(Session&)` runs on the pool and returns a Status or a StatusOr. `then` gets that, or the
  // pool's own error, in a later `Collect`.
  template <typename Work, typename Then>
  void Run(Pool::Terms terms, Work work, Then then) {
    using Outcome = std::invoke_result_t<Work, Session&>;
    const auto report = [this, then = std::make_shared<Then>(std::move(then))](Outcome outcome) {
      outcomes_.Post([then, outcome = std::make_shared<Outcome>(std::move(outcome))] {
        (*then)(std::move(*outcome));
      });
      wake_();
    };
    pool_.Submit({std::move(terms),
                  [work = std::move(work), report](Session& session) { report(work(session)); },
                  [report](const absl::Status& cause) { report(Outcome(cause)); }});
  }

  // Calls `then` for each errand that has ended.
  void Collect() {
    for (const std::function<void()>& then : outcomes_.Take()) then();
  }

  // Forgets them instead.
  void Discard() { outcomes_.Take(); }

 private:
  Pool& pool_;
  const std::function<void()> wake_;
  Inbox<std::function<void()>> outcomes_;
};

}  // namespace pgrt::internal

#endif  // PGRT_PG_ERRANDS_H_
