#include "webhooks/message.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>

#include <array>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"

namespace webhooks {
namespace {

using Digest = std::array<unsigned char, SHA256_DIGEST_LENGTH>;

const unsigned char* AsBytes(const std::string& text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

absl::string_view AsText(const Digest& digest) {
  return {reinterpret_cast<const char*>(digest.data()), digest.size()};
}

// Two subscriptions may send one change to one receiver, so the id covers the name too. Hashing
// makes any name fit for a header, and free of the dots that separate what is signed.
std::string MessageId(const pgrt::Batch& batch, const std::string& event_id) {
  const std::string text = batch.subscription() + '\0' + event_id;
  Digest digest{};
  SHA256(AsBytes(text), text.size(), digest.data());
  return "msg_" + absl::BytesToHexString(AsText(digest).substr(0, 16));
}

std::string Body(const std::string& type, absl::Time time, const std::string& data) {
  return absl::StrCat(R"({"type":")", type, R"(","timestamp":")",
                      absl::FormatTime("%Y-%m-%dT%H:%M:%E6SZ", time, absl::UTCTimeZone()),
                      R"(","data":)", data, "}");
}

}  // namespace

size_t CountMessages(const pgrt::Batch& batch) {
  return batch.kind() == pgrt::BatchKind::kGap ? 1 : batch.size();
}

Message MakeMessage(const pgrt::Batch& batch, size_t index) {
  if (batch.kind() == pgrt::BatchKind::kGap) {
    const std::string json = batch.ToJson();
    return {MessageId(batch, json), Body("subscription.gap", absl::Now(), json)};
  }
  const pgrt::Item item = batch[index];
  return {MessageId(batch, item.id()),
          Body("row." + std::string(pgrt::OpName(item.op())),
               absl::FromUnixMicros(item.time_micros()), item.ToJson())};
}

absl::StatusOr<std::vector<std::string>> SignedHeaders(const Message& message,
                                                       const std::vector<std::string>& keys) {
  const std::string timestamp = absl::StrCat(absl::ToUnixSeconds(absl::Now()));
  const std::string content = absl::StrCat(message.id, ".", timestamp, ".", message.body);
  std::string signatures = "webhook-signature:";
  for (const std::string& key : keys) {
    Digest digest{};
    if (HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), AsBytes(content),
             content.size(), digest.data(), nullptr) == nullptr) {
      return absl::InternalError("OpenSSL could not sign the message");
    }
    absl::StrAppend(&signatures, " v1,", absl::Base64Escape(AsText(digest)));
  }
  return std::vector<std::string>{"content-type: application/json", "webhook-id: " + message.id,
                                  "webhook-timestamp: " + timestamp, signatures};
}

}  // namespace webhooks
