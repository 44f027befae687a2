#ifndef PGRT_SCHEDULE_LOADER_H_
#define PGRT_SCHEDULE_LOADER_H_

#include <cstdint>
#include <deque>
#include <map>
#include <tuple>
#include <vector>

#include "pg/errands.h"
#include "registry/context.h"
#include "schedule/load_jobs.h"
#include "schedule/roster.h"

namespace pgrt::internal {

// Decides whose initial rows are loaded when. Every load is first tried as a small one, many to a
// round trip. One that turns out large starts again on a connection of its own. For the scheduler's
// thread alone.
class Loader {
 public:
  Loader(const Context& context, Errands& errands, Roster& roster)
      : context_(context), errands_(errands), roster_(roster) {}

  // The member is released to the roster once it is ready, or has been paused.
  void Add(Member& member);
  // Starts the loads that may start, and returns when time alone will allow another.
  Clock::time_point Dispatch();
  // Tells the streams why their members wait.
  void Tally() const;
  void Clear() { lines_.clear(); }

 private:
  // Loads that can share a round trip, and that the same causes would hold up.
  struct LineKey {
    auto operator<=>(const LineKey&) const = default;

    const Stream* stream;
    int32_t table;
    SettingNames settings;
    bool large;
  };
  struct Line {
    // Keeps the key's stream alive.
    std::shared_ptr<Stream> stream;
    std::deque<LoadRef> waiting;
    size_t jobs = 0;
    // Grows while round trips are quick.
    size_t batch_size = 1;
    // When it last had a turn, or may have the next after a setback.
    Clock::time_point due_at;
    int setbacks = 0;
    HoldupRef holdup;
  };
  using Lines = std::map<LineKey, Line>;

  Line& LineFor(const Load& load, bool large);
  bool HasRoomFor(const LineKey& key, const Line& line) const;
  void Start(Lines::iterator line);
  void TakeOutcomes(Lines::iterator place, const std::vector<LoadRef>& loads,
                    const absl::StatusOr<std::vector<LoadOutcome>>& outcomes);
  void NoteSetback(Line& line, const absl::Status& cause);

  const Context& context_;
  Errands& errands_;
  Roster& roster_;
  Lines lines_;
  // Jobs under way.
  int64_t small_jobs_ = 0;
  int64_t large_jobs_ = 0;
  std::map<const Stream*, int64_t> large_jobs_of_;
};

}  // namespace pgrt::internal

#endif  // PGRT_SCHEDULE_LOADER_H_
