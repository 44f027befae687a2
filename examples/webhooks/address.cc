#include "webhooks/address.h"

#include <netinet/in.h>

#include <algorithm>
#include <array>
#include <cstdint>

namespace webhooks {
namespace {

struct Network {
  uint32_t address;
  int prefix_bits;
};

constexpr std::array<Network, 10> kPrivateNetworks = {{
    {0x00000000, 8},   // This host.
    {0x0a000000, 8},   // 10.0.0.0
    {0x64400000, 10},  // 100.64.0.0, carriers' NAT.
    {0x7f000000, 8},   // Loopback.
    {0xa9fe0000, 16},  // Link-local, where clouds serve credentials.
    {0xac100000, 12},  // 172.16.0.0
    {0xc0000000, 24},  // 192.0.0.0, protocol assignments.
    {0xc0a80000, 16},  // 192.168.0.0
    {0xc6120000, 15},  // 198.18.0.0, benchmarks.
    {0xe0000000, 3},   // Multicast and reserved.
}};

}  // namespace

bool IsPublicAddress(const sockaddr* address) {
  if (address->sa_family == AF_INET6) {
    // Only 2000::/3 is global. That leaves out IPv4 addresses in IPv6 form too, but for 6to4.
    const auto& bytes = reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr.s6_addr;
    const bool six_to_four = bytes[0] == 0x20 && bytes[1] == 0x02;
    return (bytes[0] & 0xe0) == 0x20 && !six_to_four;
  }
  if (address->sa_family != AF_INET) return false;
  const uint32_t ip = ntohl(reinterpret_cast<const sockaddr_in*>(address)->sin_addr.s_addr);
  return std::ranges::none_of(kPrivateNetworks, [ip](const Network& network) {
    return ((ip ^ network.address) >> (32 - network.prefix_bits)) == 0;
  });
}

}  // namespace webhooks
