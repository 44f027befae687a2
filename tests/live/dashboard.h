#ifndef PGRT_TESTS_LIVE_DASHBOARD_H_
#define PGRT_TESTS_LIVE_DASHBOARD_H_

#include <deque>
#include <string>
#include <vector>

#include "live/screen.h"

namespace pgrt::test::live {

// Live queries on one stream, each beside the SELECT that it must equal. For one thread.
class Dashboard {
 public:
  // `db` must be able to act as each query's role.
  Dashboard(Connection& db, Device& device, const StreamOptions& options = {})
      : db_(db), consumer_(device, options) {}

  Consumer& consumer() { return consumer_; }

  // The screen lives as long as this object.
  Screen& Watch(const SubscriptionSpec& spec, const std::string& select = {});

  // Waits until each copy equals its SELECT, settles, and returns what is wrong.
  Strings Problems();
  // Runs `writes` first. It is a problem too if they change no result.
  Strings ProblemsAfter(const std::string& writes);

 private:
  // For each screen.
  std::vector<Strings> Truths();
  Strings ProblemsGiven(const std::vector<Strings>& truths);

  Connection& db_;
  Consumer consumer_;
  std::deque<Screen> screens_;
};

}  // namespace pgrt::test::live

#endif  // PGRT_TESTS_LIVE_DASHBOARD_H_
