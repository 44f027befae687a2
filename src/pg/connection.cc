#include "pg/connection.h"

#include <poll.h>

#include <thread>
#include <utility>

#include "base/status.h"

namespace pgrt::internal {
namespace {

std::string_view Diagnostic(const PGresult* result, int field) {
  const char* text = PQresultErrorField(result, field);
  return text != nullptr ? text : "";
}

// Leaves out DETAIL and CONTEXT, which can quote whole rows.
std::string ServerMessage(const PGresult* result) {
  const std::string_view hint = Diagnostic(result, PG_DIAG_MESSAGE_HINT);
  return Cat(Diagnostic(result, PG_DIAG_MESSAGE_PRIMARY), hint.empty() ? "" : ". ", hint);
}

void LogNotice(void* monitor, const PGresult* notice) {
  if (Diagnostic(notice, PG_DIAG_SEVERITY_NONLOCALIZED) == "WARNING") {
    static_cast<Monitor*>(monitor)->Log(LogLevel::kWarning, ServerMessage(notice));
  }
}

absl::StatusOr<Result> LastOf(absl::StatusOr<Results> results) {
  PGRT_RETURN_IF_ERROR(results.status());
  return results->empty() ? Result() : std::move(results->back());
}

}  // namespace

absl::StatusOr<Result> Connection::Run(const Transaction& transaction) {
  Send({&transaction, 1});
  return Receive();
}

absl::StatusOr<Result> Connection::Read(std::string sql, std::vector<Param> params) {
  return Run(Transaction::Read({{std::move(sql), std::move(params)}}));
}

absl::StatusOr<Result> Connection::Write(std::string sql, std::vector<Param> params) {
  return Run(Transaction::Write({{std::move(sql), std::move(params)}}));
}

std::vector<absl::StatusOr<Result>> Connection::RunAll(std::span<const Transaction> transactions) {
  std::vector<absl::StatusOr<Result>> results;
  if (transactions.empty()) return results;
  Send(transactions);
  for (size_t i = 0; i < transactions.size(); ++i) results.push_back(Receive());
  return results;
}

void Connection::Send(std::span<const Transaction> transactions) {
  if (!EnsureOpen().ok()) return;
  for (const Transaction& transaction : transactions) {
    Queue({Cat("BEGIN ISOLATION LEVEL ",
               transaction.one_snapshot ? "REPEATABLE READ" : "READ COMMITTED",
               transaction.writes ? " READ WRITE" : " READ ONLY")});
    for (const Statement& statement : transaction.statements) Queue(statement);
    // An error skips all up to the next sync, so the transaction's end must come after one, or it
    // would take the following transactions with it.
    const bool followed = &transaction != &transactions.back();
    if (followed) Sync();
    Queue({transaction.writes ? "COMMIT" : "ROLLBACK"});
    Sync();
    if (raw_) expected_.push_back({followed ? 2 : 1, transaction.patience});
  }
}

absl::StatusOr<Result> Connection::Receive() { return LastOf(ReceiveEach()); }

absl::StatusOr<Results> Connection::ReceiveEach() {
  if (!raw_) return loss_;
  const Expected expected = expected_.front();
  expected_.pop_front();
  absl::StatusOr<Results> outcome = Results();
  PGRT_RETURN_IF_ERROR(Collect(expected, outcome));
  if (!outcome.ok() && expected_.empty() && PQtransactionStatus(raw_.get()) != PQTRANS_IDLE) {
    // A failure here closes the connection, which rolls back as well.
    Execute({{"ROLLBACK"}}, Millis(0)).IgnoreError();
  }
  return outcome;
}

absl::StatusOr<Result> Connection::Execute(const std::vector<Statement>& statements,
                                           Millis patience) {
  if (!raw_ || PQtransactionStatus(raw_.get()) == PQTRANS_IDLE) PGRT_RETURN_IF_ERROR(EnsureOpen());
  for (const Statement& statement : statements) Queue(statement);
  Sync();
  if (!raw_) return loss_;
  absl::StatusOr<Results> outcome = Results();
  PGRT_RETURN_IF_ERROR(Collect({1, patience}, outcome));
  if (!outcome.ok()) Close();
  return LastOf(std::move(outcome));
}

void Connection::Close() {
  raw_.reset();
  expected_.clear();
}

absl::Status Connection::EnsureOpen() {
  // An idle connection has something to read only if the server has ended it.
  if (raw_ && WaitFor(PQsocket(raw_.get()), POLLIN, nullptr, {}) != 0) {
    Lose(absl::UnavailableError("the server closed the connection")).IgnoreError();
  }
  if (raw_) return absl::OkStatus();
  auto dialled = Dial(dsn_, silence_limit_, stop_);
  if (proven_ && absl::IsPermissionDenied(dialled.status())) {
    return loss_ = absl::UnavailableError(dialled.status().message());
  }
  if (!dialled.ok()) return loss_ = dialled.status();
  raw_ = *std::move(dialled);
  PQsetNoticeReceiver(raw_.get(), LogNotice, &monitor_);
  if (PQsetnonblocking(raw_.get(), 1) != 0 || PQenterPipelineMode(raw_.get()) == 0) {
    return LoseToLibpq();
  }
  if (!loss_.ok()) ++monitor_.reconnects;
  loss_ = absl::OkStatus();
  return loss_;
}

void Connection::Queue(const Statement& statement) {
  if (!raw_) return;
  std::vector<const char*> values;
  std::vector<int> lengths;
  std::vector<int> formats;
  for (const Param& param : statement.params) {
    values.push_back(param.format == Param::Format::kNull ? nullptr : param.bytes.c_str());
    lengths.push_back(static_cast<int>(param.bytes.size()));
    formats.push_back(param.format == Param::Format::kBinary ? 1 : 0);
  }
  if (PQsendQueryParams(raw_.get(), statement.sql.c_str(), static_cast<int>(values.size()), nullptr,
                        values.data(), lengths.data(), formats.data(),
                        statement.binary_result ? 1 : 0) == 0) {
    LoseToLibpq().IgnoreError();
  }
}

void Connection::Sync() {
  if (raw_ && PQpipelineSync(raw_.get()) == 0) LoseToLibpq().IgnoreError();
}

absl::Status Connection::Collect(Expected expected, absl::StatusOr<Results>& outcome) {
  while (expected.syncs > 0) {
    PGRT_RETURN_IF_ERROR(AwaitResult(expected.patience));
    Result result(PQgetResult(raw_.get()));
    if (PQstatus(raw_.get()) == CONNECTION_BAD) return LoseToLibpq();
    if (result.get() == nullptr) continue;
    switch (PQresultStatus(result.get())) {
      case PGRES_PIPELINE_SYNC:
        --expected.syncs;
        break;
      case PGRES_TUPLES_OK:
        if (outcome.ok()) outcome->push_back(std::move(result));
        break;
      case PGRES_FATAL_ERROR: {
        const std::string_view sqlstate = Diagnostic(result.get(), PG_DIAG_SQLSTATE);
        if (sqlstate.empty()) return LoseToLibpq();
        const absl::Status error = FromSqlState(sqlstate, ServerMessage(result.get()));
        if (Diagnostic(result.get(), PG_DIAG_SEVERITY_NONLOCALIZED) != "ERROR") {
          return Lose(Restate(error, absl::StatusCode::kUnavailable, Message(error)));
        }
        if (outcome.ok()) outcome = error;
        break;
      }
      default:
        break;
    }
  }
  return absl::OkStatus();
}

absl::Status Connection::AwaitResult(Millis patience) {
  for (int reads = 0; PQisBusy(raw_.get()) != 0; ++reads) {
    const int unsent = PQflush(raw_.get());
    if (unsent < 0) return LoseToLibpq();
    // Flushing also reads.
    if (PQisBusy(raw_.get()) == 0) break;
    // A large result arrives 8 kB at a time. Being woken for each piece would cost the server a
    // turn on the processor, so pieces are left to gather.
    constexpr int kReadsOfSmallResult = 3;
    if (reads >= kReadsOfSmallResult && unsent == 0 &&
        WaitFor(PQsocket(raw_.get()), POLLIN, nullptr, {}) == 0) {
      std::this_thread::sleep_for(Micros(300));
    }
    const Millis limit = silence_limit_ + patience;
    const int ready = WaitFor(PQsocket(raw_.get()), unsent > 0 ? POLLIN | POLLOUT : POLLIN, stop_,
                              Clock::now() + limit);
    if (ready < 0) return Lose(absl::CancelledError("the device is closed"));
    if (ready == 0) {
      return Lose(absl::UnavailableError(Cat("Postgres did not answer within ", limit.count(),
                                             " ms (see the option network_timeout_ms)")));
    }
    if (PQconsumeInput(raw_.get()) == 0) return LoseToLibpq();
  }
  return absl::OkStatus();
}

absl::Status Connection::Lose(absl::Status cause) {
  Close();
  return loss_ = std::move(cause);
}

absl::Status Connection::LoseToLibpq() {
  return Lose(
      absl::UnavailableError(Cat("lost the connection to Postgres: ", LibpqMessage(raw_.get()))));
}

void RunBisecting(Connection& connection, const std::vector<Bisection>& bisections) {
  struct Run {
    const Bisection* bisection;
    size_t first;
    size_t count;
  };
  std::vector<Run> runs;
  runs.reserve(bisections.size());
  for (const Bisection& bisection : bisections) runs.push_back({&bisection, 0, bisection.size});
  while (!runs.empty()) {
    std::vector<Transaction> transactions;
    transactions.reserve(runs.size());
    for (const Run& run : runs) transactions.push_back(run.bisection->make(run.first, run.count));
    const auto results = connection.RunAll(transactions);
    std::vector<Run> halves;
    for (size_t i = 0; i < runs.size(); ++i) {
      const Run& run = runs[i];
      if (results[i].ok() || run.count == 1 || IsTransient(results[i].status()) ||
          !connection.connected()) {
        run.bisection->done(run.first, run.count, results[i]);
      } else {
        const size_t half = run.count / 2;
        halves.push_back({run.bisection, run.first, half});
        halves.push_back({run.bisection, run.first + half, run.count - half});
      }
    }
    runs = std::move(halves);
  }
}

}  // namespace pgrt::internal
