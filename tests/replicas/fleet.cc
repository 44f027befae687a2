#include "replicas/fleet.h"

#include <algorithm>

namespace pgrt::test {

SubscriptionSpec Work(int64_t partitions, const std::string& table) {
  return {.table = table, .name = "work", .shared = true, .partitions = partitions};
}

std::string Holdings(Connection& db) {
  return db.Value(R"(
      SELECT coalesce(string_agg(holds::text, ' ' ORDER BY holds DESC), '') FROM (
        SELECT (SELECT count(*) FROM postg_realtime.leases WHERE holder = r.id) AS holds
        FROM postg_realtime.replicas r WHERE postg_realtime.leases_end_at(r) > now()) alive)");
}

Fleet::Pod& Fleet::Start(const SubscriptionSpec& spec) {
  options.device_id = absl::StrCat("pod-", pods_.size());
  pods_.push_back({Must(Device::Open(options))});
  Pod& pod = pods_.back();
  pod.feed = &pod.consumer.Subscribe(spec);
  pod.feed->accept = [this](const Batch& batch) {
    for (const Item item : batch) changes.push_back(Change::From(item));
    return true;
  };
  return pod;
}

std::vector<Fleet::Pod*> Fleet::StartEvenly(const SubscriptionSpec& spec, int count) {
  std::vector<Pod*> pods(count);
  for (Pod*& pod : pods) pod = &Start(spec);
  PollUntil("equal shares", [&] {
    return std::all_of(pods.begin(), pods.end(), [&](const Pod* pod) {
      return std::ssize(pod->partitions()) * count == spec.partitions;
    });
  });
  return pods;
}

void Fleet::PollUntil(const std::string& what, const std::function<bool()>& done) {
  try {
    WaitUntil(what, [&] {
      for (Pod& pod : pods_) {
        if (!pod.hangs && !pod.feed->ended()) pod.consumer.Poll();
      }
      return done();
    });
  } catch (const std::exception& failure) {
    std::string states = absl::StrCat(failure.what(), ", after ", changes.size(), " changes");
    for (const Pod& pod : pods_) states += "\n" + pod.feed->subscription.statistics().ToJson();
    Fail(states);
  }
}

void Fleet::WaitForChanges(size_t count) {
  PollUntil(absl::StrCat(count, " changes"), [&] { return changes.size() >= count; });
}

Strings Fleet::Take(size_t count) {
  WaitForChanges(taken_ + count);
  for (Pod& pod : pods_) {
    if (!pod.hangs && !pod.feed->ended()) pod.consumer.Settle();
  }
  Strings lines;
  for (; taken_ < changes.size(); ++taken_) {
    lines.push_back(changes[taken_].op + " " + changes[taken_].row);
  }
  return Sorted(std::move(lines));
}

Strings Fleet::Differences(Connection& db, const std::string& query) {
  Replica copy;
  for (const Change& change : changes) copy.Apply(change);
  return copy.Differences(db.JsonRows(query));
}

Strings Sorted(Strings lines) {
  std::sort(lines.begin(), lines.end());
  return lines;
}

}  // namespace pgrt::test
