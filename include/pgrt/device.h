#ifndef PGRT_DEVICE_H_
#define PGRT_DEVICE_H_

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "pgrt/error.h"
#include "pgrt/event_stream.h"
#include "pgrt/export.h"
#include "pgrt/monitoring.h"
#include "pgrt/options.h"
#include "pgrt/spec.h"

namespace pgrt {
namespace internal {
class Engine;
}

// One named reader of the log. Thread-safe. Its own threads do the database work, reconnect as
// needed and never run user code. It does not survive `fork`.
class PGRT_EXPORT Device {
 public:
  // Connects, installs the SQL if need be and claims the id. The id's previous holder is fenced:
  // its subscriptions get `error`.
  static absl::StatusOr<std::unique_ptr<Device>> Open(const DeviceOptions& options);

  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  const std::string& id() const;

  // The stream may outlive the device.
  absl::StatusOr<std::unique_ptr<EventStream>> OpenStream(const StreamOptions& options = {});

  // Starts capturing a table, or replaces its settings. Needs the rights of the schema's owner.
  absl::Status MakeSubscribable(std::string_view table, const CaptureOptions& options = {});
  // Stops capturing it. Its subscriptions get `error`.
  absl::Status RemoveSubscribable(std::string_view table);

  // This device's permanent subscriptions and then the database's shared ones, attached or not, by
  // name. Subscribing with one of these specs attaches.
  absl::StatusOr<std::vector<SubscriptionSpec>> ListPermanent();
  // Stores a permanent subscription without attaching to it, for `device_id` or else for this
  // device. It collects changes from now on. Does nothing if the same one exists.
  absl::Status CreatePermanent(const SubscriptionSpec& spec, std::string_view device_id = {});
  // Deletes one of this device's, or else a shared one. Whoever is attached to it gets `closed`.
  absl::Status DeletePermanent(std::string_view name);

  Statistics statistics() const;
  // The same in Prometheus's text format, with figures for each attached permanent subscription.
  std::string ToPrometheus() const;
  // The records since the last call, oldest first. The newest 1,000 are kept.
  std::vector<LogRecord> TakeLogs();

  // Stores acknowledged positions, gives up leases, removes temporary subscriptions, sends `closed`
  // to all and stops the threads. An error means that acknowledged batches may come again. The
  // destructor calls it; calling it twice does nothing.
  absl::Status Close();

 private:
  explicit Device(std::shared_ptr<internal::Engine> engine);

  std::shared_ptr<internal::Engine> engine_;
};

}  // namespace pgrt

#endif  // PGRT_DEVICE_H_
