#include "harness/delay_proxy.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdint>
#include <vector>

#include "harness/failure.h"

namespace bench {
namespace {

sockaddr_in LoopbackAddress(int port) {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  address.sin_port = htons(static_cast<uint16_t>(port));
  return address;
}

}  // namespace

DelayProxy::Socket::~Socket() { close(fd_); }

DelayProxy::DelayProxy(int target_port, Clock::duration round_trip)
    : target_port_(target_port),
      one_way_(round_trip / 2),
      listener_(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)) {
  sockaddr_in address = LoopbackAddress(0);
  socklen_t size = sizeof address;
  if (bind(listener_.fd(), reinterpret_cast<sockaddr*>(&address), size) != 0 ||
      getsockname(listener_.fd(), reinterpret_cast<sockaddr*>(&address), &size) != 0 ||
      listen(listener_.fd(), SOMAXCONN) != 0) {
    Fail("cannot listen on a loopback port");
  }
  port_ = ntohs(address.sin_port);
  thread_ = std::jthread([this](const std::stop_token& stop) { Serve(stop); });
}

void DelayProxy::Serve(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    WaitForWork();
    Accept();
    links_.remove_if([this](Link& link) {
      Collect(link.ends[0], link.ends[1]);
      Collect(link.ends[1], link.ends[0]);
      return !Deliver(link.ends[0]) || !Deliver(link.ends[1]);
    });
  }
}

void DelayProxy::WaitForWork() {
  const Clock::time_point now = Clock::now();
  // Also how soon a request to stop is noticed.
  Clock::duration wait = std::chrono::milliseconds(20);
  std::vector<pollfd> watched = {{listener_.fd(), POLLIN, 0}};
  for (const Link& link : links_) {
    for (const End& end : link.ends) {
      if (!end.hung_up) watched.push_back({end.socket.fd(), POLLIN, 0});
      if (end.incoming.empty()) continue;
      if (end.incoming.front().due <= now) {
        watched.push_back({end.socket.fd(), POLLOUT, 0});
      } else {
        wait = std::min(wait, end.incoming.front().due - now);
      }
    }
  }
  const timespec timeout{.tv_sec = 0, .tv_nsec = std::chrono::nanoseconds(wait).count()};
  ppoll(watched.data(), watched.size(), &timeout, nullptr);
}

void DelayProxy::Accept() {
  const int client = accept4(listener_.fd(), nullptr, nullptr, SOCK_CLOEXEC);
  if (client < 0) return;
  const Link& link = links_.emplace_back(client, socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  for (const End& end : link.ends) {
    const int on = 1;
    setsockopt(end.socket.fd(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  }
  const sockaddr_in target = LoopbackAddress(target_port_);
  if (connect(link.ends[1].socket.fd(), reinterpret_cast<const sockaddr*>(&target),
              sizeof target) != 0) {
    links_.pop_back();
  }
}

void DelayProxy::Collect(End& from, End& to) const {
  if (from.hung_up) return;
  std::array<char, 65536> buffer;
  const ssize_t size = recv(from.socket.fd(), buffer.data(), buffer.size(), MSG_DONTWAIT);
  if (size < 0 && errno == EAGAIN) return;
  from.hung_up = size <= 0;
  to.incoming.push_back({Clock::now() + one_way_, std::string(buffer.data(), size > 0 ? size : 0)});
}

bool DelayProxy::Deliver(End& to) {
  while (!to.incoming.empty() && to.incoming.front().due <= Clock::now()) {
    std::string& bytes = to.incoming.front().bytes;
    if (bytes.empty()) return false;
    const ssize_t sent =
        send(to.socket.fd(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0) return errno == EAGAIN;
    bytes.erase(0, sent);
    if (bytes.empty()) to.incoming.pop_front();
  }
  return true;
}

}  // namespace bench
