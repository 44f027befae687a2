#include "nats/message.h"

#include <simdjson.h>

#include <utility>

#include "absl/strings/str_cat.h"

namespace bridge {
namespace {

// The item's key, or null if fetching that one row might not make up for the change.
std::string KeyToRefetch(const pgrt::Item& item) {
  std::string key = item.key();
  if (item.op() != pgrt::Op::kUpdate) return key;
  simdjson::dom::parser parser;
  simdjson::dom::object columns;
  if (parser.parse(key).get(columns) != simdjson::SUCCESS) return "null";
  for (const auto column : columns) {
    if (item.value(column.key) != item.old_value(column.key)) return "null";
  }
  return key;
}

}  // namespace

// The broker's ids span the stream, and two subscriptions may both publish one change, so an id
// starts with the subscription's name.
std::vector<Message> ToMessages(const pgrt::Batch& batch, const std::string& prefix,
                                size_t max_bytes) {
  const std::string topic = absl::StrCat(prefix, ".", batch.subscription());
  std::vector<Message> messages;
  if (batch.kind() == pgrt::BatchKind::kGap) {
    const std::string reason(pgrt::GapReasonName(batch.reason()));
    messages.push_back(
        {topic + ".gap", absl::StrCat(topic, ":", reason, ":", batch.position()), batch.ToJson()});
  }
  for (const pgrt::Item item : batch) {
    Message message = {absl::StrCat(topic, ".", std::string(pgrt::OpName(item.op()))),
                       absl::StrCat(topic, ":", item.id()), item.ToJson()};
    if (message.subject.size() + message.id.size() + message.body.size() > max_bytes) {
      message.subject = topic + ".gap";
      message.body =
          absl::StrCat(R"({"subscription":")", batch.subscription(),
                       R"(","kind":"gap","reason":"oversized","key":)", KeyToRefetch(item), "}");
    }
    messages.push_back(std::move(message));
  }
  return messages;
}

}  // namespace bridge
