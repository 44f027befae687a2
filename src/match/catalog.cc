#include "match/catalog.h"

#include <vector>

#include "base/status.h"

namespace pgrt::internal {

absl::Status Catalog::Refresh(const std::set<Key>& keys) {
  if (keys.empty()) return absl::OkStatus();
  ForgetUnused();
  std::set<int32_t> ids;
  for (const Key& key : keys) ids.insert(key.first);
  PGRT_ASSIGN_OR_RETURN(
      const Result digests,
      connection_.Read("SELECT id, postg_realtime.access_digest(id) FROM unnest($1::int4[]) id",
                       {Cat("{", Join(ids, ","), "}")}));
  std::map<int64_t, std::string> digest_of;
  for (int row = 0; row < digests.rows(); ++row) {
    digest_of[digests.Integer(row, 0)] = digests.Text(row, 1);
  }

  std::vector<const Key*> stale;
  std::vector<Transaction> reads;
  for (const Key& key : keys) {
    Entry& entry = entries_[key];
    if (entry.revision != 0 && !entry.locked && entry.digest == digest_of[key.first]) {
      entry.checked_at = Clock::now();
      continue;
    }
    stale.push_back(&key);
    reads.push_back(Transaction::Read(
        {{"SELECT postg_realtime.describe_table($1, $2), pg_catalog.pg_current_snapshot()",
          {Param::Integer(key.first), key.second}}}));
  }
  const auto answers = connection_.RunAll(reads);
  for (size_t i = 0; i < stale.size(); ++i) {
    PGRT_RETURN_IF_ERROR(answers[i].status());
    const Key& key = *stale[i];
    Entry& entry = entries_[key];
    entry.checked_at = Clock::now();
    const std::string_view description = answers[i]->Text(0, 0);
    entry.locked = false;
    if (description != entry.description) {
      auto table = ParseTable(key.first, key.second, description);
      entry.locked = absl::IsUnavailable(table.status());
      if (entry.locked) continue;
      PGRT_ASSIGN_OR_RETURN(entry.as_of, Snapshot::Parse(answers[i]->Text(0, 1)));
      entry.table = std::move(table);
      entry.description = description;
      entry.revision = ++revision_;
    }
    entry.digest = digest_of[key.first];
  }
  return absl::OkStatus();
}

void Catalog::ForgetUnused() {
  const Clock::time_point now = Clock::now();
  if (now - swept_at_ < std::chrono::minutes(10)) return;
  std::erase_if(entries_, [&](const auto& entry) { return entry.second.checked_at < swept_at_; });
  swept_at_ = now;
}

}  // namespace pgrt::internal
