#ifndef PGRT_QUERY_RESULT_BATCHES_H_
#define PGRT_QUERY_RESULT_BATCHES_H_

#include <cstdint>
#include <span>
#include <vector>

#include "deliver/payload.h"
#include "query/difference.h"
#include "query/held_rows.h"
#include "query/initial_rows.h"

namespace pgrt::internal {

// Puts a live query's rows into batches. For one thread at a time.
class ResultBatcher {
 public:
  explicit ResultBatcher(PageLimits limits) : limits_(limits) {}

  // Neither gives any batch if there is nothing to say.
  std::vector<PayloadRef> Initial(const Plan& plan, std::span<const RowRef> rows);
  // Only the last has `position`, as the others end midway. Equal differences tend to share their
  // batches. The result lasts until the next call.
  std::span<const PayloadRef> Changes(const PlanRef& plan, const HeldRowsRef& from,
                                      const HeldRowsRef& to, const PositionRef& position);
  // Call before `Changes` is given another position.
  void ForgetChanges();

 private:
  struct Known {
    // These keep alive what its key points to.
    PlanRef plan;
    HeldRowsRef from;
    HeldRowsRef to;
    std::vector<PayloadRef> batches;
  };

  std::vector<PayloadRef> Cut(const Plan& plan, std::span<const RowChange> changes, Op arrival,
                              const PositionRef& position);
  std::shared_ptr<Payload> MakeBatch(const Plan& plan, std::span<const RowChange> changes,
                                     Op arrival);

  const PageLimits limits_;
  PageParser parser_;
  absl::flat_hash_map<std::pair<const Plan*, std::vector<RowChange>>, Known> known_;
  // The latest, for the further followers of one query.
  struct {
    HeldRowsRef from;
    HeldRowsRef to;
    std::span<const PayloadRef> batches;
  } last_;
  // Above the ids of feeds' initial rows.
  int64_t next_id_ = int64_t{1} << 60;
};

}  // namespace pgrt::internal

#endif  // PGRT_QUERY_RESULT_BATCHES_H_
