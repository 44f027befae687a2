#ifndef PGRT_DEVICE_ENGINE_H_
#define PGRT_DEVICE_ENGINE_H_

#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "device/context.h"
#include "device/keeper.h"
#include "device/loader.h"
#include "device/registrar.h"
#include "device/store.h"
#include "device/trial.h"
#include "device/worker.h"

namespace pgrt::internal {

// What is behind a `Device`: it starts and stops the threads, and knows the streams. Thread-safe.
class Engine : public std::enable_shared_from_this<Engine> {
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
  // Runs on a connection of its own, after all that the store holds has been written.
  absl::StatusOr<Result> Run(const Transaction& transaction);

  Statistics statistics() const;
  absl::Status Close();

 private:
  Engine(std::unique_ptr<Context> context, const PositionRef& now);

  // Tells the threads to stop, and gives each subscriber `closed` for OK, or else the error.
  void Halt(const absl::Status& cause);
  std::vector<std::shared_ptr<Stream>> streams() const;

  const std::unique_ptr<Context> context_;
  Store store_;
  Loader loader_;
  Registrar registrar_;
  Trials trials_;
  Keeper keeper_;
  Worker worker_;

  // Held throughout `Close`.
  std::mutex close_mutex_;
  bool closed_ = false;
  std::vector<std::thread> threads_;

  mutable std::mutex mutex_;
  std::vector<std::weak_ptr<Stream>> streams_;
  // What calls return once the device has stopped.
  absl::Status final_;
};

}  // namespace pgrt::internal

#endif  // PGRT_DEVICE_ENGINE_H_
