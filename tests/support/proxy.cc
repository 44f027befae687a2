#include "support/proxy.h"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <vector>

#include "support/check.h"

namespace pgrt::test {

Proxy::Proxy(int target_port, const LoopbackPlace& place)
    : port_(place), target_port_(target_port) {
  if (fcntl(port_.fd(), F_SETFL, O_NONBLOCK) != 0 || listen(port_.fd(), SOMAXCONN) != 0) {
    Fail("the proxy cannot listen");
  }
  thread_ = std::jthread([this](const std::stop_token& stop) { Serve(stop); });
}

Proxy::~Proxy() {
  thread_.request_stop();
  thread_.join();
  for (const Link& link : links_) {
    for (const int fd : link.fds) close(fd);
  }
}

void Proxy::Stall() {
  const std::lock_guard lock(mutex_);
  stalled_ = true;
}

void Proxy::Flow() {
  const std::lock_guard lock(mutex_);
  stalled_ = false;
}

void Proxy::Cut() {
  const std::lock_guard lock(mutex_);
  for (Link& link : links_) link.closing = true;
}

void Proxy::Silence() {
  const std::lock_guard lock(mutex_);
  for (Link& link : links_) link.silent = true;
}

void Proxy::LoseAnswerTo(const std::string& text) {
  const std::lock_guard lock(mutex_);
  doomed_text_ = text;
}

void Proxy::Redirect(int target_port) {
  const std::lock_guard lock(mutex_);
  target_port_ = target_port;
}

int Proxy::connections_accepted() const {
  const std::lock_guard lock(mutex_);
  return connections_accepted_;
}

int Proxy::answers_lost() const {
  const std::lock_guard lock(mutex_);
  return answers_lost_;
}

void Proxy::Serve(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    WaitForTraffic();
    const std::lock_guard lock(mutex_);
    Accept();
    for (Link& link : links_) {
      for (size_t side = 0; side < 2; ++side) {
        if (!stalled_ && !link.silent && !link.closing) Forward(link, side);
      }
      if (!link.closing) continue;
      for (const int fd : link.fds) close(fd);
    }
    links_.remove_if([](const Link& link) { return link.closing; });
  }
}

// The short timeout also picks up commands, and writes that had to wait.
void Proxy::WaitForTraffic() {
  std::vector<pollfd> watched = {{port_.fd(), POLLIN, 0}};
  {
    const std::lock_guard lock(mutex_);
    for (const Link& link : links_) {
      for (size_t side = 0; side < 2; ++side) {
        if (stalled_ || link.silent || !link.unsent[side].empty()) continue;
        watched.push_back({link.fds[side], POLLIN, 0});
      }
    }
  }
  poll(watched.data(), watched.size(), 5);
}

void Proxy::Accept() {
  const int client = accept4(port_.fd(), nullptr, nullptr, SOCK_CLOEXEC);
  if (client < 0) return;
  ++connections_accepted_;
  Link& link = links_.emplace_back();
  const int server = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  link.fds = {client, server};
  const sockaddr_in target = LoopbackAddress(target_port_);
  link.closing =
      server < 0 || connect(server, reinterpret_cast<const sockaddr*>(&target), sizeof target) != 0;
  const int on = 1;
  for (const int fd : link.fds) setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

void Proxy::Forward(Link& link, size_t from) {
  std::string& unsent = link.unsent[from];
  if (unsent.empty()) {
    std::array<char, 16384> buffer = {};
    const ssize_t size = recv(link.fds[from], buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (size <= 0) {
      link.closing = size == 0 || errno != EAGAIN;
      return;
    }
    if (from == 1 && link.loses_answer) {
      link.closing = true;
      ++answers_lost_;
      return;
    }
    unsent.assign(buffer.data(), static_cast<size_t>(size));
    if (from == 0 && !doomed_text_.empty() && Contains(unsent, doomed_text_)) {
      link.loses_answer = true;
      doomed_text_.clear();
    }
  }
  const ssize_t sent =
      send(link.fds[1 - from], unsent.data(), unsent.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (sent >= 0) {
    unsent.erase(0, static_cast<size_t>(sent));
  } else {
    link.closing = errno != EAGAIN;
  }
}

}  // namespace pgrt::test
