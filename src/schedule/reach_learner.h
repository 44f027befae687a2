#ifndef PGRT_SCHEDULE_REACH_LEARNER_H_
#define PGRT_SCHEDULE_REACH_LEARNER_H_

#include <map>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "access/policy_memory.h"
#include "query/selection.h"

namespace pgrt::internal {

// Decides when each of a policy's viewers has its reach and its concerns selected. One that keeps
// losing them is asked about less and less often. It does no I/O. For one thread at a time.
class ReachLearner {
 public:
  // Viewers that set the same settings, for one round trip.
  struct Lesson {
    struct Pupil {
      std::shared_ptr<Sight> sight;
      uint64_t question;
      bool asks_concerns;
    };

    SourceRef source;
    SettingNames settings;
    std::vector<Pupil> pupils;
    bool asks_reach = false;
    Selection selection;
  };

  // It has no reach, and is to get one.
  void Add(const std::shared_ptr<Sight>& sight);
  // Forgets the sights that have gone.
  void Sweep();

  Clock::time_point next_due() const;
  // Takes those that are due. `reach_sql` may be empty, and must outlive the lesson.
  Lesson Prepare(const SourceRef& source, const std::string& reach_sql);
  // `outcome` is null if the lesson failed, or if the memory has stopped since it was prepared.
  void Apply(const Lesson& lesson, const Selection::Outcome* outcome);

 private:
  struct Record {
    std::weak_ptr<Sight> sight;
    // In `waiting_`, or in a lesson.
    bool queued = false;
    // Attempts in a row whose result did not last, and when the last was made.
    int short_lived = 0;
    Clock::time_point tried_at;
  };

  void Queue(const std::shared_ptr<Sight>& sight, Clock::time_point due);

  absl::flat_hash_map<const Sight*, Record> records_;
  std::multimap<Clock::time_point, std::weak_ptr<Sight>> waiting_;
  Clock::time_point paused_until_;
};

}  // namespace pgrt::internal

#endif  // PGRT_SCHEDULE_REACH_LEARNER_H_
