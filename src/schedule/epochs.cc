#include "schedule/epochs.h"

#include <algorithm>
#include <map>

#include "base/status.h"
#include "deliver/stream.h"
#include "registry/subscription_rows.h"

namespace pgrt::internal {

absl::Status Epochs::Sync(int64_t rewound_epoch) {
  PGRT_ASSIGN_OR_RETURN(Position now, ReadNow(connection_, rewound_epoch));
  if (now.epoch == lanes_.live()->epoch) return absl::OkStatus();
  context_.monitor().Log(LogLevel::kWarning,
                         "history may have changed in a crash, promotion or restore, so every "
                         "subscription gets a gap");
  lanes_.Restart(Share(std::move(now)));
  checkpoints_.BeginEpoch(lanes_.live());
  return absl::OkStatus();
}

absl::Status Epochs::Relocate(std::vector<Member*>& members) {
  const auto is_stranger = [this](const Member* member) { return IsInAnotherEpoch(member); };
  if (std::none_of(members.begin(), members.end(), is_stranger)) return absl::OkStatus();
  // It may be this thread that has yet to learn of a new epoch.
  PGRT_RETURN_IF_ERROR(Sync());

  std::map<std::string, PositionRef> stored;
  if (std::any_of(members.begin(), members.end(),
                  [&](const Member* member) { return member->name && is_stranger(member); })) {
    PGRT_ASSIGN_OR_RETURN(
        const std::vector<StoredRow> rows,
        ParseStoredRows(connection_.Run(SelectStoredRows(context_.options.device_id, nullptr))));
    for (const StoredRow& row : rows) stored[row.id] = row.position;
  }
  const PositionRef& now = lanes_.live();
  for (Member* member : members) {
    if (!is_stranger(member)) continue;
    Stream& stream = *member->stream;
    if (member->shared()) {
      // It claims its partitions anew, and so finds what is stored.
      stream.Withhold(*member);
    } else if (!member->name) {
      stream.SendGap(*member, GapReason::kRewound, now);
    } else if (const PositionRef& survivor = stored[checkpoints_.RowId(*member)]) {
      // What is stored was rewound with the database, so it holds for the history that survived.
      stream.Restart(*member, survivor);
      stream.SendGap(*member, GapReason::kRewound,
                     Share({now->epoch, survivor->base, survivor->steps}));
    } else {
      stream.End(*member, absl::NotFoundError("the subscription was lost in a crash, promotion or "
                                              "restore; subscribe again, and refetch"));
    }
  }
  // Those who are left have ended, withhold or are to be rewound, and word of that is on its way.
  std::erase_if(members, is_stranger);
  return absl::OkStatus();
}

}  // namespace pgrt::internal
