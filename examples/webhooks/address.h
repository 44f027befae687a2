#ifndef PGRT_EXAMPLES_WEBHOOKS_ADDRESS_H_
#define PGRT_EXAMPLES_WEBHOOKS_ADDRESS_H_

#include <sys/socket.h>

namespace webhooks {

// False for loopback, private, link-local, multicast and reserved addresses.
bool IsPublicAddress(const sockaddr* address);

}  // namespace webhooks

#endif  // PGRT_EXAMPLES_WEBHOOKS_ADDRESS_H_
