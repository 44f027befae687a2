#ifndef PGRT_DEVICE_KEEPER_H_
#define PGRT_DEVICE_KEEPER_H_

#include <map>
#include <string>

#include "device/context.h"
#include "device/store.h"

namespace pgrt::internal {

// The thread that keeps a device known to the database: it sends heartbeats, writes the store,
// notices changed tables and deleted subscriptions, and runs maintenance. No consumer can hold it
// up.
class Keeper {
 public:
  Keeper(const Context& context, Store& store, int64_t epoch)
      : context_(context), store_(store), connection_(context.Connect()), epoch_(epoch) {}

  // Returns when the store's `wake` is closed.
  void Run();

  // Starts capture for commented tables, and notices changes to captured ones.
  absl::Status SyncTables();

 private:
  absl::Status Beat();
  absl::Status EndDeletedSubscriptions();
  // Logs a failure, and returns whether there was none.
  bool Check(const char* task, const absl::Status& status);

  const Context& context_;
  Store& store_;
  Connection connection_;
  int64_t epoch_;
  std::string permanent_digest_;
  size_t checked_attachments_ = 0;
  // By table: why it could not be synced, so that the log says so only once.
  std::map<std::string, absl::Status> table_problems_;
};

}  // namespace pgrt::internal

#endif  // PGRT_DEVICE_KEEPER_H_
