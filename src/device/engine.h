#ifndef PGRT_DEVICE_ENGINE_H_
#define PGRT_DEVICE_ENGINE_H_

#include <memory>
#include <thread>
#include <vector>

#include "access/access_cache.h"
#include "base/mutex.h"
#include "deliver/stream.h"
#include "device/heartbeat.h"
#include "live/runner.h"
#include "pg/pool.h"
#include "registry/context.h"
#include "registry/lease_keeper.h"
#include "registry/registrar.h"
#include "registry/store.h"
#include "schedule/scheduler.h"

namespace pgrt::internal {

// What is behind a `Device`: it starts and stops the threads, and knows the streams. Thread-safe.
class Engine {
 public:
  static absl::StatusOr<std::shared_ptr<Engine>> Open(const DeviceOptions& options);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  const Context& context() const { return *context_; }
  Store& store() { return store_; }

  absl::StatusOr<std::shared_ptr<Stream>> OpenStream(const StreamOptions& options);
  void Submit(RequestPtr request) { registrar_.Submit(std::move(request)); }
  // Waits for the registrar's answer.
  absl::Status SubmitAndWait(RequestPtr request);
  // Runs on the pool, after all that the store holds has been written.
  absl::StatusOr<Result> Run(const Transaction& transaction);
  Statistics statistics() const;
  absl::Status Close();

 private:
  Engine(std::unique_ptr<Context> context, const PositionRef& now);

  void Admit(Registration registration);
  void StartThreads();
  // Tells the threads to stop, and gives each subscriber `closed` for OK, or else the error.
  void Halt(const absl::Status& cause);
  void EndTemporary(const absl::Status& cause);
  std::vector<std::shared_ptr<Stream>> streams() const;
  // What calls return once the device has stopped, and OK until then.
  absl::Status final_status() const;

  const std::unique_ptr<Context> context_;
  const FatalErrorHandler on_fatal_ = [this](const absl::Status& cause) { Halt(cause); };
  Pool pool_;
  AccessCache access_;
  Store store_;
  LeaseKeeper leases_;
  Registrar registrar_;
  Heartbeat heartbeat_;
  Scheduler scheduler_;
  QueryRunner runner_;

  // Held throughout `Close`.
  Mutex close_mutex_;
  bool closed_ ABSL_GUARDED_BY(close_mutex_) = false;
  std::vector<std::thread> threads_ ABSL_GUARDED_BY(close_mutex_);

  mutable Mutex mutex_;
  std::vector<std::weak_ptr<Stream>> streams_ ABSL_GUARDED_BY(mutex_);
  absl::Status final_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace pgrt::internal

#endif  // PGRT_DEVICE_ENGINE_H_
