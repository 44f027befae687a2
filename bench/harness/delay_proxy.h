#ifndef PGRT_BENCH_HARNESS_DELAY_PROXY_H_
#define PGRT_BENCH_HARNESS_DELAY_PROXY_H_

#include <array>
#include <deque>
#include <list>
#include <string>
#include <thread>

#include "harness/meters.h"

namespace bench {

// Forwards a port of 127.0.0.1 to another, like a long wire: every byte takes half of `round_trip`
// in each direction, however many are on their way. Thread-safe.
class DelayProxy {
 public:
  DelayProxy(int target_port, Clock::duration round_trip);

  int port() const { return port_; }

 private:
  // Owns a descriptor.
  class Socket {
   public:
    explicit Socket(int fd) : fd_(fd) {}
    Socket(const Socket&) = delete;
    Socket& operator=(const Socket&) = delete;
    ~Socket();

    int fd() const { return fd_; }

   private:
    int fd_;
  };

  // No bytes mean that the sender has hung up.
  struct Parcel {
    Clock::time_point due;
    std::string bytes;
  };

  // The client's or the server's side of a connection.
  struct End {
    explicit End(int fd) : socket(fd) {}

    Socket socket;
    bool hung_up = false;
    // On their way to this end.
    std::deque<Parcel> incoming;
  };

  struct Link {
    Link(int client, int server) : ends{End(client), End(server)} {}

    std::array<End, 2> ends;
  };

  void Serve(const std::stop_token& stop);
  void WaitForWork();
  void Accept();
  void Collect(End& from, End& to) const;
  // Returns false once the connection is over.
  static bool Deliver(End& to);

  int target_port_;
  Clock::duration one_way_;
  Socket listener_;
  int port_ = 0;
  std::list<Link> links_;
  std::jthread thread_;
};

}  // namespace bench

#endif  // PGRT_BENCH_HARNESS_DELAY_PROXY_H_
