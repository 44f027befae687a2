#ifndef PGRT_TESTS_LIVE_LIVE_STAGE_H_
#define PGRT_TESTS_LIVE_LIVE_STAGE_H_

#include <memory>
#include <optional>
#include <string>

#include "live/dashboard.h"
#include "support/testing.h"

namespace pgrt::test::live {

// A fixture with these subscribable tables:
//   lists (id, name)                    1 and 2
//   tasks (id, list_id, state, rank)    1 to 3 in list 1, and 4 in list 2; ranks are ten times ids
//   notes (id, task_id, body)           1 and 2, both of task 1
//   members (list_id, user_id)          users 1 and 2, each in the list of that number
// The role `viewer` may read them all, and me() is its setting app.user.
struct LiveStage {
  LiveStage();

  // The first call opens the device, so change `options` and `queue` before it.
  Dashboard& dashboard();
  Consumer& consumer() { return dashboard().consumer(); }

  // It is ready, and its initial rows have been taken.
  Screen& Watch(const std::string& json, const std::string& select = {});
  Screen& WatchAs(int user, const std::string& json, const std::string& select = {});
  static SubscriptionSpec SpecOf(int user, const std::string& json);
  // Whether it is refused on subscribing or ends before `ready`.
  absl::Status RefusalOf(const SubscriptionSpec& spec);
  absl::Status RefusalOf(const char* json);

  // `viewer` may see the tasks for which `policy` holds.
  void GuardTasks(const std::string& policy);
  Strings Problems() { return dashboard().Problems(); }
  Strings ProblemsAfter(const std::string& writes) { return dashboard().ProblemsAfter(writes); }

  Database db;
  DeviceOptions options;
  StreamOptions queue = {.retry_min_ms = 1, .retry_max_ms = 10};
  std::unique_ptr<Device> device;

 private:
  Screen& WatchUntilReady(const SubscriptionSpec& spec, const std::string& select);

  std::optional<Dashboard> dashboard_;
};

inline constexpr const char* kAllTasks = R"({"table": "tasks", "live": true})";
inline constexpr const char* kFirstTwoTasks =
    R"({"table": "tasks", "order_by": [{"rank": "asc"}], "limit": 2})";
inline constexpr const char* kSelectFirstTwoTasks = "SELECT * FROM tasks ORDER BY rank, id LIMIT 2";
inline constexpr const char* kInMyLists =
    "list_id IN (SELECT list_id FROM members WHERE user_id = me())";

}  // namespace pgrt::test::live

#endif  // PGRT_TESTS_LIVE_LIVE_STAGE_H_
