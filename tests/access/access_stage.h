#ifndef PGRT_TESTS_ACCESS_ACCESS_STAGE_H_
#define PGRT_TESTS_ACCESS_ACCESS_STAGE_H_

#include <memory>
#include <optional>
#include <string>

#include "matching/stage.h"
#include "support/pooler.h"
#include "support/testing.h"

namespace pgrt::test {

// A fixture that runs its test twice: with direct connections, and through PgBouncer.
// `viewer` and `other` are subscribable roles, and the database's owner may act for them. `reader`
// has no grants yet. The subscribable table `doc` shows those two the rows whose `team` is the
// setting `app.team`; `viewer` cannot read `cost`.
class AccessStage {
 public:
  AccessStage();

  // By this run's route, as `role` or else as the owner.
  DeviceOptions Options(const std::string& device_id, const std::string& role = {}) const;
  Connection Connect(const std::string& role) const;

  // Adds a policy that lets any subscribable role hold any subscription.
  void AllowAllSubscriptions();
  // To `doc`, for `viewer` in `team`.
  static SubscriptionSpec Viewer(const std::string& team);
  // What `query` gives under the role and settings of `spec`.
  Strings RowsSeenBy(const SubscriptionSpec& spec, const std::string& query);

  Database db;
  // Null on the direct run.
  std::unique_ptr<Pooler> pooler;
  std::unique_ptr<Device> device;
  Consumer consumer;
};

// With `AllowAllSubscriptions` called.
struct OpenStage : AccessStage {
  OpenStage() { AllowAllSubscriptions(); }
};

// Whether any batch of the feed holds `text`, in an item or in an error.
bool EverShowed(const Feed& feed, const std::string& text);

}  // namespace pgrt::test

#endif  // PGRT_TESTS_ACCESS_ACCESS_STAGE_H_
