#include "device/heartbeat.h"

#include "absl/container/flat_hash_set.h"
#include "base/status.h"
#include "deliver/stream.h"

namespace pgrt::internal {

void Heartbeat::Run() {
  int failures = 0;
  Clock::time_point next_beat = Clock::now() + context_.heartbeat_interval();
  while (true) {
    store_.wake.Take(next_beat);
    if (store_.wake.closed()) return;
    if (Clock::now() >= next_beat) {
      failures = Check("heartbeat", Beat()) ? 0 : failures + 1;
      if (!connection_.connected()) pool_.MakeRoomAfter(failures);
      const Millis interval = context_.heartbeat_interval();
      next_beat =
          Clock::now() + (failures == 0 ? interval : std::min(interval, ReconnectDelay(failures)));
    }
    if (failures == 0) Check("storing positions", store_.Flush(connection_));
  }
}

absl::Status Heartbeat::Beat() {
  // A heartbeat that a crash takes back does no harm, so it need not wait for the disk.
  PGRT_ASSIGN_OR_RETURN(const Result beat,
                        connection_.Run(Transaction::Write(
                            {{"SET LOCAL synchronous_commit = off"},
                             {"SELECT * FROM postg_realtime.heartbeat($1, $2, $3)",
                              {context_.options.device_id, Param::Integer(context_.holder),
                               Param::Integer(epoch_)}}})));
  if (beat.Text(0, 0) == "fenced") {
    on_fatal_(context_.Fenced());
    return absl::OkStatus();
  }
  if (beat.Text(0, 0) == "expired") {
    on_expired_(absl::AbortedError(
        "the device was silent for longer than device_timeout, so its temporary subscriptions were "
        "removed; subscribe again"));
  }
  epoch_ = beat.Integer(0, 1);

  // A row that came and went between two heartbeats leaves the digest as it was.
  const size_t attachments = store_.attachments();
  if (beat.Text(0, 3) != permanent_digest_ || attachments != checked_attachments_) {
    PGRT_RETURN_IF_ERROR(CompareAttachments());
    permanent_digest_ = beat.Text(0, 3);
    checked_attachments_ = attachments;
  }
  Check("reporting delays", ReportDelays());
  Check("looking for changed tables", SyncTables());
  if (context_.options.maintain && beat.Text(0, 2) == "t") {
    Check("maintenance",
          connection_.Write("SELECT postg_realtime.maintain_events_table()").status());
  }
  return absl::OkStatus();
}

absl::Status Heartbeat::ReportDelays() {
  const std::vector<Delay> delays = context_.monitor().Read().delays;
  if (delays.empty() && !has_reported_delays_) return absl::OkStatus();
  const Transaction report = Transaction::Write(
      {{"SET LOCAL synchronous_commit = off"},
       {"SELECT postg_realtime.report_delays($1, $2, $3)",
        {context_.options.device_id, Param::Integer(context_.holder), DelaysJson(delays)}}});
  PGRT_RETURN_IF_ERROR(connection_.Run(report).status());
  has_reported_delays_ = !delays.empty();
  return absl::OkStatus();
}

absl::Status Heartbeat::SyncTables() {
  PGRT_ASSIGN_OR_RETURN(const Result stale,
                        connection_.Read("SELECT postg_realtime.stale_tables()"));
  std::map<std::string, absl::Status> problems;
  // One transaction each, so that no table stays locked while another is waited for. The turn is
  // kept short, since the next heartbeat waits for it.
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(2);
  for (int row = 0; row < stale.rows() && Clock::now() < deadline; ++row) {
    const std::string table(stale.Text(row, 0));
    const absl::Status synced =
        connection_.Write("SELECT postg_realtime.sync_table($1)", {table}).status();
    if (!connection_.connected()) return synced;
    if (synced.ok()) continue;
    if (table_problems_[table] != synced) Check("capturing a table", synced);
    problems[table] = synced;
  }
  table_problems_ = std::move(problems);
  return absl::OkStatus();
}

absl::Status Heartbeat::CompareAttachments() {
  const auto attached = store_.Attached();
  PGRT_ASSIGN_OR_RETURN(const Result rows,
                        connection_.Read("SELECT id FROM postg_realtime.all_subscriptions "
                                         "WHERE worker_device_id = $1 AND NOT is_temporary",
                                         {context_.options.device_id}));
  absl::flat_hash_set<absl::string_view> unattached;
  for (int row = 0; row < rows.rows(); ++row) unattached.insert(ToAbsl(rows.Text(row, 0)));
  for (const auto& attachment : attached) {
    if (unattached.erase(attachment.second) > 0) continue;
    // After a crash or a restore, nobody deleted it: it was lost, which the scheduler reports.
    Member& member = *attachment.first;
    const PositionRef position = member.stream->PositionOf(member);
    if (!position || position->epoch == epoch_) member.stream->Drop(member, false);
  }
  std::vector<std::string> ids(unattached.begin(), unattached.end());
  return connection_
      .Run(Transaction::Write(
          {{"SET LOCAL synchronous_commit = off"},
           {"SELECT postg_realtime.report_unattached($1, $2, $3)",
            {context_.options.device_id, Param::Integer(context_.holder), Param::TextArray(ids)}}}))
      .status();
}

bool Heartbeat::Check(const char* task, const absl::Status& status) {
  if (!status.ok() && !absl::IsCancelled(status)) {
    context_.monitor().Log(LogLevel::kWarning, Cat(task, " failed: ", Message(status)));
  }
  return status.ok();
}

}  // namespace pgrt::internal
