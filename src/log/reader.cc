#include "log/reader.h"

#include <utility>

#include "base/json.h"
#include "base/status.h"

namespace pgrt::internal {
namespace {

enum LogColumn : uint8_t {
  kLogIds,
  kLogXids,
  kLogTimes,
  kLogTables,
  kLogOps,
  kLogOlds,
  kLogNews,
  kLogProgress
};

// Postgres counts from the year 2000.
constexpr int64_t kPostgresEpochMicros = 946'684'800'000'000;

std::vector<Event> EventsOf(const Result& result) {
  const auto column = [&](LogColumn index) { return BinaryArray(result.Text(0, index)); };
  BinaryArray ids = column(kLogIds);
  BinaryArray xids = column(kLogXids);
  BinaryArray times = column(kLogTimes);
  BinaryArray tables = column(kLogTables);
  BinaryArray ops = column(kLogOps);
  BinaryArray olds = column(kLogOlds);
  BinaryArray news = column(kLogNews);
  std::vector<Event> events(ids.size());
  for (Event& event : events) {
    event.id = BigEndian(ids.Next());
    event.xid = static_cast<uint64_t>(BigEndian(xids.Next()));
    event.time_micros = BigEndian(times.Next()) + kPostgresEpochMicros;
    event.table_id = static_cast<int32_t>(BigEndian(tables.Next()));
    event.type = static_cast<Event::Type>(BigEndian(ops.Next()));
    event.before.text = olds.Next();
    event.after.text = news.Next();
  }
  return events;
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
  const Clock::time_point started = Clock::now();
  Settle();
  if (sent_ != request) {
    Send(request);
    Settle();
  }
  // Time spent on connecting says nothing about the read.
  const Millis waited =
      std::chrono::duration_cast<Millis>(Clock::now() - std::max(started, sent_at_));
  const absl::StatusOr<Result> result = *std::exchange(received_, std::nullopt);
  sent_.reset();
  patience_ = result.ok() ? Millis(0) : std::min(patience_ + waited, Millis(600'000));
  PGRT_RETURN_IF_ERROR(result.status());

  PGRT_ASSIGN_OR_RETURN(ReadReply reply, ReadProgress(request, *result));
  std::vector<Event> events = EventsOf(*result);
  int64_t bytes = 0;
  for (const Event& event : events)
    bytes += std::ssize(event.before.text) + std::ssize(event.after.text);
  reply.cut_by_bytes = bytes >= max_bytes_;
  if (read_ahead && !reply.finishes_window()) {
    Send({reply.End(), reply.upper_id, request.tables, request.max_rows});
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

void LogReader::Send(const ReadRequest& request) {
  const Step* step = request.from.steps.empty() ? nullptr : &request.from.steps.front();
  Transaction read = Transaction::Read({{
      .sql = "SELECT * FROM postg_realtime.read_log($1, $2, $3, $4, $5, $6, $7, $8)",
      .params = {device_id_, request.from.base.ToText(), step ? step->snapshot.ToText() : Param(),
                 Param::Integer(step ? step->last_id : 0),
                 request.upper_id != 0 ? Param::Integer(request.upper_id) : Param(),
                 Cat("{", Join(request.tables, ","), "}"), Param::Integer(request.max_rows),
                 Param::Integer(max_bytes_)},
      .binary_result = true,
  }});
  read.patience = patience_;
  connection_.Send({&read, 1});
  sent_at_ = Clock::now();
  sent_ = request;
  received_.reset();
}

absl::StatusOr<ReadReply> LogReader::ReadProgress(const ReadRequest& request,
                                                  const Result& result) {
  PGRT_ASSIGN_OR_RETURN(const Json progress, Json::Parse(result.Text(0, kLogProgress)));
  const std::vector<Json>& fields = progress.items;
  ReadReply reply;
  reply.from = request.from;
  PGRT_ASSIGN_OR_RETURN(reply.target, Snapshot::Parse(fields.at(0).text));
  reply.reached_id = fields.at(1).integer();
  reply.upper_id = fields.at(2).integer();
  reply.epoch = fields.at(3).integer();
  reply.holder = fields.at(4).integer();
  if (!fields.at(5).is(Json::Type::kNull)) {
    PGRT_ASSIGN_OR_RETURN(Snapshot lost, Snapshot::Parse(fields.at(5).text));
    reply.lost = Step{std::move(lost), fields.at(6).integer()};
    PGRT_ASSIGN_OR_RETURN(reply.resume, Snapshot::Parse(fields.at(7).text));
  }
  return reply;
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
