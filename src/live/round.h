#ifndef PGRT_LIVE_ROUND_H_
#define PGRT_LIVE_ROUND_H_

#include <list>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "live/concern_requests.h"
#include "live/inquiry.h"
#include "live/intake.h"
#include "live/triage.h"
#include "live/window_reader.h"

namespace pgrt::internal {

// Carries out the tasks of one window, and publishes each query that it brings to the window's end.
//
// It works in passes. Each decides what it can in process, and asks Postgres the rest at the
// window's snapshot: first for verdicts, then for single rows, and last for whole results. It waits
// only briefly, and only for what has been quick before. Any other query falls behind, and is left
// to the refresher. For the runner's thread alone.
class Round {
 public:
  struct Parts {
    const Context& context;
    Pool& pool;
    WindowReader& reader;
    QuerySet& queries;
    Followers& followers;
    Intake& intake;
  };

  // In each pass, the server begins no further statement after `budget`.
  Round(Parts parts, Moment end, Millis budget)
      : parts_(parts), end_(std::move(end)), budget_(budget), versions_(parts.queries.store()) {}

  void Run(std::vector<Task> tasks);

  // Whether the budget was too small for lookups that were quick one by one.
  bool ran_out_of_time() const { return ran_out_of_time_; }

 private:
  struct Job {
    enum class Stage : uint8_t { kNew, kProbing, kLookingUp, kRefreshing };

    LiveQuery& query() const { return *task.query; }

    Task task;
    // What it has last asked for, and where the answers are.
    Stage stage = Stage::kNew;
    std::vector<size_t> asked = {};
    std::optional<Revision> revision = {};
  };

  // All that is asked in one pass.
  struct Pass {
    Inquiry inquiry;
    ConcernRequests concerns;
    std::map<std::pair<std::shared_ptr<Visibility>, std::string>, size_t> probes;
    size_t refreshes = 0;
    std::map<const Plan*, size_t> refreshes_wanted;
    Clock::time_point deadline;
  };

  // Decides those that it can at once, and returns jobs for the rest.
  std::list<Job> Begin(std::span<Task* const> tasks);
  void PrefetchAhead(std::span<Task* const> tasks) const;

  // These return whether the job is over.
  bool Revise(Job& job);
  bool AskToRevise(Job& job, Pass& pass);
  bool AskForResult(Job& job, Pass& pass);
  bool TakeAnswers(Job& job, std::span<const Selected> answers);
  bool FinishRevision(Job& job);

  void AskForVerdicts(Job& job, Pass& pass) const;
  void AskForRows(Job& job, Pass& pass) const;
  void Send(Pass& pass);
  void Await(Pass& pass);
  // Notes what the answers say about the query's speed. False if any is missing.
  bool AreAnswered(const Job& job, std::span<const Selected> answers);
  void Publish(LiveQuery& query);
  void LeaveBehind(LiveQuery& query) const;

  const Parts parts_;
  const Moment end_;
  const Millis budget_;
  Versions versions_;
  bool ran_out_of_time_ = false;
};

}  // namespace pgrt::internal

#endif  // PGRT_LIVE_ROUND_H_
