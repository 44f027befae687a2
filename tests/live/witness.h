#ifndef PGRT_TESTS_LIVE_WITNESS_H_
#define PGRT_TESTS_LIVE_WITNESS_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "live/queries.h"
#include "live/screen.h"
#include "log/position.h"

namespace pgrt::test::live {

// A copy as it was at some position.
struct Checkpoint {
  // What gave the position: "ready", "mark", "events" or "position()".
  std::string occasion;
  internal::Snapshot snapshot;
  Strings rows;
  // The rows that items have shown since the checkpoint before.
  Strings shown;
  // How many limits had been set by then.
  size_t limits_set = 0;
  // What the role's SELECT gives at the snapshot, with no limit. For the test to fill in.
  std::shared_ptr<const Strings> truth = {};
};

// A live query with marks that keeps a checkpoint wherever its copy must equal its SELECT.
// For the consumer's thread only.
class Witness {
 public:
  // It rejects a batch now and then, as `dice` has it, while `rejects` is set.
  Witness(Consumer& consumer, const Query& query, Dice& dice);

  Screen& screen() { return screen_; }
  const std::string& sql() const { return sql_; }
  std::vector<Checkpoint>& checkpoints() { return checkpoints_; }

  void SetLimit(int64_t limit);
  // The snapshot of the acknowledged position, if there is one.
  std::optional<internal::Snapshot> Acknowledged();
  // Keeps a checkpoint at that position, unless a difference has come only in part. A change that
  // was overlooked brings no mark, so only this can show it.
  void CheckIn();

  // What is wrong at a checkpoint. Call it for each in turn.
  Strings Judge(const Checkpoint& checkpoint);
  // What the copy must come to, given the rows with no limit.
  Strings WithinLastLimit(const Strings& rows) const;

  bool rejects = false;

 private:
  bool Receive(const Batch& batch);
  void Keep(std::string occasion, internal::Snapshot snapshot);

  Dice& dice_;
  std::string sql_;
  Screen screen_;
  // Each that was asked for. One takes effect some time after it is set, but never out of turn.
  std::vector<int64_t> limits_;
  size_t limit_in_effect_ = 0;
  // Of the last batch: whether it was accepted with a position, and whether it had initial rows.
  bool is_whole_ = false;
  bool was_loading_ = false;
  Strings shown_;
  std::vector<Checkpoint> checkpoints_;
  Strings faults_;
};

}  // namespace pgrt::test::live

#endif  // PGRT_TESTS_LIVE_WITNESS_H_
