#ifndef PGRT_ACCESS_TABLE_READS_H_
#define PGRT_ACCESS_TABLE_READS_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "log/page.h"

// The tables on which it depends what somebody sees, and whom their changes concern.

namespace pgrt::internal {

// A table that is read by way of policies, views or functions.
struct TableRead {
  // A change concerns only the identities for which `sql` selects its value of `column`.
  struct Concern {
    std::string column;
    std::string sql;
  };

  std::string name;
  // Zero if it is not subscribable.
  int32_t table_id = 0;
  std::string through;
  // Why its changes are not all in the log, and the cure. Empty if they are.
  std::string obstacle;
  // Any one of them may apply. If there is none, every change concerns everybody.
  std::vector<Concern> concerns;
};

// For `run_queries`: selects a row for each value of each concern. Empty if there are no concerns.
std::string ConcernsSql(std::span<const TableRead> reads);
// Of one of those rows.
uint64_t HashSelectedConcern(const Image& row);
// The same hashes, sorted and distinct, of the values that changes of `reads[read]` have. Nothing
// if they concern everybody.
std::optional<std::vector<uint64_t>> HashChangedConcerns(std::span<const TableRead> reads,
                                                         size_t read,
                                                         std::span<const Event> events);

// Adds a text that is equal for rows with equal values in these columns, which a policy that reads
// no others therefore judges alike. False if the image lacks one.
bool AppendCase(std::span<const std::string> columns, const Image& image, std::string& text);

}  // namespace pgrt::internal

#endif  // PGRT_ACCESS_TABLE_READS_H_
