#ifndef PGRT_TESTS_ACCESS_POLICY_STAGE_H_
#define PGRT_TESTS_ACCESS_POLICY_STAGE_H_

#include <string>

#include "access/access_stage.h"

namespace pgrt::test {

// A fixture for tests that give each of many tables one policy.
struct PolicyStage : OpenStage {
  // A subscribable table that `viewer` may read where `policy` holds.
  void CreateGuarded(const std::string& table, const std::string& columns,
                     const std::string& policy) {
    db.CreateSubscribable(table, columns);
    db.Run(absl::StrCat("ALTER TABLE ", table, " ENABLE ROW LEVEL SECURITY; GRANT SELECT ON ",
                        table, " TO viewer; CREATE POLICY p ON ", table, " USING (", policy, ")"));
  }

  static SubscriptionSpec AsViewer(const std::string& table) {
    return {.table = table, .role = "viewer"};
  }

  // A member of the `policy` that a device is given for the table.
  std::string Described(const std::string& table, const std::string& member,
                        const std::string& role = "viewer") {
    return db.Value(
        "SELECT postg_realtime.describe_table(id, $2)->'policy'->>$3 FROM postg_realtime.tables "
        "WHERE relation = $1::regclass",
        {table, role, member});
  }

  // The feed must hold what `viewer` can select, and that must be some rows but not all.
  void CheckEqualsSelect(const Feed& feed, const std::string& table) {
    const Strings truth = RowsSeenBy(AsViewer(table), "TABLE " + table);
    consumer.WaitForChanges(feed, truth.size());
    CHECK(!truth.empty());
    CHECK(truth != db.JsonRows("TABLE " + table));
    CHECK(feed.error() == absl::OkStatus());
    CHECK(feed.replica.Differences(truth) == Strings{});
  }
};

}  // namespace pgrt::test

#endif  // PGRT_TESTS_ACCESS_POLICY_STAGE_H_
