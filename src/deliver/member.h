#ifndef PGRT_DELIVER_MEMBER_H_
#define PGRT_DELIVER_MEMBER_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "base/inbox.h"
#include "base/monitor.h"
#include "base/text.h"
#include "deliver/cursor.h"
#include "deliver/ledger.h"
#include "deliver/wishes.h"

namespace pgrt::internal {

class Stream;

// What a live query's subscribers can find out about it. Immutable.
struct QueryReport {
  std::string level;
  std::vector<Dependency> dependencies;
};

// One subscription as its stream and its consumer know it. There may be millions, so it is kept
// small. Its stream does all that changes it.
class Member {
 public:
  static constexpr uint32_t kNoSeat = UINT32_MAX;

  // An empty `name` makes it temporary.
  Member(std::shared_ptr<Stream> stream, uint64_t tag, uint64_t number, const std::string& name)
      : stream(std::move(stream)),
        tag(tag),
        number(number),
        name(name.empty() ? nullptr : std::make_unique<const std::string>(name)) {}

  // Its name, or else the id of its row.
  std::string id() const;

  // Once it is ready only the scheduler changes this, and so may read it without the stream's lock.
  const PositionRef& skip_through() const { return state_.ledger.skip_through(); }

  // Whether it is a `Replica`. That never changes.
  bool shared() const { return state_.shared; }

  const std::shared_ptr<Stream> stream;
  const uint64_t tag;
  // Unique in its device.
  const uint64_t number;
  // Null for a temporary one.
  const std::unique_ptr<const std::string> name;
  // For the thread that serves it alone: where that keeps its own record of this member.
  uint32_t seat = kNoSeat;

 private:
  friend class Stream;
  struct State {
    Ledger ledger;
    const Cursor* cursor = nullptr;
    // A `MatchMode`, once its spec has been accepted.
    uint8_t match_mode = 0;
    // Until its spec is accepted, a blocking call reports for it instead of the stream.
    bool silent = false;
    bool ready = false;
    bool paused = false;
    // It was ended by `Subscription::Cancel`.
    bool cancelled = false;
    // It is a live query, which the query runner serves instead of the scheduler.
    bool live = false;
    bool has_taken_ready = false;
    bool shared = false;
  };

  // The stream's mutex guards these.
  uint32_t place_in_stream_ = 0;
  State state_;
};

using MemberRef = std::shared_ptr<Member>;

// The part of a device that its streams and members keep alive. Thread-safe.
struct Hub {
  std::string RowId(uint64_t number) const { return Cat(id_prefix, number); }

  // Unique to one opening of a device. Set before the hub is shared.
  std::string id_prefix;
  std::atomic<uint64_t> next_number = 1;
  // Those whose wishes have changed. The scheduler waits here, and is also woken when a full stream
  // has room again.
  Inbox<MemberRef> changed;
  // The same for live queries and their runner.
  Inbox<MemberRef> changed_queries;
  // The lease keeper waits here.
  Inbox<int> changed_replicas;
  // The streams on which `Mark` has been called: for a feed, and for a live query.
  std::array<Inbox<std::weak_ptr<Stream>>, 2> asking_for_marks;
  // What the scheduler knows of the bell, for the runner of live queries. It wakes that with news.
  std::atomic<bool> bell_has_rung = false;
  std::atomic<bool> bell_may_stay_silent = false;
  Monitor monitor;
};

}  // namespace pgrt::internal

#endif  // PGRT_DELIVER_MEMBER_H_
