#ifndef PGRT_EXAMPLES_NATS_MESSAGE_H_
#define PGRT_EXAMPLES_NATS_MESSAGE_H_

#include <cstddef>
#include <string>
#include <vector>

#include "pgrt/batch.h"

namespace bridge {

struct Message {
  std::string subject;
  // The broker drops a message whose id it has seen within its duplicate window.
  std::string id;
  std::string body;
};

// One message for each item, or one for a gap. An item whose subject, id and body would together
// pass `max_bytes` becomes a gap, as the broker would refuse it for ever.
std::vector<Message> ToMessages(const pgrt::Batch& batch, const std::string& prefix,
                                size_t max_bytes);

}  // namespace bridge

#endif  // PGRT_EXAMPLES_NATS_MESSAGE_H_
