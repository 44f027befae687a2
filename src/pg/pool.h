#ifndef PGRT_PG_POOL_H_
#define PGRT_PG_POOL_H_

#include <array>
#include <cstdint>
#include <functional>
#include <list>
#include <optional>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "base/fair_queue.h"
#include "base/mutex.h"
#include "base/thread.h"
#include "pg/pooled_session.h"

namespace pgrt::internal {

// How long a job is expected to keep its connection.
enum class Pace : uint8_t {
  kQuick,
  // At most half of the pool runs these, so that quick jobs find a connection.
  kSlow,
  // A slow job that may well use up its timeout. These get at most half of that half.
  kStuck,
  // For as long as a consumer takes. These have connections of their own.
  kLong,
};

// Runs jobs on a bounded number of connections, each with a thread. It connects when a job would
// otherwise wait, and makes do with fewer if the server refuses more. Thread-safe.
class Pool {
 public:
  struct Terms {
    // Owners, such as tables, take turns. Zero stands for the device itself.
    uint64_t owner = 0;
    Pace pace = Pace::kQuick;
    // Of a job that acts for identities: the settings that they set. See `Session`.
    std::optional<SettingNames> settings = {};
  };
  // Exactly one of the two functions is called, on any thread.
  struct Job {
    Terms terms;
    std::function<void(Session&)> run;
    // No connection was to be had, or the pool has stopped.
    std::function<void(const absl::Status&)> fail;
  };
  struct Limits {
    // Of all jobs but long ones together, and of long ones, running at once.
    size_t shared = 2;
    size_t long_jobs = 1;
  };

  Pool(Limits limits, std::function<Connection()> connect, FatalErrorHandler on_fatal)
      : limits_(limits), connect_(std::move(connect)), on_fatal_(std::move(on_fatal)) {}
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool() { Join(); }

  void Submit(Job job);
  // Waits until `work` has run, or says why it could not.
  absl::Status RunAndWait(Terms terms, const std::function<void(Session&)>& work);

  // For a caller that has failed so many times in a row to get a connection of its own. Gives one
  // up once that looks like a limit on connections, rather than a moment's outage.
  void MakeRoomAfter(int refusals);

  // Fails the jobs that are waiting, and all later ones.
  void Stop();
  // Stops, and waits for the jobs that are running.
  void Join();

 private:
  // A connection and its thread. Only that thread uses the session, except while it has no job.
  struct Worker {
    explicit Worker(const std::function<Connection()>& connect) : session(connect) {}

    Session session;
    std::thread thread;
    CondVar woken;
    // Handed over, and not yet taken by the thread.
    std::optional<Job> job;
    // Of the job that it has been given, until that has ended.
    std::optional<Pace> running;
    bool open = false;
    Clock::time_point idle_since = Clock::now();
  };
  using Queue = FairQueue<uint64_t, Job>;

  void Serve(Worker& worker);
  // Nothing once the pool has stopped.
  std::optional<Job> AwaitJob(Worker& worker);
  void NoteConnected(Worker& worker);
  void NoteRefusal(Worker& worker, Job job, const absl::Status& cause, Clock::duration took);
  void NoteIdle(Worker& worker) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // Hands out jobs until none may start.
  void Dispatch() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool StartNext(Pace pace) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool HasRoomFor(Pace pace) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Null if the job has to wait.
  Worker* ChooseWorker(const Terms& terms) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // One that has no connection, or null if it is not the time to make another.
  Worker* ChooseToConnect() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  size_t Running(Pace pace) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // The open connections that no long job has.
  size_t SharedConnections() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Queue& QueueOf(Pace pace) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return queues_[static_cast<size_t>(pace)];
  }
  std::vector<Job> TakeWaiting() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Limits limits_;
  const std::function<Connection()> connect_;
  const FatalErrorHandler on_fatal_;

  Mutex mutex_;
  std::list<Worker> workers_ ABSL_GUARDED_BY(mutex_);
  std::array<Queue, 4> queues_ ABSL_GUARDED_BY(mutex_);
  // Paces take turns too.
  size_t next_pace_ ABSL_GUARDED_BY(mutex_) = 0;
  // Attempts in a row to connect that failed, and when to make the next.
  int refusals_ ABSL_GUARDED_BY(mutex_) = 0;
  Clock::time_point connect_at_ ABSL_GUARDED_BY(mutex_);
  // Whether a job has had a connection since the pool was last refused its only one.
  bool was_served_ ABSL_GUARDED_BY(mutex_) = false;
  bool must_give_one_up_ ABSL_GUARDED_BY(mutex_) = false;
  bool stopped_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace pgrt::internal

#endif  // PGRT_PG_POOL_H_
