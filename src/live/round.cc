#include "live/round.h"

#include <algorithm>

#include "query/plan_sql.h"

namespace pgrt::internal {
namespace {

// How long the last statement of a pass may take beyond the budget, and how long the pool may take
// to begin.
constexpr Millis kLastStatementTimeout{60};
constexpr Millis kPatienceWithPool{50};
constexpr Millis kLongestQuickLookup{30};
constexpr int64_t kMostBytesInPass = 4 << 20;
// More whole results than these are for the refresher, which shares its time fairly.
constexpr size_t kMostRefreshesOfOnePlan = 32;
constexpr size_t kMostRefreshesInPass = 128;
constexpr size_t kMostProbesOfOneQuery = 64;
// With so many tasks, those that seldom need the server are decided while it works for the others.
// With fewer, that would not repay the further pass that it may take.
constexpr size_t kTasksWorthOverlapping = 256;

std::vector<std::string> PrimaryKeyValues(const Table& table, const Image& row) {
  std::vector<std::string> values;
  std::string scratch;
  values.reserve(table.key.size());
  for (const std::string& column : table.key) {
    values.emplace_back(ScalarText(row.Find(column), scratch));
  }
  return values;
}

}  // namespace

void Round::Run(std::vector<Task> tasks) {
  std::vector<Task*> first;
  std::vector<Task*> meanwhile;
  for (Task& task : tasks) {
    const bool seldom_asks = !task.refresh && task.query->plan->level == Level::kInProcess;
    (seldom_asks && tasks.size() >= kTasksWorthOverlapping ? meanwhile : first).push_back(&task);
  }
  std::list<Job> jobs = Begin(first);
  while (!jobs.empty() || !meanwhile.empty()) {
    Pass pass;
    jobs.remove_if([&](Job& job) { return !job.task.refresh && AskToRevise(job, pass); });
    for (const Job& job : jobs) {
      if (job.task.refresh) ++pass.refreshes_wanted[job.query().plan.get()];
    }
    jobs.remove_if([&](Job& job) { return job.task.refresh && AskForResult(job, pass); });
    if (!jobs.empty()) Send(pass);
    std::list<Job> undecided = Begin(std::exchange(meanwhile, {}));
    if (!jobs.empty()) Await(pass);
    jobs.remove_if([&](Job& job) { return TakeAnswers(job, pass.inquiry.answers()); });
    jobs.splice(jobs.end(), undecided);
  }
}

std::list<Round::Job> Round::Begin(std::span<Task* const> tasks) {
  std::list<Job> jobs;
  for (; !tasks.empty(); tasks = tasks.subspan(1)) {
    PrefetchAhead(tasks);
    Job job{std::move(*tasks.front())};
    if (job.task.refresh || !Revise(job)) jobs.push_back(std::move(job));
  }
  return jobs;
}

// A query leads to what it holds, that to its list, and the list to the rows. Each step is taken
// one task later than the step before.
void Round::PrefetchAhead(std::span<Task* const> tasks) const {
  constexpr size_t kFirstRows = 32;
  if (tasks.size() <= 4) return;
  const auto query = [&](size_t ahead) -> const LiveQuery& { return *tasks[ahead]->query; };
  Prefetch(&query(4));
  Prefetch(query(3).held.get());
  parts_.followers.PrefetchSeat(query(3));
  const std::vector<RowRef>& list = query(2).held->rows;
  for (size_t row = 0; row < std::min(list.size(), kFirstRows); row += 8) Prefetch(&list[row]);
  parts_.followers.PrefetchMember(query(2));
  const std::span<const RowRef> rows = query(1).held->rows;
  for (const RowRef& row : rows.first(std::min(rows.size(), kFirstRows))) row.Prefetch();
}

bool Round::Revise(Job& job) {
  LiveQuery& query = job.query();
  const Plan& plan = *query.plan;
  if (job.task.touches.empty()) {
    Publish(query);
    return true;
  }
  Revision& revision = job.revision.emplace(
      plan, *query.held, plan.remembers_verdicts ? &query.visibilities.front()->verdicts : nullptr,
      versions_);
  for (const Touch& touch : job.task.touches) revision.Add(touch);

  if (revision.needs_refresh() || !revision.lookups().empty()) return false;
  const bool is_over = FinishRevision(job);
  if (is_over) ++parts_.context.monitor().live_decisions;
  return is_over;
}

bool Round::AskToRevise(Job& job, Pass& pass) {
  LiveQuery& query = job.query();
  const Revision& revision = *job.revision;
  const size_t unjudged = revision.unjudged().size();
  if (query.lookups_are_slow) {
    LeaveBehind(query);
    return true;
  }
  if (job.stage == Job::Stage::kNew && unjudged > 0 && unjudged <= kMostProbesOfOneQuery) {
    AskForVerdicts(job, pass);
  } else if (revision.needs_refresh()) {
    job.task.refresh = true;
  } else {
    AskForRows(job, pass);
  }
  return false;
}

void Round::AskForVerdicts(Job& job, Pass& pass) const {
  const LiveQuery& query = job.query();
  job.stage = Job::Stage::kProbing;
  for (const auto& row : job.revision->unjudged()) {
    const auto probe = pass.probes.try_emplace({query.visibilities.front(), row.first});
    if (probe.second) {
      ++parts_.context.monitor().live_lookups;
      probe.first->second = pass.inquiry.Add(
          query, query.plan->probe_sql,
          query.MakeRequest(1, PrimaryKeyValues(query.plan->root().source->table(), *row.second)));
    }
    job.asked.push_back(probe.first->second);
  }
}

void Round::AskForRows(Job& job, Pass& pass) const {
  const LiveQuery& query = job.query();
  job.stage = Job::Stage::kLookingUp;
  // With one more than can be held, it shows that those are not all.
  const size_t most_rows = parts_.intake.ExtentOf(query).held + 1;
  for (const RowLookup& lookup : job.revision->lookups()) {
    ++parts_.context.monitor().live_lookups;
    job.asked.push_back(pass.inquiry.Add(query, query.plan->nodes[lookup.node].lookup_sql,
                                         query.MakeRequest(most_rows, lookup.Values())));
  }
}

bool Round::AskForResult(Job& job, Pass& pass) {
  LiveQuery& query = job.query();
  if (query.speed != LiveQuery::Speed::kQuick || pass.refreshes == kMostRefreshesInPass ||
      pass.refreshes_wanted[query.plan.get()] > kMostRefreshesOfOnePlan) {
    LeaveBehind(query);
    return true;
  }
  ++pass.refreshes;
  job.stage = Job::Stage::kRefreshing;
  pass.concerns.Ask(query,
                    [&](const std::string& sql) { return pass.inquiry.Add(query, sql, "{}"); });
  job.asked.push_back(pass.inquiry.Add(query, query.plan->sql,
                                       query.MakeRequest(parts_.intake.ExtentOf(query).held)));
  return false;
}

void Round::Send(Pass& pass) {
  const absl::StatusOr<std::string> snapshot = parts_.reader.ExportSnapshot();
  if (!snapshot.ok()) return;
  const DeviceOptions& options = parts_.context.options;
  pass.deadline = Clock::now() + budget_ + kLastStatementTimeout + kPatienceWithPool +
                  2 * parts_.reader.round_trip();
  pass.inquiry.Send(parts_.pool, static_cast<size_t>(std::max<int64_t>(options.pool_size / 2, 1)),
                    {*snapshot, budget_, kLastStatementTimeout,
                     std::min(kMostBytesInPass, options.max_live_bytes)});
}

void Round::Await(Pass& pass) {
  parts_.followers.WakeConsumer();
  pass.inquiry.Await(pass.deadline);
  const std::span<const Selected> answers = pass.inquiry.answers();
  pass.concerns.Learn(answers, *end_.position, parts_.queries.visibilities());
  parts_.queries.visibilities().TrustConcerns();
  for (const auto& probe : pass.probes) {
    const Selected& answer = answers[probe.second];
    if (!answer.reached || !answer.error.ok()) continue;
    probe.first.first->verdicts.Remember(probe.first.second, !answer.rows.empty());
  }
  const auto is_quick = [](const Selected& answer) {
    return answer.error.ok() && answer.took <= kLongestQuickLookup;
  };
  ran_out_of_time_ = ran_out_of_time_ || (!std::all_of(answers.begin(), answers.end(),
                                                       std::mem_fn(&Selected::reached)) &&
                                          std::all_of(answers.begin(), answers.end(), is_quick));
}

bool Round::AreAnswered(const Job& job, std::span<const Selected> answers) {
  return std::all_of(job.asked.begin(), job.asked.end(), [&](size_t place) {
    const Selected& answer = answers[place];
    if (answer.took > kLongestQuickLookup && job.stage != Job::Stage::kRefreshing) {
      job.query().lookups_are_slow = true;
    }
    return answer.reached && answer.error.ok();
  });
}

bool Round::TakeAnswers(Job& job, std::span<const Selected> answers) {
  LiveQuery& query = job.query();
  if (!AreAnswered(job, answers)) {
    LeaveBehind(query);
    return true;
  }
  const std::vector<size_t> asked = std::exchange(job.asked, {});
  if (job.stage == Job::Stage::kRefreshing) {
    if (parts_.intake.TakeResult(query, answers[asked.front()], *end_.position)) Publish(query);
    return true;
  }
  for (const size_t place : asked) {
    if (!parts_.intake.CheckLocks(query, answers[place])) return true;
  }
  if (job.stage == Job::Stage::kProbing) return Revise(job);
  auto place = asked.begin();
  for (const RowLookup& lookup : job.revision->lookups()) {
    job.revision->Answer(lookup, answers[*place++].rows);
  }
  return FinishRevision(job);
}

bool Round::FinishRevision(Job& job) {
  LiveQuery& query = job.query();
  if (job.revision->changes_nothing()) {
    Publish(query);
    return true;
  }
  std::optional<HeldRows> rows = job.revision->Finish(parts_.intake.ExtentOf(query));
  job.revision.reset();
  job.task.refresh = !rows;
  if (rows && parts_.intake.TakeRows(query, *std::move(rows))) Publish(query);
  return !job.task.refresh;
}

void Round::Publish(LiveQuery& query) {
  QuerySet::MarkCurrent(query);
  parts_.followers.Publish(query, end_);
}

void Round::LeaveBehind(LiveQuery& query) const {
  parts_.followers.FallBehind(query);
  parts_.queries.MarkStale(query);
}

}  // namespace pgrt::internal
