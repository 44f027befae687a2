#ifndef PGRT_TESTS_SUPPORT_PROXY_H_
#define PGRT_TESTS_SUPPORT_PROXY_H_

#include <array>
#include <list>
#include <mutex>
#include <string>
#include <thread>

#include "support/port.h"

namespace pgrt::test {

// Forwards one loopback port to another, and fails as networks do. Thread-safe.
class Proxy {
 public:
  explicit Proxy(int target_port, const LoopbackPlace& place = {});
  Proxy(const Proxy&) = delete;
  Proxy& operator=(const Proxy&) = delete;
  ~Proxy();

  int port() const { return port_.number(); }

  // Holds back all traffic, of new connections too, until `Flow`.
  void Stall();
  void Flow();
  // Closes the present connections.
  void Cut();
  // The present connections stay open at both ends and never carry another byte.
  void Silence();
  // Closes the next connection on which the client sends `text`, once the server answers and
  // before the client hears the answer.
  void LoseAnswerTo(const std::string& text);
  // Sends new connections elsewhere, as a failover does.
  void Redirect(int target_port);

  int connections_accepted() const;
  int answers_lost() const;

 private:
  // Index 0 is the client's side and 1 the server's.
  struct Link {
    std::array<int, 2> fds = {-1, -1};
    // Read from that side, and not yet written to the other.
    std::array<std::string, 2> unsent = {};
    bool silent = false;
    bool loses_answer = false;
    bool closing = false;
  };

  void Serve(const std::stop_token& stop);
  void WaitForTraffic();
  void Accept();
  void Forward(Link& link, size_t from);

  ReservedPort port_;
  mutable std::mutex mutex_;
  int target_port_;
  bool stalled_ = false;
  std::string doomed_text_;
  int connections_accepted_ = 0;
  int answers_lost_ = 0;
  std::list<Link> links_;
  std::jthread thread_;
};

}  // namespace pgrt::test

#endif  // PGRT_TESTS_SUPPORT_PROXY_H_
