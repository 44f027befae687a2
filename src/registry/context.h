#ifndef PGRT_REGISTRY_CONTEXT_H_
#define PGRT_REGISTRY_CONTEXT_H_

#include <memory>
#include <string>

#include "absl/status/status.h"
#include "base/pipe.h"
#include "base/thread.h"
#include "deliver/member.h"
#include "pg/connection.h"
#include "pgrt/options.h"

namespace pgrt::internal {

// One opening of a device, as all its threads know it. It does not change once they run.
struct Context {
  // Its waits end when the device stops.
  Connection Connect() const {
    return {options.dsn, network_timeout(), monitor(), stop.get(), /*proven=*/holder != 0};
  }
  Monitor& monitor() const { return hub->monitor; }
  Millis network_timeout() const { return Millis(options.network_timeout_ms); }
  Millis condition_timeout() const { return Millis(options.condition_timeout_ms); }
  Millis heartbeat_interval() const { return Millis(options.heartbeat_interval_ms); }

  absl::Status Fenced() const {
    return absl::AbortedError(Cat("device \"", options.device_id,
                                  "\" was fenced: another process has opened the same device_id"));
  }

  DeviceOptions options;
  std::string login_role;
  // This opening's claim on the device id.
  int64_t holder = 0;
  std::shared_ptr<Hub> hub = std::make_shared<Hub>();
  std::unique_ptr<Pipe> stop;
  // For the scheduler to be woken by while it waits for the bell.
  std::unique_ptr<Pipe> wake_scheduler;
};

}  // namespace pgrt::internal

#endif  // PGRT_REGISTRY_CONTEXT_H_
