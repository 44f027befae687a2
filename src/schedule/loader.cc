#include "schedule/loader.h"

#include <algorithm>

#include "access/discretion.h"
#include "base/status.h"
#include "deliver/stream.h"

namespace pgrt::internal {
namespace {

constexpr size_t kMostLoadsAtOnce = 256;
// A round trip of up to this many counts as quick work for the pool.
constexpr size_t kFewLoads = 4;
// A line's round trips grow until they take about this long.
constexpr Millis kLongestRoundTrip{200};
constexpr size_t kMostSmallJobsPerLine = 2;

}  // namespace

void Loader::Add(Member& member) {
  const Roster::Subscriber& subscriber = roster_[member];
  const Filter& filter = subscriber.filter;
  auto load = std::make_shared<const Load>(Load{
      member.stream->Retain(member), {filter.shape, filter.operands.Copy()}, subscriber.viewer});
  LineFor(*load, false).waiting.push_back(load);
}

Loader::Line& Loader::LineFor(const Load& load, bool large) {
  Line& line = lines_[{load.member->stream.get(), load.filter.shape->table->id,
                       load.viewer->identity.setting_names(), large}];
  line.stream = load.member->stream;
  return line;
}

Clock::time_point Loader::Dispatch() {
  const Clock::time_point now = Clock::now();
  Clock::time_point next_due = kNever;
  std::vector<Lines::iterator> due;
  for (auto line = lines_.begin(); line != lines_.end();) {
    if (line->second.waiting.empty()) {
      line = line->second.jobs == 0 ? lines_.erase(line) : std::next(line);
      continue;
    }
    if (line->second.due_at > now) {
      next_due = std::min(next_due, line->second.due_at);
    } else if (HasRoomFor(line->first, line->second)) {
      due.push_back(line);
    }
    ++line;
  }
  std::sort(due.begin(), due.end(),
            [](auto a, auto b) { return a->second.due_at < b->second.due_at; });
  for (const auto line : due) {
    if (!HasRoomFor(line->first, line->second)) continue;
    Start(line);
    // It may have another turn, once the others have had theirs.
    next_due = now;
  }
  return next_due;
}

bool Loader::HasRoomFor(const LineKey& key, const Line& line) const {
  if (line.stream->full() || (line.setbacks > 0 && line.jobs > 0)) return false;
  if (!key.large) {
    // A line's first few never wait for other lines' long round trips.
    const bool first_few = line.jobs == 0 && line.batch_size <= kFewLoads;
    return line.jobs < kMostSmallJobsPerLine &&
           small_jobs_ < context_.options.pool_size * (first_few ? 2 : 1);
  }
  // A stream that nobody polls must not take every connection.
  const int64_t most = context_.options.max_initial_loads;
  const auto own = large_jobs_of_.find(key.stream);
  return large_jobs_ < most && (own == large_jobs_of_.end() || own->second < (most + 1) / 2);
}

void Loader::Start(Lines::iterator line) {
  const LineKey& key = line->first;
  std::deque<LoadRef>& waiting = line->second.waiting;
  line->second.due_at = Clock::now();
  std::vector<LoadRef> loads;
  for (; !waiting.empty() && loads.size() < line->second.batch_size; waiting.pop_front()) {
    Member& member = *waiting.front()->member;
    const Wishes wishes = member.stream->WishesOf(member);
    if (wishes.ended || wishes.paused) {
      roster_.Note(member, Occasion::kReleased);
    } else {
      loads.push_back(std::move(waiting.front()));
    }
  }
  if (loads.empty()) return;

  ++line->second.jobs;
  ++(key.large ? large_jobs_ : small_jobs_);
  if (key.large) ++large_jobs_of_[key.stream];
  const bool quick = loads.size() <= kFewLoads && line->second.setbacks == 0;
  const Pace pace = key.large ? Pace::kLong : (quick ? Pace::kQuick : Pace::kSlow);
  errands_.Run(
      {static_cast<uint64_t>(key.table), pace, key.settings},
      [&options = context_.options, loads,
       large = key.large](Session& session) -> absl::StatusOr<std::vector<LoadOutcome>> {
        if (!large) return RunSmallLoads(session.connection(), loads, options);
        return std::vector{RunLargeLoad(session.connection(), *loads.front(), options)};
      },
      [this, line, loads,
       began = Clock::now()](const absl::StatusOr<std::vector<LoadOutcome>>& outcomes) {
        size_t& size = line->second.batch_size;
        if (Clock::now() - began > kLongestRoundTrip) {
          size = std::max<size_t>(size * 3 / 4, 1);
        } else if (!line->first.large && loads.size() == size) {
          size = std::min(size * 4, kMostLoadsAtOnce);
        }
        TakeOutcomes(line, loads, outcomes);
      });
}

void Loader::TakeOutcomes(Lines::iterator place, const std::vector<LoadRef>& loads,
                          const absl::StatusOr<std::vector<LoadOutcome>>& outcomes) {
  using enum LoadOutcome::Kind;
  const LineKey& key = place->first;
  Line& line = place->second;
  --line.jobs;
  --(key.large ? large_jobs_ : small_jobs_);
  if (key.large && --large_jobs_of_[key.stream] == 0) large_jobs_of_.erase(key.stream);

  absl::Status setback = outcomes.status();
  std::vector<LoadRef> again;
  size_t done = 0;
  for (size_t index = 0; index < loads.size(); ++index) {
    const LoadOutcome outcome = outcomes.ok() ? (*outcomes)[index] : LoadOutcome();
    if (outcome.kind == kDone) {
      ++done;
      roster_.Note(*loads[index]->member, Occasion::kReleased);
    } else if (outcome.kind == kLarge) {
      LineFor(*loads[index], true).waiting.push_back(loads[index]);
    } else {
      again.push_back(loads[index]);
      setback.Update(outcome.cause);
    }
  }
  line.waiting.insert(line.waiting.begin(), again.begin(), again.end());
  if (done < loads.size()) line.batch_size = std::max<size_t>(done, 1);
  if (!setback.ok()) return NoteSetback(line, setback);
  line.setbacks = 0;
  line.holdup = nullptr;
}

void Loader::NoteSetback(Line& line, const absl::Status& cause) {
  const Load& first = *line.waiting.front();
  line.holdup = HeldUpBy(ExplainLoadSetback(*first.viewer->access, cause), line.holdup);
  line.due_at = Clock::now() + RetryDelay(line.setbacks++);
  if (line.holdup->age_ms() < context_.options.initial_timeout_ms) return;
  const absl::Status error =
      Restate(cause, absl::StatusCode::kDeadlineExceeded,
              Cat(line.holdup->cause, ", and initial_timeout_ms has passed; subscribe again"));
  for (const LoadRef& load : std::exchange(line.waiting, {})) roster_.End(*load->member, error);
}

void Loader::Tally() const {
  for (const auto& entry : lines_) {
    const Line& line = entry.second;
    HoldupRef holdup = line.holdup;
    if (line.stream->full()) holdup = HeldUpBy(kQueueIsFull);
    if (!holdup) {
      holdup =
          HeldUpBy(entry.first.large ? "its initial load waits for others; see max_initial_loads"
                                     : "its initial load waits for others");
    }
    for (const LoadRef& load : line.waiting) line.stream->SetHoldup(*load->member, holdup);
  }
}

}  // namespace pgrt::internal
