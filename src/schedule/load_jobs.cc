#include "schedule/load_jobs.h"

#include <algorithm>
#include <deque>

#include "access/discretion.h"
#include "base/status.h"
#include "deliver/payload.h"
#include "deliver/stream.h"
#include "query/initial_rows.h"

namespace pgrt::internal {
namespace {

// A load that passes either is large.
constexpr Millis kLongestSmallLoad{100};
constexpr int64_t kMostSmallLoadBytes = 256 << 10;
// The rest of a round trip is abandoned after this many have been slow or met a lock.
constexpr int kMostSlowLoads = 3;

absl::Status SendRows(const Load& load, const InitialPage& rows, Clock::time_point deadline) {
  Member& member = *load.member;
  if (!rows.page->events.empty()) {
    PGRT_RETURN_IF_ERROR(
        member.stream->SendInitial(member, MakeInitial(rows.page, load.filter.shape), deadline));
  }
  if (rows.is_last) {
    member.stream->SendReady(member, MakeReady(Share(rows.start), *load.viewer->access));
  }
  return absl::OkStatus();
}

LoadOutcome FailLoad(const Load& load, const absl::Status& cause) {
  // A load that is cancelled has ended, or is about to with its device.
  load.member->stream->End(*load.member, absl::IsCancelled(cause)
                                             ? absl::OkStatus()
                                             : ExplainLoadFailure(*load.viewer->access, cause));
  return {LoadOutcome::Kind::kDone};
}

LoadOutcome FinishSmallLoad(const Load& load, const absl::StatusOr<InitialPage>& rows) {
  using enum LoadOutcome::Kind;
  if (IsTransient(rows.status())) return {kSetback, rows.status()};
  if (absl::IsDeadlineExceeded(rows.status())) return {kLarge, rows.status()};
  if (!rows.ok()) return FailLoad(load, rows.status());
  if (!rows->is_last) return {kLarge};
  return {absl::IsDeadlineExceeded(SendRows(load, *rows, {})) ? kNotReached : kDone};
}

}  // namespace

std::vector<LoadOutcome> RunSmallLoads(Connection& connection, const std::vector<LoadRef>& loads,
                                       const DeviceOptions& options) {
  const PageLimits limits{options.read_chunk_size,
                          std::min(options.read_chunk_bytes, kMostSmallLoadBytes)};
  const Millis timeout = std::min(kLongestSmallLoad, Millis(options.initial_timeout_ms));
  std::deque<InitialRows> selects;
  std::vector<Transaction> transactions;
  transactions.reserve(loads.size());
  for (const LoadRef& load : loads) {
    transactions.push_back(selects
                               .emplace_back(load->filter, load->viewer->identity,
                                             load->member->number, limits, timeout)
                               .FirstPageOnly());
  }
  connection.Send(transactions);
  std::vector<LoadOutcome> outcomes(loads.size());
  int slow = 0;
  for (size_t index = 0; index < loads.size(); ++index) {
    if (slow == kMostSlowLoads) {
      connection.Close();
      break;
    }
    const absl::StatusOr<Results> results = connection.ReceiveEach();
    outcomes[index] = FinishSmallLoad(
        *loads[index], results.ok() ? selects[index].ParseFirstPage(*results) : results.status());
    if (!outcomes[index].cause.ok()) ++slow;
  }
  return outcomes;
}

LoadOutcome RunLargeLoad(Connection& connection, const Load& load, const DeviceOptions& options) {
  const Millis timeout(options.initial_timeout_ms);
  InitialRows select(load.filter, load.viewer->identity, load.member->number,
                     {options.read_chunk_size, options.read_chunk_bytes}, timeout);
  for (bool first = true;; first = false) {
    const absl::StatusOr<InitialPage> rows = select.NextPage(connection);
    const absl::Status sent =
        rows.ok() ? SendRows(load, *rows, Clock::now() + timeout) : rows.status();
    if (sent.ok() && rows->is_last) return {LoadOutcome::Kind::kDone};
    if (sent.ok()) continue;
    // Ends the transaction.
    connection.Close();
    if (first && absl::IsUnavailable(sent)) return {LoadOutcome::Kind::kSetback, sent};
    return FailLoad(load, sent);
  }
}

}  // namespace pgrt::internal
