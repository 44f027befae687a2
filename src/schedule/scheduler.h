#ifndef PGRT_SCHEDULE_SCHEDULER_H_
#define PGRT_SCHEDULE_SCHEDULER_H_

#include <atomic>
#include <functional>
#include <vector>

#include "base/inbox.h"
#include "base/thread.h"
#include "deliver/mark_desk.h"
#include "pg/errands.h"
#include "registry/registrar.h"
#include "remote/checker.h"
#include "schedule/catch_up.h"
#include "schedule/epochs.h"
#include "schedule/live_reader.h"
#include "schedule/loader.h"
#include "schedule/pump.h"

namespace pgrt::internal {

// The thread that reads the live log and decides where every subscriber is. It never waits for
// Postgres but to read that log: all else is an errand for the pool. Other threads change a member
// under its stream's lock, and post it to the hub.
class Scheduler {
 public:
  // What it works with. All must outlive it.
  struct Services {
    const Context& context;
    Pool& pool;
    AccessCache& access;
    Store& store;
    Registrar& registrar;
    FatalErrorHandler on_fatal;
    // Adds the holdups that streams know of.
    std::function<void(HoldupTally&)> tally_streams;
  };

  Scheduler(Services services, const PositionRef& now);

  // These two are thread-safe.
  void Admit(Registration registration);
  void Stop();

  // Returns after `Stop`.
  void Run();
  // Once no thread runs and every member has ended: leaves their last positions in the store.
  void Finish();

 private:
  void TakeNews(Clock::time_point deadline);
  // Returns when the next turn is due, as far as time decides that.
  Clock::time_point Turn();
  // All that needs the log's connection.
  absl::Status Read();
  void NoteOutcome(const absl::Status& status);
  std::vector<Lane*> LanesWithWork() const;
  void Publish(const std::vector<Lane*>& lanes);
  // Does what is due once per heartbeat.
  void Checkpoint(const std::vector<Lane*>& lanes);
  void SavePositions();
  void ReportDelays();

  const Services services_;
  const Context& context_;
  std::atomic<bool> stopping_ = false;
  Inbox<Registration> registrations_;
  Connection connection_;
  const LogReader reader_;
  Errands errands_;
  Checker checker_;
  Checkpoints checkpoints_;
  Roster roster_;
  Lanes lanes_;
  Epochs epochs_;
  Recaller recaller_;
  LiveReader live_;
  CatchUp catch_up_;
  Reviewer reviewer_;
  Router router_;
  Marker marker_;
  Pump pump_;
  Loader loader_;
  MarkDesk mark_desk_{*context_.hub, false};

  Clock::time_point next_checkpoint_;
  // kNever unless positions are waiting to be saved.
  Clock::time_point save_by_ = kNever;
  // Of reading the live log.
  int failures_ = 0;
  Clock::time_point retry_at_;
  HoldupRef outage_;
};

}  // namespace pgrt::internal

#endif  // PGRT_SCHEDULE_SCHEDULER_H_
