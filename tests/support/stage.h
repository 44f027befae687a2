#ifndef PGRT_TESTS_SUPPORT_STAGE_H_
#define PGRT_TESTS_SUPPORT_STAGE_H_

#include <memory>
#include <string>

#include "support/testing.h"

namespace pgrt::test {

// "insert 1", "leave 2" and so on: the op and the row's `id` of each change so far.
inline Strings OpsAndIds(const Feed& feed) {
  Strings lines;
  for (const Change& change : feed.changes) {
    lines.push_back(change.row.empty() ? change.op
                                       : change.op + " " + JsonMembers(change.row).at("id"));
  }
  return lines;
}

// A fixture: a database with a device and a consumer.
struct Stage {
  Feed& Where(const std::string& table, const std::string& condition) {
    return consumer.Subscribe(SubscriptionSpec{.table = table, .condition = condition});
  }
  absl::Status RefusalOf(const std::string& table, const std::string& condition) {
    return consumer.Refusal(SubscriptionSpec{.table = table, .condition = condition});
  }
  // How the feed's replica differs from the rows of `query`.
  Strings Differences(const Feed& feed, const std::string& query) {
    return consumer.Compare(feed, db.JsonRows(query));
  }

  Database db;
  std::unique_ptr<Device> device = db.OpenDevice();
  Consumer consumer{*device};
};

}  // namespace pgrt::test

#endif  // PGRT_TESTS_SUPPORT_STAGE_H_
