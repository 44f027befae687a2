#ifndef PGRT_REGISTRY_STORE_H_
#define PGRT_REGISTRY_STORE_H_

#include <atomic>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "registry/context.h"

namespace pgrt::internal {

// What is waiting to be written about subscriptions, and which names are attached. Thread-safe.
class Store {
 public:
  // A row's id and its position. Null makes it follow the device.
  using Positions = std::map<std::string, PositionRef>;

  explicit Store(const Context& context) : context_(context) {}

  // Reserves a permanent subscriber's name. Gives kUnavailable while an earlier holder is ending.
  absl::Status Attach(const MemberRef& member);
  // Records that its row is known to exist. Not for a shared one, whose row the lease keeper
  // watches.
  void Confirm(const Member& member, std::string row_id);
  void Detach(const Member& member);
  // The confirmed ones, each with its row's id.
  std::vector<std::pair<MemberRef, std::string>> Attached() const;
  // How often one has been confirmed or detached.
  size_t attachments() const { return attachments_; }

  // These are written together. `device` may be null. Positions of another epoch are dropped.
  void Put(const PositionRef& device, Positions subscriptions);
  void RemoveRow(std::string row_id);

  // Writes all that was put or removed before the call. What fails is kept for the next one.
  absl::Status Flush(Connection& connection);

  // Woken when there are rows to remove, or positions of subscriptions to write.
  Inbox<int> wake;

 private:
  struct Attachment {
    MemberRef member;
    std::string row_id;
  };

  Statement StorePositions(const Position& device, const Positions& positions) const;

  const Context& context_;
  // Held across a write, so that an older one cannot overtake a newer.
  Mutex flush_mutex_;
  PositionRef stored_device_ ABSL_GUARDED_BY(flush_mutex_);
  std::atomic<size_t> attachments_ = 0;

  mutable Mutex mutex_;
  std::map<std::string, Attachment> attached_ ABSL_GUARDED_BY(mutex_);
  PositionRef device_ ABSL_GUARDED_BY(mutex_);
  Positions positions_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::string> removals_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace pgrt::internal

#endif  // PGRT_REGISTRY_STORE_H_
