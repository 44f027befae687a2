#ifndef PGRT_TESTS_LIVE_SCREEN_H_
#define PGRT_TESTS_LIVE_SCREEN_H_

#include <cstddef>
#include <functional>
#include <string>

#include "live/copy.h"
#include "support/consumer.h"

namespace pgrt::test::live {

// A live query of a consumer, and the copy that follows it. For the consumer's thread only, and
// the consumer must not poll once this is gone.
class Screen {
 public:
  // It does not wait for the spec to be accepted.
  Screen(Consumer& consumer, SubscriptionSpec spec);
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;

  const SubscriptionSpec& spec() const { return spec_; }
  const Feed& feed() const { return feed_; }
  Subscription& subscription() { return feed_.subscription; }
  const Copy& copy() const { return copy_; }

  // What is wrong just now, an end included.
  Strings Differences(const Strings& truth) const;
  // Polls until the copy equals `truth`, or it is plain that it will not.
  void Await(const Strings& truth);
  // Waits for `ready` and for so many lines, settles, and returns `Copy::TakeLines`.
  Strings Take(size_t at_least = 0);

  // If set, it is shown each batch after the copy has applied it, and may reject it.
  std::function<bool(const Batch&)> accept;
  // The query that the copy must equal, for a `Dashboard`. Empty if it is not to be compared.
  std::string select;

 private:
  Consumer& consumer_;
  SubscriptionSpec spec_;
  Feed& feed_;
  Copy copy_;
};

// Runs `sql` with the role and the settings of `spec`, and minifies the JSON in its first column.
Strings SelectAs(Connection& db, const SubscriptionSpec& spec, const std::string& sql);

}  // namespace pgrt::test::live

#endif  // PGRT_TESTS_LIVE_SCREEN_H_
