#ifndef PGRT_PG_CONNECTION_H_
#define PGRT_PG_CONNECTION_H_

#include <deque>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/monitor.h"
#include "base/pipe.h"
#include "pg/dial.h"
#include "pg/result.h"
#include "pg/statement.h"

namespace pgrt::internal {

// A pipelined connection that is made on first use and again after a loss. Every wait has a
// deadline. A lost or silent connection gives kUnavailable. For one thread at a time.
class Connection {
 public:
  // `monitor` gets the server's warnings. Raising `stop`, which may be null, cancels every wait.
  // If the login is `proven` to have worked, its refusal is an outage like any other, and no
  // verdict on whoever asked.
  Connection(std::string dsn, Millis silence_limit, Monitor& monitor, const Pipe* stop,
             bool proven = false)
      : dsn_(std::move(dsn)),
        silence_limit_(silence_limit),
        monitor_(monitor),
        stop_(stop),
        proven_(proven) {}
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  absl::StatusOr<Result> Run(const Transaction& transaction);
  absl::StatusOr<Result> Read(std::string sql, std::vector<Param> params = {});
  absl::StatusOr<Result> Write(std::string sql, std::vector<Param> params = {});

  // In one round trip. Each transaction succeeds or fails by itself.
  std::vector<absl::StatusOr<Result>> RunAll(std::span<const Transaction> transactions);

  // The halves of `RunAll`. Call `Receive` once for each transaction, or else `Close`.
  void Send(std::span<const Transaction> transactions);
  absl::StatusOr<Result> Receive();
  // Like `Receive`, but gives a result for each statement that returns rows.
  absl::StatusOr<Results> ReceiveEach();

  // Runs statements inside, or to begin or end, a transaction of the caller's own. After an error
  // the connection is closed.
  absl::StatusOr<Result> Execute(const std::vector<Statement>& statements, Millis patience);

  // Connects now, if need be, rather than on first use.
  absl::Status EnsureOpen();
  bool connected() const { return raw_ != nullptr; }
  void Close();

 private:
  struct Expected {
    int syncs;
    Millis patience;
  };

  void Queue(const Statement& statement);
  void Sync();
  // Returns a statement's error in `outcome`, and the connection's own as its result.
  absl::Status Collect(Expected expected, absl::StatusOr<Results>& outcome);
  absl::Status AwaitResult(Millis patience);
  absl::Status Lose(absl::Status cause);
  absl::Status LoseToLibpq();

  const std::string dsn_;
  const Millis silence_limit_;
  Monitor& monitor_;
  const Pipe* const stop_;
  const bool proven_;
  RawConnection raw_;
  std::deque<Expected> expected_;
  // Why there is no connection, if it was not closed on purpose.
  absl::Status loss_;
};

// Runs `make(first, count)` for the items 0 to `size`, and for both halves of any run that fails,
// until every item is in a run that succeeded or has failed alone. `done` gets each such run. A
// transient error is not blamed on any one item.
struct Bisection {
  size_t size;
  std::function<Transaction(size_t first, size_t count)> make;
  std::function<void(size_t first, size_t count, const absl::StatusOr<Result>&)> done;
};
void RunBisecting(Connection& connection, const std::vector<Bisection>& bisections);

}  // namespace pgrt::internal

#endif  // PGRT_PG_CONNECTION_H_
