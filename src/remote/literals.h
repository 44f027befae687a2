#ifndef PGRT_REMOTE_LITERALS_H_
#define PGRT_REMOTE_LITERALS_H_

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "filter/draft.h"
#include "pg/connection.h"

namespace pgrt::internal {

// Has Postgres read conditions' values as their columns' types, into the text that a row image
// would hold, all in one round trip. For one thread at a time.
class LiteralReader {
 public:
  // `Finish` sets the value's text, or on failure `status`. Both must last until then.
  void Add(const std::string& role, const FilterDraft::UnreadValue& value, absl::Status& status);

  void Finish(Connection& connection, Millis timeout);

 private:
  struct Pending {
    const Column* column;
    std::string json;
    std::string* text;
    absl::Status* status;
    // What it reads as under each order of day, month and year.
    std::vector<std::string> readings = {};
    absl::Status failure = {};
  };

  static void Settle(Pending& pending);

  // What values that are read in one statement have in common.
  struct Reading {
    auto operator<=>(const Reading&) const = default;

    // It must be able to name the type.
    std::string role;
    std::string sql;
    bool has_dates;
  };

  std::map<Reading, std::vector<Pending>> pending_;
};

}  // namespace pgrt::internal

#endif  // PGRT_REMOTE_LITERALS_H_
