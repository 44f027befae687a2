#ifndef PGRT_EXAMPLES_NATS_BROKER_H_
#define PGRT_EXAMPLES_NATS_BROKER_H_

#include <nats/nats.h>

#include <atomic>
#include <chrono>
#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "nats/message.h"

namespace bridge {

struct BrokerOptions {
  std::string url;
  // The path of a .creds file, or empty.
  std::string credentials;
  std::string stream;
  // These two apply only if the stream has to be created.
  std::string subjects;
  std::chrono::seconds duplicate_window;
  // How long to wait for the broker to confirm.
  std::chrono::milliseconds timeout;
  // Whether to send a batch without waiting. That takes Nats-Expected headers, which the stream
  // stores, and which older servers check again, and fail, when they mirror or source it.
  bool pipeline = false;
};

// A JetStream stream, over a connection that comes back by itself. For one thread.
class Broker {
 public:
  // Creates the stream if it is missing.
  static absl::StatusOr<std::unique_ptr<Broker>> Connect(BrokerOptions options);

  Broker(const Broker&) = delete;
  Broker& operator=(const Broker&) = delete;
  ~Broker();

  // Succeeds once the broker has stored every message, in order. After a failure it has stored
  // only some first ones, so publishing them all again keeps the order.
  absl::Status Publish(const std::vector<Message>& messages);

  // The most that a message's subject, id and body may hold together.
  size_t max_message_bytes() const;

 private:
  explicit Broker(BrokerOptions options);

  natsStatus Dial();
  absl::Status EnsureStream();
  jsPubOptions PublishOptions(const Message& message) const;
  bool PublishPipelined(const std::vector<Message>& messages);
  absl::Status PublishOne(const Message& message);

  BrokerOptions options_;
  natsConnection* connection_ = nullptr;
  jsCtx* jetstream_ = nullptr;
  int64_t stream_max_bytes_ = 0;
  // Set on a thread of the NATS library.
  std::atomic<bool> refused_ = false;
};

}  // namespace bridge

#endif  // PGRT_EXAMPLES_NATS_BROKER_H_
