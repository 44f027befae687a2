#include "access/access_watch.h"

#include "base/status.h"

namespace pgrt::internal {
namespace {

// A table with more roles than this is checked by itself.
constexpr size_t kFewRoles = 16;
// A check that has many roles to describe gives its connection back after about this long.
constexpr Millis kLongestCheck{50};

}  // namespace

bool AccessWatch::IsBusy(int32_t table) const {
  const Clock::time_point retry_at = RetryAt(table);
  return under_way_.contains(table) || (retry_at != kNever && retry_at > Clock::now());
}

void AccessWatch::Want(int32_t table, const std::set<std::string>& roles, bool urgent) {
  wanted_[table].insert(roles.begin(), roles.end());
  if (urgent) urgent_.insert(table);
}

void AccessWatch::Dispatch() {
  AccessCache::RolesByTable urgent;
  AccessCache::RolesByTable idle;
  for (auto& table : std::exchange(wanted_, {})) {
    if (table.second.size() > kFewRoles || setbacks_.contains(table.first)) {
      Check({std::move(table)}, Pace::kSlow);
    } else {
      (urgent_.contains(table.first) ? urgent : idle).insert(std::move(table));
    }
  }
  urgent_.clear();
  if (!urgent.empty()) Check(std::move(urgent), Pace::kQuick);
  // In small parts, since a table that gets a change meanwhile has to wait for its part.
  constexpr size_t kIdleTablesAtOnce = 100;
  while (!idle.empty()) {
    AccessCache::RolesByTable part;
    while (!idle.empty() && part.size() < kIdleTablesAtOnce)
      part.insert(idle.extract(idle.begin()));
    Check(std::move(part), Pace::kQuick);
  }
}

void AccessWatch::Check(AccessCache::RolesByTable tables, Pace pace) {
  std::vector<int32_t> ids;
  for (const auto& table : tables) ids.push_back(table.first);
  under_way_.insert(ids.begin(), ids.end());
  errands_.Run(
      {static_cast<uint64_t>(ids.front()), pace},
      [&cache = cache_, tables = std::move(tables)](Session& session) {
        return cache.Refresh(session.connection(), tables, Clock::now() + kLongestCheck);
      },
      [this, ids](const absl::StatusOr<std::set<int32_t>>& locked) {
        for (const int32_t table : ids) NoteOutcome(table, locked);
      });
}

void AccessWatch::NoteOutcome(int32_t table, const absl::StatusOr<std::set<int32_t>>& locked) {
  under_way_.erase(table);
  checked_.push_back(table);
  if (locked.ok() && !locked->contains(table)) {
    setbacks_.erase(table);
    return;
  }
  Setback& setback = setbacks_[table];
  setback.retry_at = Clock::now() + RetryDelay(setback.count++);
  setback.holdup =
      HeldUpBy(locked.ok() ? "the table is locked" : Cat(Message(locked.status())), setback.holdup);
}

HoldupRef AccessWatch::HoldupOf(int32_t table) const {
  const auto setback = setbacks_.find(table);
  return setback == setbacks_.end() ? nullptr : setback->second.holdup;
}

Clock::time_point AccessWatch::RetryAt(int32_t table) const {
  const auto setback = setbacks_.find(table);
  return setback == setbacks_.end() ? kNever : setback->second.retry_at;
}

}  // namespace pgrt::internal
