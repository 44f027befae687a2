#ifndef PGRT_DELIVER_SUBSCRIBER_H_
#define PGRT_DELIVER_SUBSCRIBER_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "base/inbox.h"
#include "base/monitor.h"
#include "log/position.h"
#include "match/filter.h"

namespace pgrt::internal {

class Stream;
struct Group;

// A position that the worker moves and any thread reads. Thread-safe.
class Cursor {
 public:
  PositionRef Get() const {
    const std::lock_guard lock(mutex_);
    return position_;
  }
  void Set(PositionRef position) {
    const std::lock_guard lock(mutex_);
    position_ = std::move(position);
  }

 private:
  mutable std::mutex mutex_;
  PositionRef position_;
};

// Reasons to keep a subscriber off the log, as bits.
enum Hold : uint8_t {
  kHeldStarting = 1,  // By the registrar, then by any initial load.
  kHeldRebinding = 2,
  kHeldOnTrial = 4,
  kHeldForRoom = 8,
  kHeldForRetry = 16,
};

struct Permanence {
  const std::string name;
  // Set by the registrar.
  std::string row_id = {};
  // The worker's: what it last asked to have stored. Null stands for the device's position.
  std::optional<PositionRef> stored = {};
};

// The state of one subscription. There may be millions, so it is kept small.
struct Subscriber {
  Subscriber(std::shared_ptr<Stream> stream, uint64_t tag, uint64_t number)
      : stream(std::move(stream)), tag(tag), number(number) {}

  const std::shared_ptr<Stream> stream;
  const uint64_t tag;
  // Unique in its device.
  const uint64_t number;
  // Null for a temporary one. Set before the subscriber is shared.
  std::unique_ptr<Permanence> permanence;

  // These belong to the registrar while it holds the subscriber, and otherwise to the worker.
  Filter filter;
  bool has_row = false;

  // These belong to the worker.
  uint8_t holds = kHeldStarting;
  // Timeouts that it has been suspected of since it was last live.
  uint8_t strikes = 0;
  bool finished = false;
  uint32_t place_in_group = 0;
  Group* group = nullptr;

  // The stream's mutex guards the rest.
  //
  // It has been sent what `cursor` or `floor` has had. Either may be null. Once it has started,
  // only the worker writes `floor`, and so may read it without the mutex.
  const Cursor* cursor = nullptr;
  PositionRef floor;
  // Where it is while batches are outstanding.
  PositionRef acked;
  // Batches are numbered from 1. Those up to `settled` are acknowledged or dropped.
  uint64_t sent = 0;
  uint64_t settled = 0;
  uint64_t dropped_through = 0;
  // An unacknowledged gap that reading the log again would not bring back.
  uint64_t loose_gap = 0;
  uint32_t place_in_stream = 0;
  uint8_t rejections = 0;
  uint8_t match_mode = 0;
  // Until its spec is accepted, a blocking call reports for it instead of the stream.
  bool silent : 1 = false;
  bool paused : 1 = false;
  // A batch was rejected, and the worker has yet to move it back.
  bool rewinding : 1 = false;
  bool ended : 1 = false;
  bool cancelled : 1 = false;
};

using SubscriberRef = std::shared_ptr<Subscriber>;

// Asks the worker to look at a subscriber again, after lifting some holds.
struct Notice {
  SubscriberRef subscriber;
  uint8_t releases = 0;
};

// The part of a device that its streams and subscribers keep alive. Thread-safe.
struct Hub {
  std::string RowId(uint64_t number) const { return Cat(id_prefix, number); }

  // Unique to one opening of a device. Set before the hub is shared.
  std::string id_prefix;
  std::atomic<uint64_t> next_number = 1;
  Inbox<Notice> worker;
  Monitor monitor;
};

}  // namespace pgrt::internal

#endif  // PGRT_DELIVER_SUBSCRIBER_H_
