#include "support/consumer.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace pgrt::test {
namespace {

constexpr uint64_t kIgnoredTag = std::numeric_limits<uint64_t>::max();

std::string KindLine(const Batch& batch) {
  std::string line(BatchKindName(batch.kind()));
  if (batch.kind() == BatchKind::kGap) line.append(" ").append(GapReasonName(batch.reason()));
  if (batch.kind() == BatchKind::kError) line.append(" ").append(CodeName(batch.error().code()));
  return line;
}

void FailIfEnded(const Feed& feed, const std::string& what) {
  if (feed.ended()) Fail("waited for " + what + ", but got " + feed.batches.back().ToJson());
}

}  // namespace

SubscriptionSpec Spec(const std::string& json) { return Must(SubscriptionSpec::FromJson(json)); }

Batch NextBatch(EventStream& stream) {
  std::optional<Batch> batch = Must(stream.Next(kPatience));
  if (!batch) Fail("no batch came");
  return *std::move(batch);
}

void Feed::Receive(const Batch& batch) {
  if (ended()) Fail("a batch followed the last one: " + batch.ToJson());
  if (batch.kind() == BatchKind::kReady && Count(BatchKind::kReady) > 0) Fail("ready came twice");
  batches.push_back(batch);
  if (batch.kind() != BatchKind::kReady && batch.kind() != BatchKind::kEvents) {
    untaken.push_back(KindLine(batch));
  }
  for (const Item item : batch) {
    const Change& change = changes.emplace_back(Change::From(item));
    replica.Apply(change);
    untaken.push_back(change.row.empty() ? change.op : change.op + " " + change.row);
  }
}

size_t Feed::Count(BatchKind kind) const {
  return static_cast<size_t>(std::count_if(
      batches.begin(), batches.end(), [&](const Batch& batch) { return batch.kind() == kind; }));
}

bool Feed::ended() const {
  return !batches.empty() && (batches.back().kind() == BatchKind::kClosed ||
                              batches.back().kind() == BatchKind::kError);
}

absl::Status Feed::error() const {
  return batches.empty() ? absl::OkStatus() : batches.back().error();
}

Strings Feed::Kinds() const {
  Strings kinds;
  for (const Batch& batch : batches) {
    const std::string line = KindLine(batch);
    if (kinds.empty() || line != "events" || kinds.back() != line) kinds.push_back(line);
  }
  return kinds;
}

Consumer::Consumer(Device& device, const StreamOptions& options)
    : device_(device), stream_(Must(device.OpenStream(options))) {}

Feed& Consumer::Keep(Subscription subscription) {
  Feed& feed = feeds_.emplace_back();
  feed.subscription = std::move(subscription);
  return feed;
}

Feed& Consumer::Subscribe(const SubscriptionSpec& spec) {
  return Keep(Must(stream_->Subscribe(spec, feeds_.size())));
}

Feed& Consumer::SubscribeAsync(const SubscriptionSpec& spec) {
  return Keep(Must(stream_->SubscribeAsync(spec, feeds_.size())));
}

absl::Status Consumer::Refusal(const SubscriptionSpec& spec) {
  return stream_->Subscribe(spec, kIgnoredTag).status();
}

void Consumer::Poll(std::chrono::milliseconds timeout) {
  std::vector<Batch> accepted;
  const absl::StatusOr<size_t> calls = stream_->Poll(
      [&](const Batch& batch) {
        if (batch.tag() == kIgnoredTag) return absl::OkStatus();
        const Feed& feed = feeds_.at(batch.tag());
        if (feed.accept && !feed.accept(batch)) return absl::UnavailableError("rejected");
        accepted.push_back(batch);
        return absl::OkStatus();
      },
      timeout);
  // Outside the callback, where a failure would count as a rejection.
  for (const Batch& batch : accepted) feeds_.at(batch.tag()).Receive(batch);
  Must(calls.status());
}

void Consumer::PollUntil(const std::string& what, const std::function<bool()>& done) {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (!done()) {
    if (std::chrono::steady_clock::now() > deadline) Fail("gave up waiting for " + what);
    Poll(10ms);
  }
}

void Consumer::WaitForChanges(const Feed& feed, size_t count) {
  const std::string what = absl::StrCat(count, " changes");
  PollUntil(what, [&] { return feed.changes.size() >= count || feed.ended(); });
  if (feed.changes.size() < count) FailIfEnded(feed, what);
}

void Consumer::WaitFor(const Feed& feed, BatchKind kind, size_t count) {
  const std::string what(BatchKindName(kind));
  PollUntil(what, [&] { return feed.Count(kind) >= count || feed.ended(); });
  if (feed.Count(kind) < count) FailIfEnded(feed, what);
}

absl::Status Consumer::WaitForError(const Feed& feed) {
  WaitFor(feed, BatchKind::kError);
  return feed.error();
}

void Consumer::Settle() {
  const auto nobody_is_behind = [&] {
    return std::none_of(feeds_.begin(), feeds_.end(), [](const Feed& feed) {
      const SubscriptionStatistics statistics = feed.subscription.statistics();
      return statistics.state == "behind" && !absl::StrContains(statistics.delay, "rejects");
    });
  };
  PollUntil("the feeds to catch up", nobody_is_behind);
  const auto began = std::chrono::steady_clock::now();
  PollUntil("the device to catch up", [&] {
    const auto waited = std::chrono::steady_clock::now() - began;
    return std::chrono::milliseconds(device_.statistics().lag_ms + 1) < waited &&
           nobody_is_behind();
  });
  Poll();
}

Strings Consumer::Take(Feed& feed, size_t at_least) {
  PollUntil(absl::StrCat(at_least, " lines"),
            [&] { return feed.untaken.size() >= at_least || feed.ended(); });
  Settle();
  return std::exchange(feed.untaken, {});
}

Strings Consumer::Compare(const Feed& feed, const Strings& truth) {
  const auto interrupted = [&] { return feed.ended() || feed.Count(BatchKind::kGap) > 0; };
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (!interrupted() && feed.replica.faults().empty() &&
         (feed.Count(BatchKind::kReady) == 0 || feed.replica.rows() != truth) &&
         std::chrono::steady_clock::now() < deadline) {
    Poll(10ms);
  }
  Settle();
  Strings problems = feed.replica.Differences(truth);
  if (interrupted() || feed.Count(BatchKind::kReady) == 0) {
    problems.push_back("batches: " + absl::StrJoin(feed.Kinds(), ", ") + "; " +
                       feed.error().ToString());
  }
  return problems;
}

}  // namespace pgrt::test
