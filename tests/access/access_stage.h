#ifndef PGRT_TESTS_ACCESS_ACCESS_STAGE_H_
#define PGRT_TESTS_ACCESS_ACCESS_STAGE_H_

#include <cstdint>
#include <memory>
#include <string>

#include "support/pooler.h"
#include "support/stage.h"
#include "support/testing.h"

namespace pgrt::test {

// `kBoth` runs a test twice: with direct connections, and through PgBouncer. A pooler differs only
// in session state, so that is for one test of each kind of transaction that sets any.
enum class Routes : uint8_t { kDirect, kBoth };

// A fixture. `viewer` and `other` are subscribable roles, and the database's owner may act for
// them. `reader` has no grants yet. The subscribable table `doc` shows those two the rows whose
// `team` is the setting `app.team`; `viewer` cannot read `cost`.
class AccessStage {
 public:
  explicit AccessStage(Routes routes = Routes::kDirect);

  // By this run's route, as `role` or else as the owner.
  DeviceOptions Options(const std::string& device_id, const std::string& role = {}) const;
  Connection Connect(const std::string& role) const;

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

// With a policy that lets any subscribable role hold any subscription.
struct OpenStage : AccessStage {
  explicit OpenStage(Routes routes = Routes::kDirect) : AccessStage(routes) {
    db.Run("CREATE POLICY anything ON postg_realtime.subscriptions USING (true)");
  }
};

struct OpenStageOnBothRoutes : OpenStage {
  OpenStageOnBothRoutes() : OpenStage(Routes::kBoth) {}
};

// Whether any batch of the feed holds `text`, in an item or in an error.
bool EverShowed(const Feed& feed, const std::string& text);

// The statements that a refusal says to run, or "" if it names none.
std::string AdvisedStatements(const absl::Status& refusal);

}  // namespace pgrt::test

#endif  // PGRT_TESTS_ACCESS_ACCESS_STAGE_H_
