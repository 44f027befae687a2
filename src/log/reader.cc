#include "log/reader.h"

#include <algorithm>
#include <utility>

#include "base/json.h"
#include "base/status.h"

namespace pgrt::internal {
namespace {

enum LogColumn : uint8_t { kLogId, kLogXid, kLogTime, kLogTable, kLogOp, kLogOld, kLogNew };

// Postgres counts from the year 2000.
constexpr int64_t kPostgresEpochMicros = 946'684'800'000'000;
// The work of peeking at a window larger than this is wasted.
constexpr int64_t kMostPeekedRows = 500;
// However a window's events are spread, one page's scan passes no more ids than this.
constexpr int64_t kMostStreamedIds = 200'000;

int64_t PeekedRows(const ReadRequest& request) {
  return std::min(request.max_rows, kMostPeekedRows);
}

int64_t LastStreamedId(const ReadRequest& request) {
  return std::min(request.upper_id, request.from.steps.front().last_id + kMostStreamedIds);
}

// In id order, from all rows but the last. Their images point into `result`.
std::vector<Event> EventsOf(const Result& result) {
  std::vector<Event> events;
  const int count = result.rows() - 1;
  events.reserve(static_cast<size_t>(std::max(count, 0)));
  for (int row = 0; row < count; ++row) {
    Event& event = events.emplace_back();
    event.id = result.BinaryInteger(row, kLogId);
    event.xid = static_cast<uint64_t>(result.BinaryInteger(row, kLogXid));
    event.time_micros = result.BinaryInteger(row, kLogTime) + kPostgresEpochMicros;
    event.table_id = static_cast<int32_t>(result.BinaryInteger(row, kLogTable));
    event.type = static_cast<Event::Type>(result.BinaryInteger(row, kLogOp));
    if (!result.IsNull(row, kLogOld)) event.before.text = result.Text(row, kLogOld);
    if (!result.IsNull(row, kLogNew)) event.after.text = result.Text(row, kLogNew);
  }
  const auto earlier = [](const Event& a, const Event& b) { return a.id < b.id; };
  if (!std::is_sorted(events.begin(), events.end(), earlier)) {
    std::sort(events.begin(), events.end(), earlier);
  }
  return events;
}

// A capped image is empty, where an absent one is null.
bool HasCappedImage(const Event& event) {
  const auto capped = [](std::string_view text) { return text.empty() && text.data() != nullptr; };
  return capped(event.before.text) || capped(event.after.text);
}

absl::StatusOr<ReadReply> ReadProgress(const ReadRequest& request, const Result& result) {
  const int last = result.rows() - 1;
  if (last < 0 || result.Text(last, kLogOp) != "P") {
    return absl::InternalError("the table postg_realtime.history has lost its row; install again");
  }
  PGRT_ASSIGN_OR_RETURN(const Json progress, Json::Parse(result.Text(last, kLogNew)));
  const std::vector<Json>& fields = progress.items;
  ReadReply reply;
  reply.from = request.from;
  PGRT_ASSIGN_OR_RETURN(reply.target, Snapshot::Parse(fields.at(0).text));
  reply.reached_id = fields.at(1).integer();
  reply.upper_id = fields.at(2).integer();
  reply.epoch = fields.at(3).integer();
  reply.fenced = fields.at(4).is_true();
  if (!fields.at(5).is(Json::Type::kNull)) {
    PGRT_ASSIGN_OR_RETURN(Snapshot lost, Snapshot::Parse(fields.at(5).text));
    reply.lost = Step{std::move(lost), fields.at(6).integer()};
    PGRT_ASSIGN_OR_RETURN(reply.resume, Snapshot::Parse(fields.at(7).text));
  }
  return reply;
}

}  // namespace

Position ReadReply::After(int64_t last_id) const {
  Position position = from;
  position.Add(Step{target, last_id});
  return position;
}

Position ReadReply::End() const {
  if (!finishes_window()) return After(reached_id);
  Position position = from;
  position.Add(target);
  return position;
}

absl::StatusOr<ReadReply> LogReader::Read(const ReadRequest& request, bool read_ahead) {
  Attempt attempt = FirstAttempt(request);
  PGRT_ASSIGN_OR_RETURN(Result result, Await(attempt));
  std::vector<Event> events = EventsOf(result);
  if (attempt.method != Method::kGeneral &&
      ((attempt.method == Method::kPeek && std::ssize(events) > PeekedRows(request)) ||
       std::any_of(events.begin(), events.end(), HasCappedImage))) {
    attempt.method = Method::kGeneral;
    PGRT_ASSIGN_OR_RETURN(result, Await(attempt));
    events = EventsOf(result);
  }

  patience_ = Millis(0);
  PGRT_ASSIGN_OR_RETURN(ReadReply reply, ReadProgress(request, result));
  if (attempt.method == Method::kStream) {
    const int64_t reached =
        std::ssize(events) == request.max_rows ? events.back().id : LastStreamedId(request);
    reply.reached_id = reached == request.upper_id ? 0 : reached;
    reply.upper_id = request.upper_id;
  }
  if (reply.finishes_window()) reply.upper_id = 0;
  int64_t bytes = 0;
  int64_t largest = 0;
  for (const Event& event : events) {
    bytes += std::ssize(event.before.text) + std::ssize(event.after.text);
    largest = std::max({largest, std::ssize(event.before.text), std::ssize(event.after.text)});
  }
  reply.cut_by_bytes = bytes >= max_bytes_;
  large_images_ = largest > ImageCap(request.max_rows);
  if (read_ahead && !reply.finishes_window()) {
    Send(FirstAttempt({reply.End(), reply.upper_id, request.tables, request.max_rows}));
  }
  reply.page = parser_.Parse(std::move(events));
  return reply;
}

absl::StatusOr<bool> LogReader::IsUnchangedSince(const Position& position) {
  Settle();
  PGRT_ASSIGN_OR_RETURN(
      const Result result,
      connection_.Execute({{"SELECT pg_catalog.pg_current_snapshot()"}}, Millis(0)));
  PGRT_ASSIGN_OR_RETURN(const Snapshot now, Snapshot::Parse(result.Text(0, 0)));
  return position.steps.empty() && now == position.base;
}

void LogReader::Settle() {
  if (sent_ && !received_) received_ = connection_.Receive();
}

LogReader::Attempt LogReader::FirstAttempt(ReadRequest request) const {
  Method method = Method::kGeneral;
  if (request.from.steps.empty()) {
    method = Method::kPeek;
  } else if (request.upper_id != 0 && !large_images_) {
    method = Method::kStream;
  }
  return {std::move(request), method};
}

void LogReader::Send(const Attempt& attempt) {
  const ReadRequest& request = attempt.request;
  const Step* step = request.from.steps.empty() ? nullptr : &request.from.steps.front();
  const Param holder = Param::Integer(holder_);
  const Param base = request.from.base.ToText();
  const Param target = step ? step->snapshot.ToText() : Param();
  const Param after = Param::Integer(step ? step->last_id : 0);
  const Param tables = Cat("{", Join(request.tables, ","), "}");
  Transaction read = Transaction::Read({});
  switch (attempt.method) {
    case Method::kPeek:
      read.statements = {
          {"SELECT * FROM postg_realtime.peek_log($1, $2, $3, $4, $5, $6)",
           {device_id_, holder, base, tables, Param::Integer(PeekedRows(request) + 1),
            Param::Integer(ImageCap(PeekedRows(request)))}}};
      break;
    case Method::kStream:
      read.statements = {
          {"SELECT postg_realtime.prepare_stream_log()"},
          {"SELECT * FROM postg_realtime.stream_log($1, $2, $3, $4, $5, $6, $7, $8, $9)",
           {device_id_, holder, base, target, after, Param::Integer(LastStreamedId(request)),
            tables, Param::Integer(request.max_rows), Param::Integer(ImageCap(request.max_rows))}}};
      break;
    case Method::kGeneral:
      read.statements = {
          {"SELECT * FROM postg_realtime.read_log($1, $2, $3, $4, $5, $6, $7, $8, $9)",
           {device_id_, holder, base, target, after,
            request.upper_id != 0 ? Param::Integer(request.upper_id) : Param(), tables,
            Param::Integer(request.max_rows), Param::Integer(max_bytes_)}}};
      break;
  }
  read.statements.back().binary_result = true;
  read.patience = patience_;
  connection_.Send({&read, 1});
  sent_at_ = Clock::now();
  sent_ = attempt;
  received_.reset();
}

absl::StatusOr<Result> LogReader::Await(const Attempt& attempt) {
  const Clock::time_point started = Clock::now();
  Settle();
  if (sent_ != attempt) {
    Send(attempt);
    Settle();
  }
  // Time spent on connecting says nothing about the read.
  const Millis waited =
      std::chrono::duration_cast<Millis>(Clock::now() - std::max(started, sent_at_));
  absl::StatusOr<Result> result = *std::exchange(received_, std::nullopt);
  sent_.reset();
  if (!result.ok()) patience_ = std::min(patience_ + waited, Millis(600'000));
  return result;
}

absl::StatusOr<Position> ReadNow(Connection& connection, int64_t rewound_epoch) {
  // Two transactions, because one that has written would count its own xid as seen.
  Transaction transactions[] = {
      Transaction::Write(
          {{"SELECT postg_realtime.sync_epoch($1)", {Param::Integer(rewound_epoch)}}}),
      Transaction::Read({{kSelectNow}}),
  };
  const auto results = connection.RunAll(transactions);
  PGRT_RETURN_IF_ERROR(results.front().status());
  return ParseNow(results.back());
}

absl::StatusOr<Position> ParseNow(const absl::StatusOr<Result>& result) {
  PGRT_RETURN_IF_ERROR(result.status());
  if (result->IsNull(0, 0)) return absl::UnavailableError("the server has just restarted");
  PGRT_ASSIGN_OR_RETURN(Snapshot snapshot, Snapshot::Parse(result->Text(0, 1)));
  return Position{.epoch = result->Integer(0, 0), .base = std::move(snapshot)};
}

}  // namespace pgrt::internal
