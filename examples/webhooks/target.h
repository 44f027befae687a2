#ifndef PGRT_EXAMPLES_WEBHOOKS_TARGET_H_
#define PGRT_EXAMPLES_WEBHOOKS_TARGET_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace webhooks {

// Where a subscription's messages go. Either member may be a credential, so log neither.
struct Target {
  // Reads {"url": "https://…", "secret": "whsec_…"}. While a secret is being replaced, `secret` is
  // an array of the old and the new. An error never quotes its input.
  static absl::StatusOr<Target> FromJson(const std::string& additional_data);

  std::string url;
  std::vector<std::string> signing_keys;
};

}  // namespace webhooks

#endif  // PGRT_EXAMPLES_WEBHOOKS_TARGET_H_
