#ifndef PGRT_ACCESS_ACCESS_WATCH_H_
#define PGRT_ACCESS_ACCESS_WATCH_H_

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "access/access_cache.h"
#include "base/holdup.h"
#include "pg/errands.h"

namespace pgrt::internal {

// Has an `AccessCache` brought up to date on the pool, so that the caller does not wait, nor one
// table for another that is locked or has very many roles. For one thread at a time.
class AccessWatch {
 public:
  AccessWatch(AccessCache& cache, Errands& errands) : cache_(cache), errands_(errands) {}

  // Whether a check of the table is under way, or has failed and may not be repeated yet.
  bool IsBusy(int32_t table) const;
  // Requires that the table is not busy. A check that is `urgent` has somebody waiting for it.
  void Want(int32_t table, const std::set<std::string>& roles, bool urgent);
  void Dispatch();
  // The tables whose checks have ended since the last call.
  std::vector<int32_t> TakeChecked() { return std::exchange(checked_, {}); }

  // Why the table's last check failed, and when the next may begin. Null and kNever if it did not.
  HoldupRef HoldupOf(int32_t table) const;
  Clock::time_point RetryAt(int32_t table) const;

 private:
  struct Setback {
    int count = 0;
    Clock::time_point retry_at;
    HoldupRef holdup;
  };

  void Check(AccessCache::RolesByTable tables, Pace pace);
  void NoteOutcome(int32_t table, const absl::StatusOr<std::set<int32_t>>& locked);

  AccessCache& cache_;
  Errands& errands_;
  AccessCache::RolesByTable wanted_;
  std::set<int32_t> urgent_;
  std::set<int32_t> under_way_;
  std::map<int32_t, Setback> setbacks_;
  std::vector<int32_t> checked_;
};

}  // namespace pgrt::internal

#endif  // PGRT_ACCESS_ACCESS_WATCH_H_
