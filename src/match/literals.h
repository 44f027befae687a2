#ifndef PGRT_MATCH_LITERALS_H_
#define PGRT_MATCH_LITERALS_H_

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "base/json.h"
#include "match/table.h"
#include "pg/connection.h"

namespace pgrt::internal {

// Reads conditions' values as their columns' types, into the text that a row image would hold. What
// needs Postgres is gathered and read together. For one thread at a time.
class LiteralReader {
 public:
  // Sets `text`, or on failure `status`, now or in `Finish`. Both must last until then.
  void Read(const Table& table, const Column& column, const Json& value, std::string& text,
            absl::Status& status);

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

  // By role, which must be able to name the type, and by type.
  std::map<std::pair<std::string, std::string>, std::vector<Pending>> pending_;
};

}  // namespace pgrt::internal

#endif  // PGRT_MATCH_LITERALS_H_
