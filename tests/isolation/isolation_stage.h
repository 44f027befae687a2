#ifndef PGRT_TESTS_ISOLATION_ISOLATION_STAGE_H_
#define PGRT_TESTS_ISOLATION_ISOLATION_STAGE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "support/ping.h"
#include "support/proxy.h"
#include "support/stage.h"

namespace pgrt::test {

using Feeds = std::vector<Feed*>;

// A fixture for disturbing the subscribers of `note (id, org, body)`, beside a bystander who
// subscribes to `ping`. The device logs in as `service`, so limits on that role bind nothing else.
//
// SQL has a gate, which is an advisory lock. `pass_gate()` is true once the gate is open, and waits
// for it as any statement waits for a lock. `hang_at_gate()` ignores lock_timeout, like slow code.
struct IsolationStage {
  IsolationStage();

  // Call after changing `options` and the role.
  void Open();
  void ShutGate() { db.Run("SELECT pg_advisory_lock(1)"); }
  void OpenGate() { db.Run("SELECT pg_advisory_unlock(1)"); }
  // Until one of the device's statements has been seen to wait for any lock.
  void AwaitLockWait();

  // The role `tenant` may see the notes for which `policy` holds.
  void Guard(const std::string& policy);
  // A user of that role who asks for one org's notes, and has the settings app.org and app.user.
  static SubscriptionSpec Tenant(int org, int user);
  // Users 1 to `count`, all ready.
  Feeds SubscribeTenants(int org, int count);
  void AwaitReady(const Feeds& feeds);
  void InsertNotes(int first, int last, int org = 1);

  // Fails unless a new change reaches the bystander, and a new subscriber gets its initial rows.
  void RequireBystanderIsServed();
  // Each must get just these notes, in order, with no gap.
  void RequireNotes(const Feeds& feeds, int first, int last, const std::string& op = "insert");

  int logins() const { return proxy.connections_accepted(); }
  // Closes the device, and waits until the server's statistics have all that it did.
  void CloseAndCount();
  // These require that.
  int64_t CallsOf(const std::string& function);
  int64_t LogRowsFetched();

  PingDatabase db;
  Proxy proxy{db.cluster().port()};
  DeviceOptions options;
  std::unique_ptr<Device> device;
  std::optional<Consumer> consumer;
  Feed* bystander = nullptr;
  int pings = 0;
};

size_t TotalChanges(const Feeds& feeds);

}  // namespace pgrt::test

#endif  // PGRT_TESTS_ISOLATION_ISOLATION_STAGE_H_
