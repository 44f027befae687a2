// Messages and signatures in the form of Standard Webhooks.

#ifndef PGRT_EXAMPLES_WEBHOOKS_MESSAGE_H_
#define PGRT_EXAMPLES_WEBHOOKS_MESSAGE_H_

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "pgrt/batch.h"

namespace webhooks {

struct Message {
  // The same on every attempt, also after a restart.
  std::string id;
  std::string body;
};

// One for each item, or one for a gap. A whole batch would make a poor message: it may be cut
// differently when it is redelivered, and so could have no lasting id.
size_t CountMessages(const pgrt::Batch& batch);
// Requires `index < CountMessages(batch)`.
Message MakeMessage(const pgrt::Batch& batch, size_t index);

// The header lines for an attempt that is made now, with one signature for each key.
absl::StatusOr<std::vector<std::string>> SignedHeaders(const Message& message,
                                                       const std::vector<std::string>& keys);

}  // namespace webhooks

#endif  // PGRT_EXAMPLES_WEBHOOKS_MESSAGE_H_
