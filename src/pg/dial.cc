#include "pg/dial.h"

#include <poll.h>

#include <algorithm>
#include <map>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/status.h"

namespace pgrt::internal {
namespace {

using Keywords = std::map<std::string, std::string>;

absl::StatusOr<Keywords> ParseDsn(const std::string& dsn) {
  Keywords keywords = {{"fallback_application_name", "libpgrt"}};
  const absl::Status malformed = Invalid(
      "dsn is not a valid connection string; write host=... dbname=... with quotes around values "
      "that have spaces, or postgresql://user:password@host/dbname with special characters "
      "percent-encoded");
  if (absl::StrContains(dsn, "=") || absl::StrContains(dsn, "://")) {
    PQconninfoOption* options = PQconninfoParse(dsn.c_str(), nullptr);
    if (options == nullptr) return malformed;
    for (const PQconninfoOption* option = options; option->keyword != nullptr; ++option) {
      if (option->val != nullptr) keywords[option->keyword] = option->val;
    }
    PQconninfoFree(options);
  } else if (!dsn.empty()) {
    keywords["dbname"] = dsn;
  }
  // An unescaped @ or / moves part of a password into the host, port or database, which errors
  // name.
  const auto value = [&](const char* name) {
    return keywords.contains(name) ? keywords[name] : "";
  };
  const bool uri = absl::StrContains(dsn, "://");
  if (value("host").find('@', 1) != std::string::npos ||
      value("port").find_first_not_of("0123456789, ") != std::string::npos ||
      (absl::StrContains(value("dbname"), "@") &&
       (uri || absl::StrContains(value("dbname"), ":")))) {
    return malformed;
  }
  keywords["client_encoding"] = "UTF8";
  return keywords;
}

// Moves the first host to the end, and returns how many there are. Without blocking, libpq goes on
// to the next host after a refusal, but not after silence.
size_t RotateHosts(Keywords& keywords) {
  size_t hosts = 1;
  for (const char* name : {"host", "hostaddr", "port"}) {
    if (!keywords.contains(name)) continue;
    std::vector<std::string> values = absl::StrSplit(keywords[name], ',');
    std::rotate(values.begin(), values.begin() + 1, values.end());
    keywords[name] = Join(values, ",");
    hosts = std::max(hosts, values.size());
  }
  return hosts;
}

absl::Status Refusal(const PGconn* connection) {
  const std::string message = LibpqMessage(connection);
  // libpq gives no SQLSTATE for a refused connection.
  const auto says = [&](const char* words) { return absl::StrContains(message, words); };
  if (PQconnectionNeedsPassword(connection) != 0 || says("authentication failed") ||
      says("FATAL: role ") || says("pg_hba.conf") || says("permission denied for database")) {
    return absl::PermissionDeniedError(Cat("cannot log in to Postgres: ", message));
  }
  return absl::UnavailableError(
      Cat("cannot connect to Postgres: ", message, " (check dsn or the PG* variables)"));
}

// Returns kDeadlineExceeded after silence.
absl::StatusOr<RawConnection> DialOnce(const Keywords& keywords, Millis timeout, const Pipe* stop) {
  std::vector<const char*> names;
  std::vector<const char*> values;
  for (const auto& keyword : keywords) {
    names.push_back(keyword.first.c_str());
    values.push_back(keyword.second.c_str());
  }
  names.push_back(nullptr);
  values.push_back(nullptr);
  RawConnection connection(PQconnectStartParams(names.data(), values.data(), 0));
  if (!connection) return absl::ResourceExhaustedError("out of memory");
  if (PQstatus(connection.get()) == CONNECTION_BAD) return Refusal(connection.get());
  // libpq's own processor prints.
  PQsetNoticeProcessor(connection.get(), [](void*, const char*) {}, nullptr);

  const Clock::time_point deadline = Clock::now() + timeout;
  for (auto state = PGRES_POLLING_WRITING; state != PGRES_POLLING_OK;
       state = PQconnectPoll(connection.get())) {
    if (state == PGRES_POLLING_FAILED) return Refusal(connection.get());
    const int ready = WaitFor(PQsocket(connection.get()),
                              state == PGRES_POLLING_READING ? POLLIN : POLLOUT, stop, deadline);
    if (ready < 0) return absl::CancelledError("the device is closed");
    if (ready == 0) return absl::DeadlineExceededError("silence");
  }
  return connection;
}

}  // namespace

absl::StatusOr<RawConnection> Dial(const std::string& dsn, Millis timeout, const Pipe* stop) {
  PGRT_ASSIGN_OR_RETURN(Keywords keywords, ParseDsn(dsn));
  size_t tried = 0;
  do {
    auto connection = DialOnce(keywords, timeout, stop);
    if (!absl::IsDeadlineExceeded(connection.status())) return connection;
  } while (++tried < RotateHosts(keywords));
  return absl::UnavailableError(Cat("cannot connect to Postgres: no answer within ",
                                    timeout.count(), " ms (check dsn or the PG* variables)"));
}

std::string LibpqMessage(const PGconn* connection) {
  std::string message = PQerrorMessage(connection);
  std::replace_if(message.begin(), message.end(), absl::ascii_isspace, ' ');
  absl::RemoveExtraAsciiWhitespace(&message);
  return message;
}

}  // namespace pgrt::internal
