#ifndef PGRT_TESTS_SUPPORT_PORT_H_
#define PGRT_TESTS_SUPPORT_PORT_H_

#include <netinet/in.h>

namespace pgrt::test {

sockaddr_in LoopbackAddress(int port);

// The address 127.0.0.`last_byte`. Port 0 stands for any that is free.
struct LoopbackPlace {
  int last_byte = 1;
  int port = 0;
};

// Holds a free loopback port, so that nothing else is given it while its server is down. A server
// that sets SO_REUSEADDR can listen on it; until then connections are refused.
class ReservedPort {
 public:
  ReservedPort() : ReservedPort(LoopbackPlace()) {}
  explicit ReservedPort(const LoopbackPlace& place);
  ReservedPort(const ReservedPort&) = delete;
  ReservedPort& operator=(const ReservedPort&) = delete;
  ~ReservedPort();

  int number() const { return number_; }
  int fd() const { return fd_; }

 private:
  int fd_;
  int number_ = 0;
};

}  // namespace pgrt::test

#endif  // PGRT_TESTS_SUPPORT_PORT_H_
