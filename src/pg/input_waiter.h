#ifndef PGRT_PG_INPUT_WAITER_H_
#define PGRT_PG_INPUT_WAITER_H_

#include <libpq-fe.h>
#include <poll.h>

#include <algorithm>
#include <cstdint>

#include "base/clock.h"
#include "base/pipe.h"

namespace pgrt::internal {

// Waits until it is time to let libpq read or write. One for each connection.
//
// Polling the socket is not enough. TLS and GSSAPI decrypt a whole record of up to 16 kB, of which
// libpq may take as little as 8 kB. The rest waits where `poll` cannot see it, and libpq has no
// call that tells. So when an encrypted socket has run dry, we read twice more before we sleep.
// Those reads can themselves take in a record that has just arrived, so we also sleep in growing
// slices, and read after each.
class InputWaiter {
 public:
  enum class Outcome : uint8_t { kReady, kWorthTrying, kSilent, kStopped };

  // `events` are those of `poll`. `stop` may be null.
  Outcome Wait(PGconn* connection, int events, const Pipe* stop, Clock::time_point deadline) {
    Clock::time_point until = deadline;
    if ((events & POLLIN) != 0 && IsEncrypted(connection)) {
      const Millis slice = dry_reads_ < kReadsOfOneRecord
                               ? Millis(0)
                               : Backoff(dry_reads_ - kReadsOfOneRecord, Millis(2), Millis(250));
      until = std::min(deadline, Clock::now() + slice);
    }
    const int ready = WaitFor(PQsocket(connection), events, stop, until);
    if (ready < 0) return Outcome::kStopped;
    if (ready > 0) {
      dry_reads_ = 0;
      return Outcome::kReady;
    }
    ++dry_reads_;
    return until == deadline ? Outcome::kSilent : Outcome::kWorthTrying;
  }

  bool may_hold_input(PGconn* connection) const {
    return dry_reads_ < kReadsOfOneRecord && IsEncrypted(connection);
  }

  // Every answer has been read, so the next wait need not look for the rest of one.
  void NoteAllRead() { dry_reads_ = kReadsOfOneRecord; }

 private:
  static constexpr int kReadsOfOneRecord = 2;

  static bool IsEncrypted(PGconn* connection) {
    return PQsslInUse(connection) != 0 || PQgssEncInUse(connection) != 0;
  }

  // Reads since the socket was last ready.
  int dry_reads_ = 0;
};

}  // namespace pgrt::internal

#endif  // PGRT_PG_INPUT_WAITER_H_
