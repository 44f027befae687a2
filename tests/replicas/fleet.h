#ifndef PGRT_TESTS_REPLICAS_FLEET_H_
#define PGRT_TESTS_REPLICAS_FLEET_H_

#include <functional>
#include <list>
#include <memory>
#include <string>
#include <vector>

#include "support/ping.h"

namespace pgrt::test {

// A lease that no test waits for, so that whatever is handed over was given up.
inline constexpr int64_t kEndlessLeaseMs = 600'000;

// The shared subscription `work` to a table.
SubscriptionSpec Work(int64_t partitions = 0, const std::string& table = "ping");

// How many partitions each replica that is alive holds, most first: "2 1 1 0".
std::string Holdings(Connection& db);

// Devices in this process that each attach to a subscription, and all that they have been handed.
class Fleet {
 public:
  struct Pod {
    std::vector<int64_t> partitions() const { return feed->subscription.statistics().partitions; }

    std::unique_ptr<Device> device;
    Consumer consumer{*device};
    Feed* feed = nullptr;
    // While it is set, the fleet does not poll this one.
    bool hangs = false;
  };

  explicit Fleet(const Database& db) : options(db.device_options("")) {
    options.lease_timeout_ms = kEndlessLeaseMs;
  }

  // Under a device id of its own. Does not wait for `ready`.
  Pod& Start(const SubscriptionSpec& spec);
  // Starts so many, and waits until they serve equal shares.
  std::vector<Pod*> StartEvenly(const SubscriptionSpec& spec, int count);

  void PollUntil(const std::string& what, const std::function<bool()>& done);
  // Until the pods have had so many changes between them.
  void WaitForChanges(size_t count);
  // The op and the row of each change, sorted, once there are so many and all pods have caught up.
  Strings Take(size_t count);
  // How the copy that the changes make, in the order in which they were handed over, differs from
  // `query`. A change that came twice is a difference.
  Strings Differences(Connection& db, const std::string& query);

  // For the pods to come.
  DeviceOptions options;
  std::vector<Change> changes;

 private:
  std::list<Pod> pods_;
  size_t taken_ = 0;
};

Strings Sorted(Strings lines);

}  // namespace pgrt::test

#endif  // PGRT_TESTS_REPLICAS_FLEET_H_
