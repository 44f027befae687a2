#ifndef PGRT_LIVE_FOLLOWERS_H_
#define PGRT_LIVE_FOLLOWERS_H_

#include <map>
#include <memory>
#include <set>
#include <vector>

#include "base/prefetch.h"
#include "base/slots.h"
#include "deliver/stream.h"
#include "live/query_set.h"
#include "query/result_batches.h"
#include "registry/registrar.h"

namespace pgrt::internal {

// The snapshot that a query's rows are those of.
struct Moment {
  PositionRef position;
  // It was taken no earlier than this.
  Clock::time_point taken_at;
};

// The subscriptions to live queries. It remembers which rows each was last sent, and sends it the
// difference from those whenever it can take batches. So one that is paused, or whose stream is
// full, holds nobody up and misses only the states in between. For the runner's thread alone.
class Followers {
 public:
  Followers(const Context& context, QuerySet& queries, Store& store, Registrar& registrar);

  void Admit(QueryRegistration registration);
  void NoteWishes(Member& member);
  // Ends the waits that are over. Returns when the next will be, as far as time decides that.
  Clock::time_point ReleaseDue();
  // From now on rows are left alone, as the device removes them all at once.
  void NoteClosing() { closing_ = true; }
  void RetireAll();

  // Sends a query's rows to its followers. If it is current, they then follow the cursor.
  void Publish(LiveQuery& query, const Moment& moment);
  // Until this is called, a consumer may sleep through the last few results that it was sent.
  void WakeConsumer();
  // Call after all that is published at one position. Does that, and sends the marks that are owed.
  void SendMarks(const PositionRef& position);
  // Call when all current queries are those of `moment`, and those that changed are published.
  void Advance(const Moment& moment);
  // Whether some followers wait for the next `Advance`.
  bool await_advance() const { return !due_.empty(); }

  // Takes a query's followers off the cursor. `holdup` may be null.
  void FallBehind(const LiveQuery& query, const HoldupRef& holdup = nullptr);
  // These remove the query. Its followers come back with a new plan, or get `error`.
  void Recompile(LiveQuery& query, const std::set<int64_t>& observed = {});
  void Fail(LiveQuery& query, const absl::Status& error);
  // All that have one of these sources.
  void Recompile(const std::set<const Source*>& outdated);

  // Why the cursor does not move. Null once it does again.
  void SetOutage(const HoldupRef& holdup);
  size_t behind() const { return size_ - on_cursor_; }

  // Each begins to fetch what the next one reads, and the last what `Publish` reads.
  void PrefetchSeat(const LiveQuery& query) const { Prefetch(&seats_[query.followers.front()]); }
  void PrefetchMember(const LiveQuery& query) const {
    Prefetch(seats_[query.followers.front()].member);
  }

 private:
  struct Follower {
    enum class Wait : uint8_t { kNone, kForWishes, kForRoom, kForRetry };

    Member* member = nullptr;
    // Null while its spec is compiled again, and once it has failed.
    LiveQuery* query = nullptr;
    // What its consumer has, once it has taken all that is queued. Null if that is not known.
    HeldRowsRef sent = {};
    PlanRef sent_plan = {};
    // It is sent nothing from an earlier snapshot, so that it never goes back in time.
    Clock::time_point joined_at = {};
    // Among its query's.
    uint32_t place = 0;
    Wait wait = Wait::kNone;
    bool on_cursor = false;
    bool wants_marks = false;
    // Whether its consumer may have rows that it has to forget before it is sent all anew.
    bool has_copy = false;
    bool owes_ready = true;
    bool owes_mark = false;
  };

  void Attach(Follower& follower, CompiledQuery compiled, ViewerRef viewer);
  // Removes its query if it was the last to follow that.
  void Detach(Follower& follower);
  void ChangeLimit(Follower& follower);
  void Rewind(Follower& follower);
  void Retire(Follower& follower);
  void LeaveCursor(Follower& follower);
  void Serve(Follower& follower, const Moment& moment);
  std::vector<PayloadRef> BatchesFromScratch(const Follower& follower, const PositionRef& position);
  void NoteSent(const std::shared_ptr<Stream>& stream);
  void Block(Follower& follower);
  void Release(uint32_t seat, Follower::Wait wait);

  QuerySet& queries_;
  Store& store_;
  Registrar& registrar_;
  ResultBatcher batcher_;
  Cursor cursor_{nullptr};
  Slots<Follower> seats_;
  bool closing_ = false;
  size_t size_ = 0;
  size_t on_cursor_ = 0;
  // The stream whose consumer has yet to be woken, and for how many results.
  std::shared_ptr<Stream> to_wake_;
  size_t unannounced_ = 0;
  // A seat in these lists may have been left, or taken by another follower, meanwhile.
  std::vector<uint32_t> due_;
  std::vector<uint32_t> to_mark_;
  std::map<std::shared_ptr<Stream>, std::vector<uint32_t>> awaiting_room_;
  std::multimap<Clock::time_point, uint32_t> retries_;
};

}  // namespace pgrt::internal

#endif  // PGRT_LIVE_FOLLOWERS_H_
