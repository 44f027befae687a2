#include "device/worker.h"

#include <algorithm>
#include <map>

#include "base/status.h"
#include "deliver/stream.h"
#include "device/subscription_rows.h"

namespace pgrt::internal {
namespace {

// When no subscriber has room, waiting is cheaper than leaving them all behind and reading twice.
// But those with nothing to receive should not fall behind for long.
constexpr Millis kLongestWaitForRoom{1000};
// From then on, a read is preceded by a cheaper look at whether there can be anything to read.
constexpr Millis kIdleAfter{10};
constexpr size_t kNoticesAtOnce = 10000;

// The wait before reading the live lane again. A poll costs the server about as much as ten
// changes, so the busier the writers, the more is gained by letting changes gather.
Micros PollDelay(size_t events, Clock::duration idle, Millis longest) {
  constexpr Micros kShortest{700};
  constexpr Micros kLongestBusy{5000};
  if (events > 0)
    return std::min<Micros>({kShortest + Micros(100) * events, kLongestBusy, longest});
  return std::min<Micros>(std::max(std::chrono::duration_cast<Micros>(idle) / 16, kShortest),
                          longest);
}

}  // namespace

Worker::Worker(const Context& context, const PositionRef& now, Store& store, Registrar& registrar,
               Trials& trials)
    : context_(context),
      store_(store),
      log_connection_(context.Connect()),
      check_connection_(context.Connect()),
      reader_(log_connection_, context.options.device_id, context.holder,
              context.options.read_chunk_bytes),
      lanes_(now, context.options.read_chunk_size),
      pump_(context, check_connection_, sidelines_, registrar, trials) {
  store_.Put(now, {});
}

void Worker::Stop() {
  stopping_ = true;
  context_.hub->worker.Wake();
}

void Worker::Run() {
  while (!stopping_) {
    const Clock::time_point wake_at = NextWake();
    if (wake_at > Clock::now() + Millis(5)) reader_.Settle();
    std::vector<Notice> notices = context_.hub->worker.Take(wake_at, kNoticesAtOnce);
    sidelines_.TakeDue(notices);
    Reconcile(notices);
    if (Clock::now() >= retry_at_ && !stopping_) NoteOutcome(Turn());
    if (Clock::now() >= next_checkpoint_) Checkpoint();
    context_.monitor().subscriptions_behind = static_cast<int64_t>(started_ - lanes_.live().size());
  }
}

void Worker::Finish() {
  context_.hub->worker.Close();
  std::vector<Notice> notices = context_.hub->worker.Take();
  // Whichever thread held a subscriber is gone.
  for (Notice& notice : notices) notice.releases = UINT8_MAX;
  Reconcile(notices);
  waiting_.clear();
  sidelines_ = {};
  Checkpoint();
  context_.monitor().subscriptions_behind = 0;
  log_connection_.Close();
  check_connection_.Close();
}

Clock::time_point Worker::NextWake() {
  Clock::time_point turn_at = next_poll_;
  if (blocked_since_ != kNever) turn_at = std::max(turn_at, blocked_since_ + kLongestWaitForRoom);
  if (more_behind_ || !waiting_.empty()) turn_at = {};
  return std::min({std::max(turn_at, retry_at_), sidelines_.next_due(), next_checkpoint_});
}

void Worker::Reconcile(const std::vector<Notice>& notices) {
  for (const Notice& notice : notices) {
    Subscriber& subscriber = *notice.subscriber;
    if ((subscriber.holds & notice.releases & kHeldStarting) != 0) {
      ++started_;
      if (subscriber.permanence) permanent_.insert(&subscriber);
    }
    subscriber.holds &= ~notice.releases;
    Reconcile(notice.subscriber);
  }
}

void Worker::Reconcile(const SubscriberRef& subscriber) {
  if (subscriber->finished || (subscriber->holds & (kHeldStarting | kHeldRebinding)) != 0) return;
  Stream& stream = *subscriber->stream;
  const Stream::Wishes wishes = stream.WishesOf(*subscriber);
  if (wishes.ended) {
    Retire(*subscriber, wishes.cancelled);
  } else if (wishes.rewinding) {
    Sidelines::Park(*subscriber, 0);
    sidelines_.AwaitRetry(*subscriber, Clock::now() + stream.Rewind(*subscriber));
  } else if (wishes.paused) {
    Sidelines::Park(*subscriber, 0);
  } else if (subscriber->group == nullptr && subscriber->holds == 0 && subscriber->floor) {
    if (wishes.owed_gap) stream.SendGap(*subscriber, GapReason::kSchema, nullptr);
    waiting_.push_back(subscriber);
  }
}

void Worker::Retire(Subscriber& subscriber, bool cancelled) {
  Sidelines::Park(subscriber, 0);
  subscriber.finished = true;
  --started_;
  if (!subscriber.permanence) {
    // Closing the device removes them all at once.
    if (subscriber.has_row && !stopping_) store_.RemoveRow(context_.hub->RowId(subscriber.number));
  } else {
    const std::string& row_id = subscriber.permanence->row_id;
    const PositionRef position = subscriber.stream->PositionOf(subscriber);
    if (subscriber.has_row && cancelled) {
      store_.RemoveRow(row_id);
    } else if (subscriber.has_row && position) {
      store_.Put(nullptr, {{row_id, position}});
    }
    permanent_.erase(&subscriber);
    store_.Detach(subscriber);
  }
  subscriber.filter = {};
  subscriber.stream->Forget(subscriber);
}

absl::Status Worker::Turn() {
  PGRT_RETURN_IF_ERROR(PlaceWaiting());
  PGRT_RETURN_IF_ERROR(ReadLive());
  Lane* lane = lanes_.NextBehind();
  more_behind_ = lane != nullptr;
  if (lane == nullptr) return absl::OkStatus();
  const PositionRef before = lane->position();
  const int64_t epoch = before->epoch;
  PGRT_ASSIGN_OR_RETURN(const size_t events, ReadFor(*lane));
  if (events > 0) ++context_.monitor().catch_up_pages_read;
  // A new epoch has done away with the lane.
  if (lanes_.live().position()->epoch == epoch) lanes_.Regroup(*lane, *before);
  return absl::OkStatus();
}

absl::Status Worker::PlaceWaiting() {
  if (waiting_.empty()) return absl::OkStatus();
  std::sort(waiting_.begin(), waiting_.end(),
            [](const SubscriberRef& a, const SubscriberRef& b) { return a->number < b->number; });
  waiting_.erase(std::unique(waiting_.begin(), waiting_.end()), waiting_.end());
  std::erase_if(waiting_, [](const SubscriberRef& subscriber) {
    return subscriber->finished || subscriber->group != nullptr || subscriber->holds != 0 ||
           subscriber->stream->WishesOf(*subscriber).paused;
  });
  const auto is_stranger = [&](const SubscriberRef& subscriber) {
    return subscriber->floor->epoch != lanes_.live().position()->epoch;
  };
  // It may be this thread that has yet to learn of a new epoch.
  if (std::any_of(waiting_.begin(), waiting_.end(), is_stranger))
    PGRT_RETURN_IF_ERROR(SyncEpoch(0));
  std::vector<Subscriber*> strangers;
  for (const SubscriberRef& subscriber : waiting_) {
    if (is_stranger(subscriber)) strangers.push_back(subscriber.get());
  }
  PGRT_RETURN_IF_ERROR(Relocate(strangers));

  std::vector<Subscriber*> placed;
  for (const SubscriberRef& subscriber : waiting_) {
    // Still a stranger only if it has ended or is to be rewound, and then a notice is on its way.
    if (!is_stranger(subscriber)) placed.push_back(subscriber.get());
  }
  lanes_.Place(std::move(placed));
  waiting_.clear();
  // Changes tend to follow a subscription closely.
  last_activity_ = Clock::now();
  next_poll_ = std::min(next_poll_, last_activity_ + Millis(1));
  return absl::OkStatus();
}

absl::Status Worker::Relocate(const std::vector<Subscriber*>& strangers) {
  std::map<std::string, PositionRef> stored;
  if (std::any_of(strangers.begin(), strangers.end(),
                  [](const Subscriber* stranger) { return stranger->permanence != nullptr; })) {
    PGRT_ASSIGN_OR_RETURN(const std::vector<StoredRow> rows,
                          ParseStoredRows(check_connection_.Run(
                              SelectStoredRows(context_.options.device_id, nullptr))));
    for (const StoredRow& row : rows) stored[row.id] = row.position;
  }
  const PositionRef now = lanes_.live().position();
  for (Subscriber* stranger : strangers) {
    Stream& stream = *stranger->stream;
    PositionRef position = now;
    if (stranger->permanence) {
      // What is stored was rewound with the database, so it holds for the history that survived.
      const PositionRef& survivor = stored[stranger->permanence->row_id];
      if (!survivor) {
        stream.End(*stranger,
                   absl::NotFoundError("the subscription was lost in a crash, promotion or "
                                       "restore; subscribe again, and refetch"));
        continue;
      }
      stream.Reset(*stranger, survivor);
      position = Share({now->epoch, survivor->base, survivor->steps});
    }
    stream.SendGap(*stranger, GapReason::kRewound, std::move(position));
  }
  return absl::OkStatus();
}

absl::Status Worker::SyncEpoch(int64_t rewound_epoch) {
  PGRT_ASSIGN_OR_RETURN(Position now, ReadNow(check_connection_, rewound_epoch));
  if (now.epoch == lanes_.live().position()->epoch) return absl::OkStatus();
  context_.monitor().Log(LogLevel::kWarning,
                         "history may have changed in a crash, promotion or restore, so every "
                         "subscription gets a gap");
  for (Subscriber* member : lanes_.Clear()) sidelines_.Reconsider(*member);
  lanes_.live().MoveTo(Share(std::move(now)));
  for (Subscriber* subscriber : permanent_) subscriber->permanence->stored.reset();
  store_.Put(lanes_.live().position(), {});
  return absl::OkStatus();
}

absl::StatusOr<size_t> Worker::ReadFor(Lane& lane) {
  ReadRequest request{*lane.position(), lane.upper_id(), lane.filters().table_ids(),
                      lane.page_rows};
  if (lane.size() == 0) {
    request.from.steps.clear();
    request.upper_id = 0;
  }
  const bool alone = &lane == &lanes_.live() ? !more_behind_ : lanes_.only_one_behind();
  PGRT_ASSIGN_OR_RETURN(const ReadReply reply, reader_.Read(request, alone));
  if (reply.fenced) {
    context_.halt(context_.Fenced());
    return 0;
  }
  const int64_t epoch = request.from.epoch;
  // Transaction ids that go back reveal a rewind that left no other trace.
  const bool went_back = request.from.steps.empty() && reply.target.xmax < request.from.base.xmax &&
                         &lane == &lanes_.live();
  if (reply.epoch != epoch || went_back) {
    PGRT_RETURN_IF_ERROR(SyncEpoch(reply.epoch == epoch ? epoch : 0));
    return 0;
  }
  if (lane.size() > 0 && reply.lost && !request.from.Covers(*reply.lost)) {
    SkipExpired(lane, reply);
    return 0;
  }
  PGRT_RETURN_IF_ERROR(pump_.Pump(lane, reply));
  if (!reply.page->events.empty()) ++context_.monitor().pages_read;
  return reply.page->events.size();
}

void Worker::SkipExpired(Lane& lane, const ReadReply& reply) {
  for (Subscriber* member : lane.Members()) {
    sidelines_.Reconsider(*member);
    if (!member->floor || member->floor->Covers(*reply.lost)) continue;
    Position position = *member->floor;
    position.Add(reply.resume);
    member->stream->SendGap(*member, GapReason::kExpired, Share(std::move(position)));
  }
  Position position = *lane.position();
  position.Add(reply.resume);
  lane.MoveTo(Share(std::move(position)));
}

absl::Status Worker::ReadLive() {
  Lane& live = lanes_.live();
  const Clock::time_point now = Clock::now();
  blocked_since_ = live.Blocked() ? std::min(blocked_since_, now) : kNever;
  if (now < next_poll_ ||
      (blocked_since_ != kNever && now < blocked_since_ + kLongestWaitForRoom)) {
    return absl::OkStatus();
  }
  if (live.position()->steps.empty()) window_opened_at_ = now;
  bool unchanged = false;
  if (now - last_activity_ > kIdleAfter && failures_ == 0) {
    PGRT_ASSIGN_OR_RETURN(unchanged, reader_.IsUnchangedSince(*live.position()));
  }
  size_t events = 0;
  if (!unchanged) {
    PGRT_ASSIGN_OR_RETURN(events, ReadFor(live));
  }
  if (events > 0) last_activity_ = now;
  if (!live.position()->steps.empty()) return absl::OkStatus();
  context_.monitor().caught_up_at = window_opened_at_;
  // Counted from the window's end: what has gathered since then is waiting already.
  next_poll_ = window_opened_at_ +
               PollDelay(events, now - last_activity_, Millis(context_.options.poll_interval_ms));
  return absl::OkStatus();
}

void Worker::Checkpoint() {
  next_checkpoint_ = Clock::now() + context_.heartbeat_interval();
  const PositionRef& device = lanes_.live().position();
  Store::Positions moved;
  for (Subscriber* subscriber : permanent_) {
    PositionRef position = subscriber->stream->PositionOf(*subscriber);
    if (!position || position->epoch != device->epoch) continue;
    // Those that are caught up share the device's position, and so cost no writes.
    const bool live = subscriber->group != nullptr && subscriber->group->lane == &lanes_.live();
    if (live && *position == *device) position = nullptr;
    Permanence& permanence = *subscriber->permanence;
    if (permanence.stored == position || permanence.row_id.empty()) continue;
    permanence.stored = position;
    moved[permanence.row_id] = std::move(position);
  }
  store_.Put(device, std::move(moved));
}

void Worker::NoteOutcome(const absl::Status& status) {
  Monitor& monitor = context_.monitor();
  if (status.ok()) {
    // A turn that had nothing to read proves nothing.
    if (failures_ > 0 && log_connection_.connected()) {
      failures_ = 0;
      monitor.connected = true;
      monitor.Log(LogLevel::kInfo, "reading the log again");
    }
  } else if (SqlState(status) == "3F000") {
    context_.halt(absl::FailedPreconditionError(
        "the schema postg_realtime has been removed; install it and open the device again"));
  } else if (!absl::IsCancelled(status)) {
    monitor.connected = false;
    monitor.Log(LogLevel::kWarning, Cat("cannot read the log: ", Message(status)));
    retry_at_ = Clock::now() + ReconnectDelay(failures_++);
  }
}

}  // namespace pgrt::internal
