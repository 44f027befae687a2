#include "access/access_cache.h"

#include <algorithm>

#include "base/status.h"

namespace pgrt::internal {

absl::StatusOr<std::set<int32_t>> AccessCache::Refresh(Connection& connection,
                                                       const RolesByTable& wanted,
                                                       Clock::time_point deadline) {
  const Clock::time_point began = Clock::now();
  ForgetUnused();
  Doubts doubts;
  for (const auto& table : wanted) {
    for (const std::string& role : table.second) doubts.push_back({{table.first, role}});
  }
  PGRT_RETURN_IF_ERROR(ReadTableDigests(connection, doubts));
  Dispel(doubts, &Digests::of_table, began);
  PGRT_RETURN_IF_ERROR(ReadRoleDigests(connection, doubts));
  Dispel(doubts, &Digests::of_role, began);

  // In growing rounds, since each description of a locked table waits a little.
  std::set<int32_t> locked;
  auto next = doubts.begin();
  for (size_t most = 2; next != doubts.end(); most = std::min<size_t>(most * 4, 128)) {
    std::vector<const Doubt*> asked;
    std::vector<Transaction> reads;
    for (; next != doubts.end() && asked.size() < most; ++next) {
      if (locked.contains(next->key.first)) continue;
      asked.push_back(&*next);
      reads.push_back(Transaction::Read(
          {{"SELECT postg_realtime.describe_table($1, $2), pg_catalog.pg_current_snapshot()",
            {Param::Integer(next->key.first), next->key.second}}}));
    }
    const auto answers = connection.RunAll(reads);
    for (size_t i = 0; i < asked.size(); ++i) {
      PGRT_RETURN_IF_ERROR(answers[i].status());
      PGRT_ASSIGN_OR_RETURN(const bool described, Record(*asked[i], *answers[i], began));
      if (!described) locked.insert(asked[i]->key.first);
    }
    if (most >= 32 && Clock::now() >= deadline) break;
  }
  return locked;
}

AccessCache::Known AccessCache::Get(int32_t table, const std::string& role) const {
  const Lock lock(mutex_);
  const auto found = entries_.find({table, role});
  return found == entries_.end() ? Known() : found->second.known;
}

absl::Status AccessCache::ReadTableDigests(Connection& connection, Doubts& doubts) {
  if (doubts.empty()) return absl::OkStatus();
  std::set<int32_t> ids;
  for (const Doubt& doubt : doubts) ids.insert(doubt.key.first);
  PGRT_ASSIGN_OR_RETURN(const Result digests,
                        connection.Read("SELECT * FROM postg_realtime.access_digests($1)",
                                        {Cat("{", Join(ids, ","), "}")}));
  std::map<int64_t, std::string_view> digest_of;
  for (int row = 0; row < digests.rows(); ++row) {
    digest_of[digests.Integer(row, 0)] = digests.Text(row, 1);
  }
  for (Doubt& doubt : doubts) doubt.digests.of_table = digest_of[doubt.key.first];
  return absl::OkStatus();
}

absl::Status AccessCache::ReadRoleDigests(Connection& connection, Doubts& doubts) {
  std::map<int32_t, std::vector<std::string_view>> roles_of;
  for (const Doubt& doubt : doubts) roles_of[doubt.key.first].emplace_back(doubt.key.second);
  std::vector<Transaction> reads;
  reads.reserve(roles_of.size());
  for (const auto& table : roles_of) {
    reads.push_back(
        Transaction::Read({{"SELECT * FROM postg_realtime.role_digests($1, $2)",
                            {Param::Integer(table.first), ArrayLiteral(table.second)}}}));
  }
  std::map<Key, std::string> digest_of;
  auto table = roles_of.begin();
  for (const auto& digests : connection.RunAll(reads)) {
    PGRT_RETURN_IF_ERROR(digests.status());
    for (int row = 0; row < digests->rows(); ++row) {
      digest_of[{table->first, std::string(digests->Text(row, 0))}] = digests->Text(row, 1);
    }
    ++table;
  }
  for (Doubt& doubt : doubts) doubt.digests.of_role = digest_of[doubt.key];
  return absl::OkStatus();
}

void AccessCache::Dispel(Doubts& doubts, std::string Digests::* digest, Clock::time_point began) {
  Doubts left;
  const Lock lock(mutex_);
  for (Doubt& doubt : doubts) {
    const auto found = entries_.find(doubt.key);
    const std::string& now = doubt.digests.*digest;
    if (found == entries_.end() || now.empty() || found->second.digests.*digest != now) {
      left.push_back(std::move(doubt));
    } else if (Entry& entry = found->second; entry.known.checked_at < began) {
      entry.known.checked_at = began;
      NoteTableDigest(entry, doubt.digests.of_table);
    }
  }
  doubts = std::move(left);
}

absl::StatusOr<bool> AccessCache::Record(const Doubt& doubt, const Result& described,
                                         Clock::time_point began) {
  const std::string_view description = described.Text(0, 0);
  auto access = ParseAccess(doubt.key.first, doubt.key.second, description);
  if (absl::IsUnavailable(access.status())) return false;
  PGRT_ASSIGN_OR_RETURN(Snapshot as_of, Snapshot::Parse(described.Text(0, 1)));

  const Lock lock(mutex_);
  Entry& entry = entries_[doubt.key];
  // Two threads may refresh at once. The later snapshot has the newer answer, unless history was
  // rewound, and so that is believed only of refreshes that overlap.
  if (entry.recorded_at > began && entry.described_at.Covers(as_of)) return true;
  entry.recorded_at = Clock::now();
  entry.described_at = as_of;
  entry.known.checked_at = std::max(entry.known.checked_at, began);
  NoteTableDigest(entry, doubt.digests.of_table);
  entry.digests.of_role = doubt.digests.of_role;
  if (description != entry.description) {
    entry.description = description;
    entry.known = {std::move(access), std::move(as_of), ++revision_, entry.known.doubts,
                   entry.known.checked_at};
  }
  return true;
}

void AccessCache::NoteTableDigest(Entry& entry, const std::string& digest) {
  if (std::exchange(entry.digests.of_table, digest) != digest) entry.known.doubts = ++doubts_;
}

void AccessCache::ForgetUnused() {
  const Clock::time_point now = Clock::now();
  const Lock lock(mutex_);
  if (now - swept_at_ < std::chrono::minutes(10)) return;
  const Clock::time_point cutoff = std::exchange(swept_at_, now);
  std::erase_if(entries_,
                [&](const auto& entry) { return entry.second.known.checked_at < cutoff; });
}

}  // namespace pgrt::internal
