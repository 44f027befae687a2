#ifndef PGRT_DEVICE_REGISTRAR_H_
#define PGRT_DEVICE_REGISTRAR_H_

#include <condition_variable>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "device/context.h"
#include "device/loader.h"
#include "device/store.h"
#include "device/subscription_rows.h"
#include "match/catalog.h"
#include "match/compiler.h"

namespace pgrt::internal {

struct Request {
  enum class Purpose : uint8_t {
    kSubscribe,
    // Store a permanent subscription without attaching. There is no subscriber.
    kCreate,
    // Compile a subscriber's filter again, since its table has changed.
    kRebind,
  };

  Purpose purpose = Purpose::kSubscribe;
  SubscriptionSpec spec = {};
  SubscriberRef subscriber = {};
  // Of kCreate.
  std::string device_id = {};
  // Of kRebind.
  bool access_changed = false;
  // Set if the caller waits.
  std::optional<std::promise<absl::Status>> reply = {};

  // The registrar's own, across tries.
  int failures = 0;
  bool insert_tried = false;
  Clock::time_point first_tried_at = {};
  Clock::time_point retry_at = {};
};

using RequestPtr = std::unique_ptr<Request>;

// The thread that turns specs into subscribers. It takes all requests that are waiting, so they
// share each step's round trip, and each succeeds or fails by itself.
class Registrar {
 public:
  Registrar(const Context& context, Store& store, Loader& loader)
      : context_(context),
        store_(store),
        loader_(loader),
        connection_(context.Connect()),
        catalog_(connection_),
        compiler_(connection_, context.network_timeout()) {}

  // Thread-safe. A subscriber is held until the worker is told otherwise.
  void Submit(RequestPtr request);
  // Thread-safe. Waits briefly for an insert that is under way.
  void Stop();

  // Returns after `Stop`, having refused what was left.
  void Run();

 private:
  // One try at a request.
  struct Attempt {
    bool ok() const { return status.ok(); }

    RequestPtr request;
    absl::Status status = {};
    Condition condition = {};
    int32_t table_id = 0;
    PositionRef start = {};
    Filter filter = {};
    std::string row_id = {};
    // Of a permanent subscription that exists, and its spec compiled for comparison.
    std::optional<StoredRow> stored = {};
    Condition stored_condition = {};
    Filter stored_filter = {};
    absl::Status stored_status = {};
  };
  using Attempts = std::vector<Attempt>;

  void Validate(Attempt& attempt);
  void FindTables(Attempts& attempts);
  void ChooseStarts(Attempts& attempts);
  void FindStoredRows(Attempts& attempts);
  void Compile(Attempts& attempts);
  void StoreRows(Attempts& attempts);
  void SetInserting(bool inserting);
  void Conclude(Attempt& attempt);
  void Refuse(Request& request, const absl::Status& status);

  const std::string& DeviceOf(const Request& request) const;
  const std::string& RoleOf(const SubscriptionSpec& spec) const;

  const Context& context_;
  Store& store_;
  Loader& loader_;
  Inbox<RequestPtr> inbox_;
  Connection connection_;
  Catalog catalog_;
  Compiler compiler_;
  std::vector<RequestPtr> postponed_;

  std::mutex mutex_;
  std::condition_variable inserted_;
  bool inserting_ = false;
};

}  // namespace pgrt::internal

#endif  // PGRT_DEVICE_REGISTRAR_H_
