#include "harness/postgres.h"

#include <poll.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <chrono>
#include <cstdio>
#include <exception>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "harness/failure.h"
#include "harness/meters.h"

namespace bench {
namespace {

PGconn* Connect(const std::string& dsn) {
  const std::array<const char*, 3> keys = {"dbname", "application_name", nullptr};
  const std::array<const char*, 3> values = {dsn.c_str(), Connection::kApplicationName, nullptr};
  return PQconnectdbParams(keys.data(), values.data(), /*expand_dbname=*/1);
}

std::vector<const char*> Pointers(const std::vector<std::string>& texts) {
  std::vector<const char*> pointers;
  pointers.reserve(texts.size());
  for (const std::string& text : texts) pointers.push_back(text.c_str());
  return pointers;
}

}  // namespace

int64_t ParseInteger(std::string_view text) {
  int64_t value = 0;
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), value);
  if (parsed.ec != std::errc() || parsed.ptr != text.data() + text.size()) {
    Fail("expected an integer, got \"", std::string(text), "\"");
  }
  return value;
}

Connection::Connection(const std::string& dsn) : connection_(Connect(dsn), PQfinish) {
  if (PQstatus(connection_.get()) != CONNECTION_OK) Fail(PQerrorMessage(connection_.get()));
  Run("SET client_min_messages = warning");
}

Rows Connection::Checked(PGresult* result) {
  Rows rows(result);
  const ExecStatusType status = PQresultStatus(result);
  if (status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK && status != PGRES_COPY_IN) {
    Fail(PQerrorMessage(connection_.get()));
  }
  return rows;
}

Rows Connection::Run(const std::string& sql, const std::vector<std::string>& parameters) {
  if (parameters.empty()) return Checked(PQexec(connection_.get(), sql.c_str()));
  return Checked(PQexecParams(connection_.get(), sql.c_str(), static_cast<int>(parameters.size()),
                              nullptr, Pointers(parameters).data(), nullptr, nullptr, 0));
}

std::string Connection::Text(const std::string& sql, const std::vector<std::string>& parameters) {
  const Rows rows = Run(sql, parameters);
  if (rows.size() == 0) Fail("no row from: ", sql);
  return std::string(rows.Text(0, 0));
}

int64_t Connection::Integer(const std::string& sql, const std::vector<std::string>& parameters) {
  return ParseInteger(Text(sql, parameters));
}

void Connection::Prepare(const char* name, const std::string& sql) {
  Checked(PQprepare(connection_.get(), name, sql.c_str(), 0, nullptr));
}

void Connection::RunPrepared(const char* name, const std::vector<std::string>& parameters) {
  Checked(PQexecPrepared(connection_.get(), name, static_cast<int>(parameters.size()),
                         Pointers(parameters).data(), nullptr, nullptr, 0));
}

void Connection::CopyIn(const std::string& sql, std::string_view data) {
  Run(sql);
  if (PQputCopyData(connection_.get(), data.data(), static_cast<int>(data.size())) != 1 ||
      PQputCopyEnd(connection_.get(), nullptr) != 1) {
    Fail(PQerrorMessage(connection_.get()));
  }
  while (PGresult* result = PQgetResult(connection_.get())) Checked(result);
}

std::string Connection::AwaitNotification() {
  while (true) {
    const std::unique_ptr<PGnotify, decltype(&PQfreemem)> heard(PQnotifies(connection_.get()),
                                                                PQfreemem);
    if (heard) return heard->extra;
    pollfd socket = {PQsocket(connection_.get()), POLLIN, 0};
    if (poll(&socket, 1, 1000 * kPatienceSeconds) <= 0 || PQconsumeInput(connection_.get()) == 0) {
      Fail("no notification came: ", PQerrorMessage(connection_.get()));
    }
  }
}

void Connection::Await(const std::string& sql, const std::string& what) {
  const Stopwatch waiting;
  while (Text(sql) != "t") {
    if (waiting.Seconds() > kPatienceSeconds) Fail("gave up waiting for ", what);
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

std::string Connection::CompleteDsn() const {
  std::string dsn;
  const auto add = [&dsn](const char* key, const char* value) {
    absl::StrAppend(&dsn, key, "='", absl::StrReplaceAll(value, {{"\\", "\\\\"}, {"'", "\\'"}}),
                    "' ");
  };
  add("host", PQhost(connection_.get()));
  add("port", PQport(connection_.get()));
  add("user", PQuser(connection_.get()));
  add("password", PQpass(connection_.get()));
  add("dbname", PQdb(connection_.get()));
  return dsn;
}

ServerObject::ServerObject(const std::string& dsn, const std::string& create, std::string drop)
    : connection_(dsn), drop_(std::move(drop)) {
  connection_.Run(create);
}

ServerObject::~ServerObject() {
  try {
    connection_.Run(drop_);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "pgrt_bench: could not %s: %s\n", drop_.c_str(), error.what());
  }
}

std::string ScratchName() {
  static int count = 0;
  return absl::StrCat("pgrt_bench_", getpid(), "_", ++count);
}

ScratchDatabase::ScratchDatabase(const Settings& settings)
    : name_(ScratchName()),
      database_("", absl::StrCat("CREATE DATABASE ", name_, " TEMPLATE template0 ENCODING UTF8"),
                absl::StrCat("DROP DATABASE ", name_, " WITH (FORCE)")),
      connection_(dsn()) {
  const std::string setting = "SET synchronous_commit = " + settings.synchronous_commit;
  connection_.Run(absl::StrCat("ALTER DATABASE ", name_, " ", setting, "; ", setting));
}

}  // namespace bench
