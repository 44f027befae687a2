#ifndef PGRT_DEVICE_LOADER_H_
#define PGRT_DEVICE_LOADER_H_

#include <condition_variable>
#include <list>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "device/context.h"
#include "log/page.h"

namespace pgrt::internal {

// The threads that deliver initial rows. Each load is one snapshot's cursor, run as the
// subscriber's role, and that snapshot becomes the subscriber's position. Thread-safe.
class Loader {
 public:
  explicit Loader(const Context& context) : context_(context) {}

  // Takes over the registrar's hold on the subscriber.
  void Submit(SubscriberRef subscriber);

  // Requires that the device has been told to stop. Releases the subscribers that were waiting.
  void Join();

 private:
  void Run();
  // Null once stopped.
  SubscriberRef TakeNext(Connection& connection);
  absl::StatusOr<Position> Load(Connection& connection, Subscriber& subscriber);
  absl::Status SendPages(Connection& connection, Subscriber& subscriber);

  const Context& context_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<SubscriberRef> waiting_;
  std::map<const Stream*, int64_t> running_;
  std::vector<std::thread> threads_;
  size_t idle_threads_ = 0;
  bool stopping_ = false;
};

}  // namespace pgrt::internal

#endif  // PGRT_DEVICE_LOADER_H_
