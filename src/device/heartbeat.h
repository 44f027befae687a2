#ifndef PGRT_DEVICE_HEARTBEAT_H_
#define PGRT_DEVICE_HEARTBEAT_H_

#include <map>
#include <string>

#include "base/thread.h"
#include "pg/pool.h"
#include "registry/context.h"
#include "registry/store.h"

namespace pgrt::internal {

// The thread that keeps a device known to the database: it sends heartbeats, writes the store,
// notices changed tables and deleted subscriptions, and runs maintenance. No consumer can hold it
// up.
class Heartbeat {
 public:
  // `on_expired` is told when the database has removed the device's temporary subscriptions.
  Heartbeat(const Context& context, Pool& pool, Store& store, int64_t epoch,
            FatalErrorHandler on_fatal, std::function<void(const absl::Status&)> on_expired)
      : context_(context),
        pool_(pool),
        store_(store),
        on_fatal_(std::move(on_fatal)),
        on_expired_(std::move(on_expired)),
        connection_(context.Connect()),
        epoch_(epoch) {}

  // Returns when the store's `wake` is closed.
  void Run();

  // Starts capture for commented tables, and notices changes to captured ones.
  absl::Status SyncTables();
  void Disconnect() { connection_.Close(); }

 private:
  absl::Status Beat();
  absl::Status ReportDelays();
  // Ends the permanent subscriptions whose rows are gone, and reports the rows that nobody serves.
  absl::Status CompareAttachments();
  // Logs a failure, and returns whether there was none.
  bool Check(const char* task, const absl::Status& status);

  const Context& context_;
  Pool& pool_;
  Store& store_;
  const FatalErrorHandler on_fatal_;
  const std::function<void(const absl::Status&)> on_expired_;
  Connection connection_;
  int64_t epoch_;
  std::string permanent_digest_;
  size_t checked_attachments_ = 0;
  bool has_reported_delays_ = false;
  // By table: why it could not be synced, so that the log says so only once.
  std::map<std::string, absl::Status> table_problems_;
};

}  // namespace pgrt::internal

#endif  // PGRT_DEVICE_HEARTBEAT_H_
