#include "pg/pool.h"

#include <algorithm>
#include <future>
#include <memory>
#include <utility>

namespace pgrt::internal {
namespace {

// All connections but one are closed after this long without a job.
constexpr Millis kIdleConnectionLife{10'000};
// Between attempts to get one more connection than the server has allowed so far.
constexpr Millis kFirstRegrowthWait{250};
constexpr Millis kLongestRegrowthWait{10'000};
// A slower one means that the server is out of reach, rather than full.
constexpr Millis kLongestPromptRefusal{1000};

absl::Status PoolStopped() { return absl::CancelledError("the device is closed"); }

}  // namespace

void Pool::Submit(Job job) {
  {
    const Lock lock(mutex_);
    if (!stopped_) {
      const Terms terms{job.terms.owner, job.terms.pace};
      QueueOf(terms.pace).Push(terms.owner, std::move(job));
      return Dispatch();
    }
  }
  job.fail(PoolStopped());
}

absl::Status Pool::RunAndWait(Terms terms, const std::function<void(Session&)>& work) {
  // The job alone owns the promise, so that an exception in `work` ends the wait too.
  auto ended = std::make_shared<std::promise<absl::Status>>();
  std::future<absl::Status> outcome = ended->get_future();
  Job job{std::move(terms),
          [&work, ended](Session& session) {
            work(session);
            ended->set_value(absl::OkStatus());
          },
          [ended](const absl::Status& cause) { ended->set_value(cause); }};
  ended.reset();
  Submit(std::move(job));
  return outcome.get();
}

void Pool::MakeRoomAfter(int refusals) {
  constexpr int kRefusalsOfALimit = 3;
  if (refusals < kRefusalsOfALimit) return;
  const Lock lock(mutex_);
  const auto idle = std::find_if(workers_.begin(), workers_.end(), [](const Worker& worker) {
    return worker.open && !worker.running;
  });
  must_give_one_up_ = SharedConnections() > 0;
  if (idle != workers_.end()) NoteIdle(*idle);
}

void Pool::Stop() {
  std::vector<Job> waiting;
  {
    const Lock lock(mutex_);
    stopped_ = true;
    waiting = TakeWaiting();
    for (Worker& worker : workers_) worker.woken.NotifyOne();
  }
  for (const Job& job : waiting) job.fail(PoolStopped());
}

void Pool::Join() {
  Stop();
  std::vector<std::thread> threads;
  {
    const Lock lock(mutex_);
    for (Worker& worker : workers_) {
      if (worker.thread.joinable()) threads.push_back(std::move(worker.thread));
    }
  }
  for (std::thread& thread : threads) thread.join();
  const Lock lock(mutex_);
  workers_.clear();
}

void Pool::Serve(Worker& worker) {
  while (std::optional<Job> job = AwaitJob(worker)) {
    Session& session = worker.session;
    session.NoteSettings({});
    if (job->terms.settings) session.PrepareFor(*job->terms.settings);
    const Clock::time_point began = Clock::now();
    const absl::Status opened = session.connection().EnsureOpen();
    if (!opened.ok()) {
      NoteRefusal(worker, *std::move(job), opened, Clock::now() - began);
      continue;
    }
    NoteConnected(worker);
    job->run(session);
    job.reset();
    const Lock lock(mutex_);
    NoteIdle(worker);
    Dispatch();
  }
}

std::optional<Pool::Job> Pool::AwaitJob(Worker& worker) {
  const Lock lock(mutex_);
  while (!worker.job && !stopped_) {
    const Clock::time_point now = Clock::now();
    if (worker.open && now >= worker.idle_since + kIdleConnectionLife && SharedConnections() > 1) {
      worker.session.connection().Close();
      worker.open = false;
    }
    // Nothing else announces that it is time to try connecting again.
    worker.woken.WaitUntil(mutex_, connect_at_ > now ? connect_at_ : now + kIdleConnectionLife);
    if (!worker.job) Dispatch();
  }
  return std::exchange(worker.job, std::nullopt);
}

void Pool::NoteConnected(Worker& worker) {
  const Lock lock(mutex_);
  was_served_ = true;
  if (std::exchange(worker.open, true)) return;
  refusals_ = 0;
  Dispatch();
}

void Pool::NoteRefusal(Worker& worker, Job job, const absl::Status& cause, Clock::duration took) {
  std::vector<Job> failed;
  {
    const Lock lock(mutex_);
    NoteIdle(worker);
    const bool has_others = SharedConnections() > 0;
    // A server at its limit still counts a connection that has only just been closed.
    const bool may_pass =
        !has_others && std::exchange(was_served_, false) && took < kLongestPromptRefusal;
    if ((has_others || may_pass) && !stopped_) {
      const int earlier = has_others ? refusals_ : 0;
      ++refusals_;
      connect_at_ = Clock::now() + Backoff(earlier, kFirstRegrowthWait, kLongestRegrowthWait);
      const Terms terms{job.terms.owner, job.terms.pace};
      QueueOf(terms.pace).PutBack(terms.owner, std::move(job));
      return Dispatch();
    }
    connect_at_ = Clock::now() + ReconnectDelay(refusals_++);
    failed = TakeWaiting();
  }
  job.fail(cause);
  for (const Job& other : failed) other.fail(cause);
}

void Pool::NoteIdle(Worker& worker) {
  if (std::exchange(must_give_one_up_, false) && worker.session.connected()) {
    worker.session.connection().Close();
    connect_at_ = Clock::now() + kFirstRegrowthWait * 4;
    worker.woken.NotifyOne();
  } else if (worker.open && !worker.session.connected()) {
    // Its place at the server is free again, whatever was refused before.
    connect_at_ = {};
  }
  worker.running.reset();
  worker.open = worker.session.connected();
  worker.idle_since = Clock::now();
}

void Pool::Dispatch() {
  for (size_t passed_over = 0; passed_over < queues_.size() && !stopped_;) {
    const size_t pace = (next_pace_ + passed_over) % queues_.size();
    if (StartNext(static_cast<Pace>(pace))) {
      next_pace_ = pace + 1;
      passed_over = 0;
    } else {
      ++passed_over;
    }
  }
}

bool Pool::StartNext(Pace pace) {
  Queue& queue = QueueOf(pace);
  if (queue.empty() || !HasRoomFor(pace)) return false;
  Queue::Popped next = *queue.Pop();
  Worker* worker = ChooseWorker(next.item.terms);
  if (worker == nullptr) {
    queue.PutBack(next.owner, std::move(next.item));
    return false;
  }
  worker->job = std::move(next.item);
  worker->running = pace;
  worker->woken.NotifyOne();
  return true;
}

bool Pool::HasRoomFor(Pace pace) const {
  if (pace == Pace::kLong) return Running(pace) < limits_.long_jobs;
  const size_t slow = Running(Pace::kSlow) + Running(Pace::kStuck);
  if (Running(Pace::kQuick) + slow >= limits_.shared) return false;
  if (pace == Pace::kQuick) return true;
  const size_t usable = refusals_ > 0 ? SharedConnections() : limits_.shared;
  return slow < std::max<size_t>(usable / 2, 1) &&
         (pace == Pace::kSlow || Running(pace) < std::max<size_t>(usable / 4, 1));
}

Pool::Worker* Pool::ChooseWorker(const Terms& terms) {
  // A long job leaves the others a connection, unless it is the first and no more is to be had.
  if (terms.pace == Pace::kLong && SharedConnections() < 2) {
    const bool first = Running(Pace::kLong) == 0;
    if (!first && SharedConnections() == 0) return nullptr;
    if (Worker* fresh = ChooseToConnect()) return fresh;
    if (!first || refusals_ == 0) return nullptr;
  }
  // Of those that suit, the one with most settings, which keeps the others fit for more jobs.
  Worker* suited = nullptr;
  Worker* longest_idle = nullptr;
  for (Worker& worker : workers_) {
    if (!worker.open || worker.running) continue;
    if (longest_idle == nullptr || worker.idle_since < longest_idle->idle_since) {
      longest_idle = &worker;
    }
    if ((!terms.settings || worker.session.Suits(*terms.settings)) &&
        (suited == nullptr ||
         worker.session.settings_defined() > suited->session.settings_defined())) {
      suited = &worker;
    }
  }
  if (suited != nullptr) return suited;
  const bool may_grow = terms.pace == Pace::kLong || SharedConnections() < limits_.shared;
  Worker* fresh = may_grow ? ChooseToConnect() : nullptr;
  return fresh != nullptr ? fresh : longest_idle;
}

Pool::Worker* Pool::ChooseToConnect() {
  if (Clock::now() < connect_at_) return nullptr;
  Worker* closed = nullptr;
  for (Worker& worker : workers_) {
    if (worker.open) continue;
    // One at a time, so that a server at its limit refuses one login rather than several.
    if (worker.running) return nullptr;
    closed = &worker;
  }
  if (closed != nullptr || workers_.size() == limits_.shared + limits_.long_jobs) return closed;
  Worker& added = workers_.emplace_back(connect_);
  added.thread = StartThread("pgrt-pool", on_fatal_, [this, &added] { Serve(added); });
  return &added;
}

size_t Pool::Running(Pace pace) const {
  return static_cast<size_t>(
      std::count_if(workers_.begin(), workers_.end(),
                    [&](const Worker& worker) { return worker.running == pace; }));
}

size_t Pool::SharedConnections() const {
  return static_cast<size_t>(std::count_if(
      workers_.begin(), workers_.end(),
      [](const Worker& worker) { return worker.open && worker.running != Pace::kLong; }));
}

std::vector<Pool::Job> Pool::TakeWaiting() {
  std::vector<Job> waiting;
  for (Queue& queue : queues_) {
    while (auto next = queue.Pop()) waiting.push_back(std::move(next->item));
  }
  return waiting;
}

}  // namespace pgrt::internal
