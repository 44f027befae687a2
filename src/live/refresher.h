#ifndef PGRT_LIVE_REFRESHER_H_
#define PGRT_LIVE_REFRESHER_H_

#include <array>
#include <list>
#include <map>
#include <set>
#include <vector>

#include "base/fair_queue.h"
#include "live/concern_requests.h"
#include "live/intake.h"
#include "pg/errands.h"

namespace pgrt::internal {

// Runs stale queries whole, on the pool and at snapshots of their own, and publishes their rows.
// Nobody waits for it. Plans take turns, and queries go in lines by how they have fared, so that a
// quick one waits for none that is slow or blocked. For the runner's thread alone.
class Refresher {
 public:
  Refresher(const Context& context, Errands& errands, QuerySet& queries, Followers& followers,
            Intake& intake)
      : context_(context),
        errands_(errands),
        queries_(queries),
        followers_(followers),
        intake_(intake) {}

  // Takes on the queries that have become stale, and sends what may be sent now. From now on, rows
  // are accepted only from that epoch.
  void Dispatch(int64_t epoch);
  // When there will be more to send, as far as time decides that.
  Clock::time_point next_due() const { return next_due_; }
  // When the earliest run began that has not ended. kNever if there is none.
  Clock::time_point running_since() const { return began_.empty() ? kNever : *began_.begin(); }

 private:
  // The first two are run many to a round trip: those of plans that have had no setback, and the
  // others. The slow ones are run one by one.
  enum Line : uint8_t { kUsual, kSuspect, kSlow, kVerySlow, kLines };
  using Queue = FairQueue<const Plan*, std::weak_ptr<LiveQuery>>;

  // The queries of identities that set the same settings, which can share a session.
  struct Desk {
    Queue& QueueOf(Line line) { return queues[line == kSuspect ? kUsual : line]; }

    SettingNames settings;
    std::array<Queue, kLines> queues = {};
  };

  struct Batch {
    Line line;
    Clock::time_point began = Clock::now();
    // Each with the number of its request.
    std::vector<std::pair<std::weak_ptr<LiveQuery>, size_t>> queries = {};
    ConcernRequests concerns = {};
  };

  struct Setback {
    int count = 0;
    Clock::time_point retry_at;
    // Null if its queries are merely slow.
    HoldupRef holdup;
  };

  static Line LineOf(const LiveQuery& query);
  Queue& QueueOf(const LiveQuery& query);
  size_t MostBatchesOut(Line line) const;
  Selection::Terms TermsOf(Line line) const;
  // False if nothing was waiting that may go.
  bool Send(Desk& desk, Line line);
  void TakeOutcome(const Batch& batch, const absl::StatusOr<Selection::Outcome>& outcome);
  void TakeRows(const Batch& batch, const Selection::Outcome& outcome);
  // `set_back` gets the plans that should wait before they are tried again.
  void TakeError(LiveQuery& query, Line line, const absl::Status& error,
                 std::map<const Plan*, std::string>& set_back);
  void SetBack(const std::map<const Plan*, std::string>& plans);

  const Context& context_;
  Errands& errands_;
  QuerySet& queries_;
  Followers& followers_;
  Intake& intake_;

  int64_t epoch_ = 0;
  // The next to be served comes first.
  std::list<Desk> desks_;
  std::map<const Plan*, Setback> setbacks_;
  std::array<size_t, kLines> batches_out_ = {};
  std::multiset<Clock::time_point> began_;
  // About twice as many as the server got through last time.
  size_t batch_size_ = 64;
  Clock::time_point next_due_ = kNever;
  Clock::time_point next_report_;
};

}  // namespace pgrt::internal

#endif  // PGRT_LIVE_REFRESHER_H_
