#ifndef PGRT_REGISTRY_LEASE_KEEPER_H_
#define PGRT_REGISTRY_LEASE_KEEPER_H_

#include <list>
#include <span>
#include <string>

#include "pg/pool.h"
#include "registry/context.h"
#include "registry/lease_rows.h"

namespace pgrt::internal {

// The thread that holds a device's leases on shared subscriptions: it renews them, stores their
// positions, and hands partitions to and from other replicas. No consumer and no other work can
// hold it up. It has a connection only while there is such a subscription.
class LeaseKeeper {
 public:
  LeaseKeeper(const Context& context, Pool& pool)
      : context_(context), pool_(pool), connection_(context.Connect()) {}

  // These are thread-safe. The member is sent `ready` once it is enrolled, unless it loads the
  // initial rows.
  void Add(MemberRef member, std::string subscription_id, PayloadRef ready);
  void Stop() { context_.hub->changed_replicas.Close(); }

  // Returns after `Stop`.
  void Run();
  // Once no thread runs and every member has ended: stores their positions and gives up the leases.
  absl::Status Finish(Connection& connection);

 private:
  struct Holder {
    MemberRef member;
    PayloadRef ready;
    ReplicaRow row;
    LeasePlan plan;
    // The epoch of the last answer.
    int64_t epoch = 0;
    bool has_holdup = false;
    bool has_left = false;
  };
  struct Errand {
    Holder* holder;
    LeasePlan::Step step;
    int64_t new_claim;
  };

  // Returns when the next turn is due.
  Clock::time_point Turn();
  void RunErrands(std::span<const Errand> errands, std::span<const Transaction> transactions);
  absl::Status TakeAnswer(const Errand& errand, const absl::StatusOr<Result>& result,
                          Clock::time_point asked_at);
  static void EndForFate(Holder& holder, const LeaseAnswer& answer);
  static void SetHoldup(Holder& holder, std::string cause);
  void LookForFreePartitions();
  Millis lease_timeout() const { return Millis(context_.options.lease_timeout_ms); }

  const Context& context_;
  Pool& pool_;
  Connection connection_;
  Inbox<Holder> arrivals_;
  std::list<Holder> holders_;
  int64_t claims_ = 0;
  int refusals_ = 0;
  Clock::time_point look_at_;
};

}  // namespace pgrt::internal

#endif  // PGRT_REGISTRY_LEASE_KEEPER_H_
