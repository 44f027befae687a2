#ifndef PGRT_TESTS_SUPPORT_PING_H_
#define PGRT_TESTS_SUPPORT_PING_H_

#include <memory>
#include <string>

#include "support/testing.h"

namespace pgrt::test {

// A database with the subscribable table `ping (id)`.
struct PingDatabase : Database {
  explicit PingDatabase(const DatabaseOptions& options = {}) : Database(options) {
    CreateSubscribable("ping", "id int PRIMARY KEY");
  }

  // In one transaction.
  void Insert(int first, int last) {
    Run(absl::StrCat("INSERT INTO ping SELECT generate_series(", first, ", ", last, ")"));
  }
  void Insert(int id) { Insert(id, id); }
};

// A fixture: that database with a device and a consumer.
struct PingStage {
  PingDatabase db;
  std::unique_ptr<Device> device = db.OpenDevice();
  Consumer consumer{*device};
};

// What `Consumer::Take` gives for those rows of `ping`.
inline Strings Pings(int first, int last, const std::string& op = "insert") {
  Strings lines;
  for (int id = first; id <= last; ++id) lines.push_back(absl::StrCat(op, R"( {"id":)", id, "}"));
  return lines;
}

}  // namespace pgrt::test

#endif  // PGRT_TESTS_SUPPORT_PING_H_
