#include "nats/broker.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"

namespace bridge {
namespace {

// Room for the headers' names, the stream's name and the previous message's id.
constexpr int64_t kHeaderBytes = 1024;

absl::Status NatsError(const std::string& action, natsStatus status) {
  natsStatus last = NATS_OK;
  const char* detail = nats_GetLastError(&last);
  if (last != status || detail == nullptr || *detail == '\0') detail = natsStatus_GetText(status);
  return absl::UnavailableError(absl::StrCat("cannot ", action, ": ", detail));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Broker>> Broker::Connect(BrokerOptions options) {
  std::unique_ptr<Broker> broker(new Broker(std::move(options)));
  if (const natsStatus status = broker->Dial()) {
    // The library's longer text may quote the URL, with its password.
    return absl::UnavailableError(
        absl::StrCat("cannot connect to NATS: ", natsStatus_GetText(status), "; check --nats_url"));
  }
  if (absl::Status status = broker->EnsureStream(); !status.ok()) return status;
  return broker;
}

Broker::Broker(BrokerOptions options) : options_(std::move(options)) {}

Broker::~Broker() {
  jsCtx_Destroy(jetstream_);
  natsConnection_Destroy(connection_);
  // Its threads may still be about to set `refused_`.
  nats_CloseAndWait(0);
}

natsStatus Broker::Dial() {
  natsOptions* settings = nullptr;
  natsStatus status = natsOptions_Create(&settings);
  if (status == NATS_OK) status = natsOptions_SetURL(settings, options_.url.c_str());
  if (status == NATS_OK) status = natsOptions_SetName(settings, "pgrt-nats");
  if (status == NATS_OK) status = natsOptions_SetMaxReconnect(settings, -1);
  if (status == NATS_OK) status = natsOptions_SetReconnectWait(settings, 500);
  if (status == NATS_OK) status = natsOptions_SetPingInterval(settings, 10000);
  if (status == NATS_OK) status = natsOptions_SetWriteDeadline(settings, options_.timeout.count());
  if (status == NATS_OK && !options_.credentials.empty()) {
    status =
        natsOptions_SetUserCredentialsFromFiles(settings, options_.credentials.c_str(), nullptr);
  }
  if (status == NATS_OK) status = natsConnection_Connect(&connection_, settings);
  natsOptions_Destroy(settings);
  if (status != NATS_OK) return status;

  jsOptions jetstream;
  jsOptions_Init(&jetstream);
  jetstream.Wait = options_.timeout.count();
  jetstream.PublishAsync.ErrHandler = [](jsCtx*, jsPubAckErr*, void* broker) {
    static_cast<Broker*>(broker)->refused_ = true;
  };
  jetstream.PublishAsync.ErrHandlerClosure = this;
  return natsConnection_JetStream(&jetstream_, connection_, &jetstream);
}

absl::Status Broker::EnsureStream() {
  jsStreamInfo* info = nullptr;
  natsStatus status =
      js_GetStreamInfo(&info, jetstream_, options_.stream.c_str(), nullptr, nullptr);
  if (status == NATS_NOT_FOUND) {
    const char* subjects = options_.subjects.c_str();
    jsStreamConfig config;
    jsStreamConfig_Init(&config);
    config.Name = options_.stream.c_str();
    config.Subjects = &subjects;
    config.SubjectsLen = 1;
    config.Storage = js_FileStorage;
    config.Duplicates = std::chrono::nanoseconds(options_.duplicate_window).count();
    status = js_AddStream(&info, jetstream_, &config, nullptr, nullptr);
  }
  if (status != NATS_OK) return NatsError("open JetStream stream " + options_.stream, status);
  stream_max_bytes_ = info->Config->MaxMsgSize;
  jsStreamInfo_Destroy(info);
  return absl::OkStatus();
}

size_t Broker::max_message_bytes() const {
  int64_t limit = natsConnection_GetMaxPayload(connection_);
  if (stream_max_bytes_ > 0) limit = std::min(limit, stream_max_bytes_);
  return static_cast<size_t>(std::max<int64_t>(limit - kHeaderBytes, 0));
}

absl::Status Broker::Publish(const std::vector<Message>& messages) {
  if (messages.empty()) return absl::OkStatus();
  if (natsConnection_IsClosed(connection_)) {
    return absl::FailedPreconditionError("NATS closed the connection for good");
  }
  if (natsConnection_Status(connection_) != NATS_CONN_STATUS_CONNECTED) {
    return absl::UnavailableError("not connected to NATS");
  }
  if (options_.pipeline && messages.size() > 1 && PublishPipelined(messages))
    return absl::OkStatus();
  // After a failed pipeline, this gets past duplicates and other publishers, or finds the cause.
  for (const Message& message : messages) {
    if (absl::Status status = PublishOne(message); !status.ok()) return status;
  }
  return absl::OkStatus();
}

jsPubOptions Broker::PublishOptions(const Message& message) const {
  jsPubOptions options;
  jsPubOptions_Init(&options);
  options.MaxWait = options_.timeout.count();
  options.MsgId = message.id.c_str();
  return options;
}

// Sends all before waiting for any. Each names the one that it must follow, so none can be stored
// ahead of one that was lost or refused.
bool Broker::PublishPipelined(const std::vector<Message>& messages) {
  refused_ = false;
  natsStatus status = NATS_OK;
  const char* previous_id = nullptr;
  for (const Message& message : messages) {
    jsPubOptions options = PublishOptions(message);
    options.ExpectStream = options_.stream.c_str();
    options.ExpectLastMsgId = std::exchange(previous_id, message.id.c_str());
    status = js_PublishAsync(jetstream_, message.subject.c_str(), message.body.data(),
                             static_cast<int>(message.body.size()), &options);
    if (status != NATS_OK) break;
  }
  jsPubOptions wait = PublishOptions(messages.back());
  if (js_PublishAsyncComplete(jetstream_, &wait) == NATS_OK) return status == NATS_OK && !refused_;

  natsMsgList unconfirmed = {};
  if (js_PublishAsyncGetPendingList(&unconfirmed, jetstream_) == NATS_OK) {
    natsMsgList_Destroy(&unconfirmed);
  }
  return false;
}

absl::Status Broker::PublishOne(const Message& message) {
  jsPubOptions options = PublishOptions(message);
  jsPubAck* ack = nullptr;
  const natsStatus status =
      js_Publish(&ack, jetstream_, message.subject.c_str(), message.body.data(),
                 static_cast<int>(message.body.size()), &options, nullptr);
  if (status != NATS_OK) return NatsError("publish to " + message.subject, status);
  const std::string stream = ack->Stream;
  jsPubAck_Destroy(ack);
  if (stream == options_.stream) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat("cannot publish to ", message.subject, ": stream ",
                                             stream, " takes that subject, instead of ",
                                             options_.stream));
}

}  // namespace bridge
