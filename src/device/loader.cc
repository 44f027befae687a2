#include "device/loader.h"

#include <algorithm>

#include "base/status.h"
#include "deliver/stream.h"
#include "device/thread.h"
#include "log/reader.h"
#include "match/queries.h"

namespace pgrt::internal {
namespace {

// Postgres's own message could quote a row that the role may not see.
absl::Status ExplainLoadFailure(const Shape& shape, const absl::Status& cause) {
  const std::string sqlstate = SqlState(cause);
  if (shape.table->row_security && !sqlstate.empty() && !IsTransient(cause) &&
      !absl::IsDeadlineExceeded(cause)) {
    return Restate(cause, absl::StatusCode::kPermissionDenied,
                   Cat("the initial load failed: a policy of ", shape.table->name,
                       " or the condition raised SQLSTATE ", sqlstate, "; check the settings"));
  }
  return Restate(cause, cause.code(),
                 Cat("the initial load failed: ", Message(cause), "; subscribe again"));
}

// Whether the table's files are no longer those that the transaction's snapshot knows.
constexpr char kWasRewritten[] =
    "SELECT FROM pg_catalog.pg_class WHERE relfilenode <> pg_catalog.pg_relation_filenode(oid) "
    "AND oid = ANY (ARRAY(SELECT relid::oid FROM pg_catalog.pg_partition_tree($1::text::regclass) "
    "UNION ALL SELECT $1::text::regclass::oid))";

// Begins the load's transaction and declares its cursor. Returns the position of its snapshot.
// The snapshot is older than the lock on the table, and a table that was rewritten in between looks
// empty to it. LOCK TABLE would prevent that, but a role with only column grants may not use it.
absl::StatusOr<Position> OpenInitialRows(Connection& connection, const Filter& filter,
                                         Millis timeout) {
  constexpr int kAttempts = 5;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    PGRT_ASSIGN_OR_RETURN(
        Position start,
        ParseNow(connection.Execute(
            {{"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"}, {kSelectNow}}, Millis(0))));
    PGRT_ASSIGN_OR_RETURN(const Result rewritten,
                          connection.Execute({ActAs(*filter.identity, timeout),
                                              {"SET LOCAL cursor_tuple_fraction = 1"},
                                              DeclareInitialRows(filter),
                                              {kWasRewritten, {filter.shape->table->name}}},
                                             timeout));
    if (rewritten.rows() == 0) return start;
    PGRT_RETURN_IF_ERROR(connection.Execute({{"ROLLBACK"}}, Millis(0)).status());
  }
  return absl::UnavailableError("the table keeps being rewritten or truncated");
}

}  // namespace

void Loader::Submit(SubscriberRef subscriber) {
  const std::lock_guard lock(mutex_);
  waiting_.push_back(std::move(subscriber));
  if (waiting_.size() > idle_threads_ &&
      std::ssize(threads_) < context_.options.max_initial_loads) {
    threads_.push_back(StartThread(context_, "pgrt-loader", [this] { Run(); }));
  }
  changed_.notify_one();
}

void Loader::Join() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  for (std::thread& thread : threads_) thread.join();
  threads_.clear();
  for (SubscriberRef& subscriber : waiting_) {
    context_.hub->worker.Post({std::move(subscriber), kHeldStarting});
  }
  waiting_.clear();
}

void Loader::Run() {
  Connection connection = context_.Connect();
  while (const SubscriberRef subscriber = TakeNext(connection)) {
    Stream& stream = *subscriber->stream;
    const absl::StatusOr<Position> start = Load(connection, *subscriber);
    if (start.ok()) {
      stream.SendReady(*subscriber, Share(*start));
    } else {
      connection.Close();
      if (!absl::IsCancelled(start.status())) {
        stream.End(*subscriber, ExplainLoadFailure(*subscriber->filter.shape, start.status()));
      }
    }
    context_.hub->worker.Post({subscriber, kHeldStarting});
    const std::lock_guard lock(mutex_);
    if (--running_[&stream] == 0) running_.erase(&stream);
  }
}

SubscriberRef Loader::TakeNext(Connection& connection) {
  // A stream that nobody polls must not take every thread.
  const int64_t most_per_stream = (context_.options.max_initial_loads + 1) / 2;
  const auto may_start = [&](const SubscriberRef& subscriber) {
    const auto running = running_.find(subscriber->stream.get());
    const Stream::Wishes wishes = subscriber->stream->WishesOf(*subscriber);
    return wishes.ended || (!wishes.paused && !subscriber->stream->full() &&
                            (running == running_.end() || running->second < most_per_stream));
  };
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    const auto next = std::find_if(waiting_.begin(), waiting_.end(), may_start);
    if (next != waiting_.end()) {
      SubscriberRef subscriber = std::move(*next);
      waiting_.erase(next);
      ++running_[subscriber->stream.get()];
      return subscriber;
    }
    ++idle_threads_;
    // Nothing announces that a waiting load's stream has room again.
    const bool unwanted = changed_.wait_for(lock, waiting_.empty() ? Millis(10000) : Millis(20)) ==
                              std::cv_status::timeout &&
                          waiting_.empty();
    --idle_threads_;
    if (unwanted) connection.Close();
  }
  return nullptr;
}

absl::StatusOr<Position> Loader::Load(Connection& connection, Subscriber& subscriber) {
  if (subscriber.stream->HasEnded(subscriber)) return absl::CancelledError("it has ended");
  const Millis timeout(context_.options.initial_timeout_ms);
  PGRT_ASSIGN_OR_RETURN(Position start, OpenInitialRows(connection, subscriber.filter, timeout));
  PGRT_RETURN_IF_ERROR(SendPages(connection, subscriber));
  // All rows are out, so it no longer matters how the transaction ends.
  connection.Execute({{"ROLLBACK"}}, Millis(0)).IgnoreError();
  return start;
}

absl::Status Loader::SendPages(Connection& connection, Subscriber& subscriber) {
  const DeviceOptions& options = context_.options;
  const Millis timeout(options.initial_timeout_ms);
  const int64_t time_micros = WallMicros();
  PageParser parser;
  // Ids stay unique among loads that begin in the same microsecond.
  auto next_id = static_cast<int64_t>((subscriber.number & 0xFFFFFF) << 36);
  // A cursor cannot stop at a size, so pages grow as the rows turn out to be small.
  for (int64_t wanted = std::min<int64_t>(options.read_chunk_size, 4);;) {
    PGRT_ASSIGN_OR_RETURN(
        const Result rows,
        connection.Execute({{Cat("FETCH ", wanted, " FROM initial_rows")}}, timeout));
    int64_t largest = 1;
    for (int row = 0; row < rows.rows();) {
      std::vector<Event> events;
      auto payload = std::make_shared<Payload>();
      for (int64_t bytes = 0; row < rows.rows() && bytes < options.read_chunk_bytes; ++row) {
        payload->items.push_back({static_cast<uint32_t>(events.size()), Op::kInitial});
        events.push_back({.id = next_id++, .time_micros = time_micros});
        events.back().after.text = rows.Text(row, 0);
        bytes += std::ssize(rows.Text(row, 0));
        largest = std::max(largest, std::ssize(rows.Text(row, 0)));
      }
      payload->page = parser.Parse(std::move(events));
      payload->shape = subscriber.filter.shape;
      for (const Event& event : payload->page->events) {
        if (!event.has_row()) return absl::InternalError("a row's image is not a JSON object");
      }
      PGRT_RETURN_IF_ERROR(
          subscriber.stream->SendInitial(subscriber, std::move(payload), Clock::now() + timeout));
    }
    if (rows.rows() < wanted) return absl::OkStatus();
    wanted = std::clamp<int64_t>(options.read_chunk_bytes / largest, 1,
                                 std::min(wanted * 32, options.read_chunk_size));
  }
}

}  // namespace pgrt::internal
