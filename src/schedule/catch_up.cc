#include "schedule/catch_up.h"

#include <algorithm>

#include "base/status.h"
#include "deliver/stream.h"

namespace pgrt::internal {
namespace {

constexpr size_t kMostReadsPerTable = 2;
// A lane's next page is read while it matches one, if all lanes together have no more than this
// many pages' worth waiting.
constexpr size_t kMostPagesWaiting = 4;

}  // namespace

Clock::time_point CatchUp::Dispatch(std::span<Lane* const> lanes) {
  const Clock::time_point now = Clock::now();
  Clock::time_point next_due = kNever;
  size_t waiting_bytes = 0;
  std::vector<Lane*> hungry;
  for (Lane* lane : lanes) {
    waiting_bytes += lane->queue.queued_bytes();
    if (lane->queue.attached() || lane->reading.under_way || live_.IsNear(*lane) ||
        lane->congested() || lane->queue.queued_stretches() > 1) {
      continue;
    }
    if (lane->reading.retry_at > now) {
      next_due = std::min(next_due, lane->reading.retry_at);
    } else {
      hungry.push_back(lane);
    }
  }
  // Whichever has waited longest.
  std::sort(hungry.begin(), hungry.end(),
            [](const Lane* a, const Lane* b) { return a->reading.retry_at < b->reading.retry_at; });
  const auto budget = kMostPagesWaiting * static_cast<size_t>(context_.options.read_chunk_bytes);
  for (Lane* lane : hungry) {
    if (std::cmp_greater_equal(reads_, context_.options.pool_size)) break;
    const auto reads = reads_of_.find(lane->kind.table);
    if (reads != reads_of_.end() && reads->second >= kMostReadsPerTable) continue;
    if (lane->queue.empty() || waiting_bytes < budget) Read(*lane);
  }
  return next_due;
}

void CatchUp::Read(Lane& lane) {
  const int32_t table = lane.kind.table;
  ++reads_;
  ++reads_of_[table];
  lane.reading.under_way = true;
  if (lane.queue.fed_to()->steps.empty()) lane.reading.window_opened_at = Clock::now();
  // A scan that ran out of time gets more, or it would be repeated for ever.
  const Millis patience =
      context_.network_timeout() * ((1 << std::min(lane.reading.failures, 6)) - 1);
  errands_.Run(
      {static_cast<uint64_t>(table), Pace::kSlow},
      [&reader = reader_, from = lane.queue.fed_to(), table, outline = lane.reading.outline,
       patience](Session& session) {
        return reader.ReadPage(session.connection(), from, table, outline, patience);
      },
      [this, table, weak = lane.weak_from_this()](const absl::StatusOr<TablePage>& page) {
        --reads_;
        if (--reads_of_[table] == 0) reads_of_.erase(table);
        if (const auto alive = weak.lock()) TakePage(*alive, page);
      });
}

void CatchUp::TakePage(Lane& lane, const absl::StatusOr<TablePage>& page) {
  auto& reading = lane.reading;
  reading.under_way = false;
  if (!page.ok()) return NoteFailure(lane, page.status());
  const Stretch& stretch = *page->stretch;
  // The live reader acts on these when it meets them.
  if (page->state.fenced || page->state.epoch != stretch.from->epoch) {
    return NoteFailure(lane, absl::UnavailableError("the server has restarted or been replaced"));
  }
  if (page->state.HasExpired(*stretch.from)) return SkipExpired(lane, page->state);

  Monitor& monitor = context_.monitor();
  if (!stretch.page->events.empty()) {
    ++monitor.pages_read;
    ++monitor.catch_up_pages_read;
    monitor.events_read += std::ssize(stretch.page->events);
  }
  const PositionRef before = lane.queue.position();
  lane.queue.Feed(page->stretch, reading.complete_at);
  ++reading.pages;
  reading.outline = page->outline;
  reading.failures = 0;
  reading.retry_at = Clock::now();
  reading.holdup = nullptr;
  if (stretch.to->steps.empty()) {
    reading.crowded = false;
    reading.complete_at = std::max(reading.complete_at, reading.window_opened_at);
  }
  if (lane.queue.empty()) lanes_.Regroup(lane, *before);
}

void CatchUp::NoteFailure(Lane& lane, const absl::Status& cause) const {
  auto& reading = lane.reading;
  reading.retry_at = Clock::now() + ReconnectDelay(reading.failures++);
  reading.holdup = HeldUpBy(Cat("cannot read the log for ", lane.table_name, ": ", Message(cause)),
                            reading.holdup);
}

void CatchUp::SkipExpired(Lane& lane, const LogState& state) {
  for (Member* member : lane.audience.Members()) {
    const MemberRef kept = member->stream->Retain(*member);
    roster_.Note(*member, Occasion::kReleased);
    if (!member->skip_through() || !state.HasExpired(*member->skip_through())) continue;
    Position position = *member->skip_through();
    position.Add(state.resume);
    member->stream->SendGap(*member, GapReason::kExpired, Share(std::move(position)));
  }
  // Nobody is to join it before it is cleared away.
  lane.pumping.congested_since = Clock::now();
}

}  // namespace pgrt::internal
