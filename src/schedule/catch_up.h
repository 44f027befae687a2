#ifndef PGRT_SCHEDULE_CATCH_UP_H_
#define PGRT_SCHEDULE_CATCH_UP_H_

#include <map>
#include <span>

#include "log/reader.h"
#include "pg/errands.h"
#include "registry/context.h"
#include "schedule/lanes.h"
#include "schedule/live_reader.h"

namespace pgrt::internal {

// Has pages read on the pool for the lanes that are far from the live position. For the scheduler's
// thread alone.
class CatchUp {
 public:
  CatchUp(const Context& context, const LogReader& reader, Errands& errands, Roster& roster,
          Lanes& lanes, const LiveReader& live)
      : context_(context),
        reader_(reader),
        errands_(errands),
        roster_(roster),
        lanes_(lanes),
        live_(live) {}

  // Starts the reads that may start, and returns when time alone will allow another.
  Clock::time_point Dispatch(std::span<Lane* const> lanes);

 private:
  void Read(Lane& lane);
  void TakePage(Lane& lane, const absl::StatusOr<TablePage>& page);
  void NoteFailure(Lane& lane, const absl::Status& cause) const;
  // Gives a gap to the members who have missed what is no longer in the log.
  void SkipExpired(Lane& lane, const LogState& state);

  const Context& context_;
  const LogReader& reader_;
  Errands& errands_;
  Roster& roster_;
  Lanes& lanes_;
  const LiveReader& live_;
  // Reads under way, by table and in all.
  std::map<int32_t, size_t> reads_of_;
  size_t reads_ = 0;
};

}  // namespace pgrt::internal

#endif  // PGRT_SCHEDULE_CATCH_UP_H_
