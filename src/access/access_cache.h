#ifndef PGRT_ACCESS_ACCESS_CACHE_H_
#define PGRT_ACCESS_ACCESS_CACHE_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "access/access.h"
#include "base/mutex.h"
#include "pg/connection.h"

namespace pgrt::internal {

// Remembers what roles may see of tables, until the catalogs change. Thread-safe.
class AccessCache {
 public:
  struct Known {
    // As `ParseAccess` returned it. An answer that has not changed keeps its address.
    absl::StatusOr<AccessRef> access;
    // Sees every change that had committed when the answer last changed.
    Snapshot as_of;
    // Grows when the answer changes. Zero if there is none yet.
    uint64_t revision = 0;
    // Grows when any role or definition that the answer could depend on is found to have changed.
    uint64_t doubts = 0;
    // The answer still held at this time or later.
    Clock::time_point checked_at;
  };
  using RolesByTable = std::map<int32_t, std::set<std::string>>;

  // Brings these up to date, but stops describing at `deadline`. Returns the tables that were
  // locked, whose answers stay as they were.
  absl::StatusOr<std::set<int32_t>> Refresh(Connection& connection, const RolesByTable& wanted,
                                            Clock::time_point deadline = kNever);

  Known Get(int32_t table, const std::string& role) const;
  // The highest of all `Known::doubts`.
  uint64_t doubts() const { return doubts_; }

 private:
  using Key = std::pair<int32_t, std::string>;
  // Cheap stand-ins for an answer: one that changes with any role's, and one with this role's.
  struct Digests {
    std::string of_table;
    std::string of_role;
  };
  struct Entry {
    Known known;
    Digests digests;
    std::string description;
    // The snapshot of the latest description, and when that arrived.
    Snapshot described_at;
    Clock::time_point recorded_at;
  };
  // An answer that may have changed, with its digests as they are now.
  struct Doubt {
    Key key;
    Digests digests = {};
  };
  using Doubts = std::vector<Doubt>;

  static absl::Status ReadTableDigests(Connection& connection, Doubts& doubts);
  static absl::Status ReadRoleDigests(Connection& connection, Doubts& doubts);
  // Removes the doubts whose `digest` is unchanged.
  void Dispel(Doubts& doubts, std::string Digests::* digest, Clock::time_point began);
  // False if the table is locked.
  absl::StatusOr<bool> Record(const Doubt& doubt, const Result& described, Clock::time_point began);
  void NoteTableDigest(Entry& entry, const std::string& digest);
  void ForgetUnused();

  std::atomic<uint64_t> doubts_ = 0;
  mutable Mutex mutex_;
  std::map<Key, Entry> entries_ ABSL_GUARDED_BY(mutex_);
  uint64_t revision_ ABSL_GUARDED_BY(mutex_) = 0;
  Clock::time_point swept_at_ ABSL_GUARDED_BY(mutex_) = Clock::now();
};

}  // namespace pgrt::internal

#endif  // PGRT_ACCESS_ACCESS_CACHE_H_
