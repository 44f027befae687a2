#ifndef PGRT_LIVE_RUNNER_H_
#define PGRT_LIVE_RUNNER_H_

#include <atomic>

#include "deliver/mark_desk.h"
#include "live/recent_changes.h"
#include "live/refresher.h"
#include "live/window_reader.h"

namespace pgrt::internal {

// The thread that keeps live queries equal to their SELECT. It reads the log by itself, so feeds
// never wait for it, and it has no connection while there is no live query.
//
// In each round it reads a window, has `Triage` find the queries that the window touches, and has
// `Round` bring them to the window's end. Between rounds, the `Refresher` runs those that are new
// or have fallen behind.
class QueryRunner {
 public:
  QueryRunner(const Context& context, Pool& pool, Store& store, Registrar& registrar);

  // Thread-safe.
  void Admit(QueryRegistration registration);
  void Stop();

  // Returns after `Stop`.
  void Run();
  // Call once this thread, the registrar's and the pool's have ended.
  void Finish();

 private:
  void TakeNews(Clock::time_point deadline);
  // These return when the next turn is due.
  Clock::time_point Turn();
  Clock::time_point Rest();
  Clock::time_point NextRead() const;

  absl::Status Read();
  absl::Status ReadWindow(Clock::time_point began);
  void RunRound(const WindowReader::Window& window, Clock::time_point began);
  // Goes on from the present, with every query stale. See `ReadNow` for `rewound_epoch`.
  absl::Status StartOver(int64_t rewound_epoch);
  void NoteOutcome(const absl::Status& status);
  void PublishFigures();

  const Context& context_;
  Pool& pool_;
  Inbox<QueryRegistration> registrations_;
  std::atomic<bool> stopping_ = false;

  Errands errands_;
  WindowReader reader_;
  QuerySet queries_;
  Followers followers_;
  Intake intake_;
  Refresher refresher_;
  RecentChanges recent_;
  MarkDesk mark_desk_{*context_.hub, true};

  // How far the log has been read, and when. Null while there is no query.
  PositionRef position_;
  Clock::time_point read_at_ = kNever;
  Clock::time_point last_activity_;
  Clock::time_point next_poll_;
  // Of the last window.
  size_t events_ = 0;
  // Then the next read is not preceded by a look at whether there can be any.
  bool expects_changes_ = false;
  // Of the last round that found no event.
  Clock::duration idle_round_took_{0};
  Millis budget_;
  int failures_ = 0;
  Clock::time_point retry_at_;
  Clock::time_point disconnect_at_ = kNever;
  // This thread's share of `Monitor::queries_behind`, which also counts what waits to be admitted.
  int64_t reported_behind_ = 0;
};

}  // namespace pgrt::internal

#endif  // PGRT_LIVE_RUNNER_H_
