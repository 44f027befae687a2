#include "pg/dial.h"

#include <netdb.h>
#include <poll.h>

#include <algorithm>
#include <map>
#include <optional>
#include <random>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/mutex.h"
#include "base/status.h"
#include "pg/input_waiter.h"

namespace pgrt::internal {
namespace {

using Keywords = std::map<std::string, std::string>;

// Frees `options`. Leaves out empty values.
std::optional<Keywords> TakeKeywords(PQconninfoOption* options) {
  if (options == nullptr) return std::nullopt;
  const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> owner(options, PQconninfoFree);
  Keywords keywords;
  for (const PQconninfoOption* option = options; option->keyword != nullptr; ++option) {
    if (option->val != nullptr && *option->val != '\0') keywords[option->keyword] = option->val;
  }
  return keywords;
}

std::optional<Keywords> ParseKeywords(const std::string& dsn) {
  return TakeKeywords(PQconninfoParse(dsn.c_str(), nullptr));
}

std::string KeywordValue(const Keywords& keywords, const char* name) {
  const auto found = keywords.find(name);
  return found != keywords.end() ? found->second : "";
}

absl::Status MalformedDsn() {
  return Invalid(
      "dsn is not a valid connection string; write host=... dbname=... with quotes around values "
      "that have spaces, or postgresql://user:password@host/dbname with special characters "
      "percent-encoded");
}

// Says why libpq refuses `dsn`. Its own message could quote a password, so this looks for the first
// "name=" that spoils an otherwise good beginning.
absl::Status ExplainBadDsn(const std::string& dsn) {
  const bool uri = dsn.starts_with("postgresql://") || dsn.starts_with("postgres://");
  const char* separators = uri ? "?&" : " \t\r\n";
  bool after_secret = false;
  for (size_t equals = dsn.find('='); equals != std::string::npos;
       equals = dsn.find('=', equals + 1)) {
    const std::string head(absl::StripTrailingAsciiWhitespace(dsn.substr(0, equals)));
    const size_t separator = head.find_last_of(separators);
    const bool first = separator == std::string::npos;
    const std::string before = first ? "" : head.substr(0, separator);
    const std::string name = first ? head : head.substr(separator + 1);
    const bool is_word = !name.empty() && std::all_of(name.begin(), name.end(), [](char letter) {
      return absl::ascii_isalnum(letter) || letter == '_' || letter == '-' || letter == '.';
    });
    if (!is_word || !ParseKeywords(before)) continue;
    if (ParseKeywords(name + "=x")) {
      after_secret = absl::StrContains(name, "password") || absl::StrContains(name, "secret");
    } else if (!ParseKeywords(head + "=true")) {
      // It may be the rest of a password that lacks quotes or percent-encoding.
      if (uri && dsn.find('@', equals) != std::string::npos) break;
      if (after_secret && (uri || !before.ends_with('\''))) {
        return Invalid("dsn has a parameter that libpq does not know, right after the password; ",
                       "remove it, or if it is part of the password, ",
                       uri ? "percent-encode that" : "put that in quotes");
      }
      return Invalid("dsn has the parameter \"", name, "\", which libpq does not know; remove it");
    }
  }
  return MalformedDsn();
}

absl::StatusOr<Keywords> ParseDsn(const std::string& dsn) {
  Keywords keywords;
  if (absl::StrContains(dsn, "=") || absl::StrContains(dsn, "://")) {
    std::optional<Keywords> parsed = ParseKeywords(dsn);
    if (!parsed) return ExplainBadDsn(dsn);
    keywords = *std::move(parsed);
  } else if (!dsn.empty()) {
    keywords["dbname"] = dsn;
  }
  // An unescaped @ or / moves part of a password into the host, port or database, which errors
  // name.
  const std::string database = KeywordValue(keywords, "dbname");
  if (KeywordValue(keywords, "host").find('@', 1) != std::string::npos ||
      KeywordValue(keywords, "port").find_first_not_of("0123456789, ") != std::string::npos ||
      (absl::StrContains(database, "@") &&
       (absl::StrContains(dsn, "://") || absl::StrContains(database, ":")))) {
    return MalformedDsn();
  }
  keywords.try_emplace("fallback_application_name", "libpgrt");
  keywords["client_encoding"] = "UTF8";
  return keywords;
}

// Takes a string, since only there does an empty value override the environment.
RawConnection StartConnecting(const Keywords& keywords) {
  std::string text;
  for (const auto& keyword : keywords) {
    Append(text, keyword.first, "='",
           absl::StrReplaceAll(keyword.second, {{"\\", "\\\\"}, {"'", "\\'"}}), "' ");
  }
  return RawConnection(PQconnectStart(text.c_str()));
}

// With what the service file and the environment add. libpq tells that only of a connection, so
// this starts one that an invalid value stops before it reaches the network.
Keywords EffectiveKeywords(Keywords keywords) {
  keywords["channel_binding"] = "invalid";
  return TakeKeywords(PQconninfo(StartConnecting(keywords).get())).value_or(Keywords());
}

// An element of the host list. Any part may be empty.
struct Endpoint {
  std::string host;
  std::string address;
  std::string port;
};

absl::StatusOr<std::vector<Endpoint>> ListEndpoints(const Keywords& effective) {
  const auto list = [&](const char* name) -> std::vector<std::string> {
    if (!effective.contains(name)) return {};
    return absl::StrSplit(effective.at(name), ',');
  };
  std::vector<std::string> hosts = list("host");
  std::vector<std::string> addresses = list("hostaddr");
  std::vector<std::string> ports = list("port");
  const size_t count = std::max({hosts.size(), addresses.size(), size_t{1}});
  if (hosts.empty()) hosts.resize(count);
  if (addresses.empty()) addresses.resize(count);
  if (ports.size() <= 1) ports.assign(count, KeywordValue(effective, "port"));
  if (hosts.size() != count || addresses.size() != count || ports.size() != count) {
    return Invalid("host, hostaddr and port list different numbers of servers (check dsn or the ",
                   "PG* variables)");
  }
  std::vector<Endpoint> endpoints;
  endpoints.reserve(count);
  for (size_t i = 0; i < count; ++i) endpoints.push_back({hosts[i], addresses[i], ports[i]});
  return endpoints;
}

// One endpoint for each address of a host's name.
absl::StatusOr<std::vector<Endpoint>> ResolveEndpoint(const Endpoint& endpoint) {
  const std::string& host = endpoint.host;
  const bool unix_socket = host.empty() || host.front() == '/' || host.front() == '@';
  if (unix_socket || !endpoint.address.empty()) return std::vector{endpoint};
  addrinfo hints = {};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &hints, &found); error != 0) {
    return absl::UnavailableError(
        Cat("could not translate host name \"", host, "\" to address: ", gai_strerror(error)));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);
  std::vector<Endpoint> endpoints;
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
    char address[NI_MAXHOST];
    if (getnameinfo(entry->ai_addr, entry->ai_addrlen, address, sizeof address, nullptr, 0,
                    NI_NUMERICHOST) == 0) {
      endpoints.push_back({host, address, endpoint.port});
    }
  }
  return endpoints;
}

// The addresses that have lately not answered. All connections of the process share them, so that
// only the first waits for one. Thread-safe.
class SilentAddresses {
 public:
  static SilentAddresses& Shared() {
    // Never destroyed, since a device's threads may still run while the process exits.
    static auto* const shared = new SilentAddresses;
    return *shared;
  }

  void Add(const PGconn* connection) {
    constexpr std::chrono::minutes kMemory(5);
    const Clock::time_point now = Clock::now();
    const Lock lock(mutex_);
    std::erase_if(until_, [&](const auto& entry) { return entry.second <= now; });
    until_[KeyOf(connection)] = now + kMemory;
  }

  void Remove(const PGconn* connection) {
    const Lock lock(mutex_);
    until_.erase(KeyOf(connection));
  }

  bool Has(const Endpoint& endpoint) {
    const Lock lock(mutex_);
    const auto found = until_.find(KeyOf(endpoint));
    return found != until_.end() && found->second > Clock::now();
  }

 private:
  static std::string KeyOf(const Endpoint& endpoint) {
    return Cat(endpoint.address.empty() ? endpoint.host : endpoint.address, " ", endpoint.port);
  }
  static std::string KeyOf(const PGconn* connection) {
    const auto text = [](const char* value) { return value != nullptr ? value : ""; };
    return KeyOf(
        Endpoint{text(PQhost(connection)), text(PQhostaddr(connection)), text(PQport(connection))});
  }

  Mutex mutex_;
  std::map<std::string, Clock::time_point> until_ ABSL_GUARDED_BY(mutex_);
};

absl::Status Refusal(const PGconn* connection) {
  const std::string message = LibpqMessage(connection);
  // libpq gives no SQLSTATE for a refused connection.
  const auto says = [&](const char* words) { return absl::StrContains(message, words); };
  if (PQconnectionNeedsPassword(connection) != 0 || says("authentication failed") ||
      says("FATAL: role ") || says("pg_hba.conf") || says("permission denied for database")) {
    return absl::PermissionDeniedError(Cat("cannot log in to Postgres: ", message));
  }
  return absl::UnavailableError(message);
}

// Goes through the hosts and their addresses itself. Without blocking, libpq ignores
// connect_timeout, and cannot be told to leave a silent address for the next.
class Dialler {
 public:
  Dialler(Keywords keywords, Millis timeout, const Pipe* stop, bool shuffle)
      : keywords_(std::move(keywords)), timeout_(timeout), stop_(stop), shuffle_(shuffle) {}

  absl::StatusOr<RawConnection> TryAll(std::vector<Endpoint> hosts) {
    std::vector<Endpoint> silent;
    RawConnection standby;
    for (const Endpoint& host : InTurn(std::move(hosts))) {
      if (standby) break;
      auto resolved = ResolveEndpoint(host);
      if (!resolved.ok()) {
        NoteFailure(Cat(Message(resolved.status())));
        continue;
      }
      for (const Endpoint& endpoint : InTurn(*std::move(resolved))) {
        if (SilentAddresses::Shared().Has(endpoint)) {
          silent.push_back(endpoint);
          continue;
        }
        auto connection = Try(endpoint);
        if (absl::IsUnavailable(connection.status())) continue;
        // A standby is of no use to a device, so it must not win by having jumped the queue.
        if (!connection.ok() || !IsStandby(connection->get())) return connection;
        standby = *std::move(connection);
        break;
      }
    }
    for (const Endpoint& endpoint : silent) {
      auto connection = Try(endpoint);
      if (!absl::IsUnavailable(connection.status())) return connection;
    }
    if (standby) return standby;
    return absl::UnavailableError(Cat("cannot connect to Postgres: ", Join(failures_, "; "),
                                      " (check dsn or the PG* variables)"));
  }

 private:
  static bool IsStandby(const PGconn* connection) {
    const char* value = PQparameterStatus(connection, "in_hot_standby");
    return value != nullptr && std::string_view(value) == "on";
  }

  std::vector<Endpoint> InTurn(std::vector<Endpoint> endpoints) const {
    if (shuffle_) std::shuffle(endpoints.begin(), endpoints.end(), std::random_device());
    return endpoints;
  }

  void NoteFailure(std::string failure) {
    if (std::find(failures_.begin(), failures_.end(), failure) == failures_.end()) {
      failures_.push_back(std::move(failure));
    }
  }

  // kUnavailable means that the next is worth trying.
  absl::StatusOr<RawConnection> Try(const Endpoint& endpoint) {
    keywords_["host"] = endpoint.host;
    keywords_["hostaddr"] = endpoint.address;
    keywords_["port"] = endpoint.port;
    RawConnection connection = StartConnecting(keywords_);
    if (!connection) return absl::ResourceExhaustedError("out of memory");
    const absl::Status status = LogIn(connection.get());
    if (status.ok()) {
      SilentAddresses::Shared().Remove(connection.get());
      return connection;
    }
    // Given an address, libpq leaves the name out of its messages.
    const bool named =
        !endpoint.address.empty() && !endpoint.host.empty() && endpoint.host != endpoint.address;
    NoteFailure(Cat(named ? endpoint.host + ": " : "", Message(status)));
    return status;
  }

  absl::Status LogIn(PGconn* connection) const {
    if (PQstatus(connection) == CONNECTION_BAD) return Refusal(connection);
    // libpq's own processor prints.
    PQsetNoticeProcessor(connection, [](void*, const char*) {}, nullptr);
    const Clock::time_point deadline = Clock::now() + timeout_;
    InputWaiter input;
    for (auto state = PGRES_POLLING_WRITING; state != PGRES_POLLING_OK;
         state = PQconnectPoll(connection)) {
      if (state == PGRES_POLLING_FAILED) return Refusal(connection);
      const InputWaiter::Outcome outcome = input.Wait(
          connection, state == PGRES_POLLING_READING ? POLLIN : POLLOUT, stop_, deadline);
      if (outcome == InputWaiter::Outcome::kStopped) {
        return absl::CancelledError("the device is closed");
      }
      if (outcome == InputWaiter::Outcome::kSilent) {
        NoteSilentServer(connection);
        return absl::UnavailableError(Cat("no answer within ", timeout_.count(), " ms from \"",
                                          PQhost(connection), "\", port ", PQport(connection)));
      }
    }
    return absl::OkStatus();
  }

  Keywords keywords_;
  const Millis timeout_;
  const Pipe* const stop_;
  const bool shuffle_;
  std::vector<std::string> failures_;
};

}  // namespace

absl::StatusOr<RawConnection> Dial(const std::string& dsn, Millis timeout, const Pipe* stop) {
  PGRT_ASSIGN_OR_RETURN(Keywords keywords, ParseDsn(dsn));
  const Keywords effective = EffectiveKeywords(keywords);
  PGRT_ASSIGN_OR_RETURN(const std::vector<Endpoint> hosts, ListEndpoints(effective));
  if (effective.contains("connect_timeout")) {
    int seconds = 0;
    if (!absl::SimpleAtoi(effective.at("connect_timeout"), &seconds)) {
      return Invalid("connect_timeout must be a whole number of seconds");
    }
    if (seconds > 0) timeout = std::min<Millis>(timeout, std::chrono::seconds(seconds));
  }
  const bool shuffle = KeywordValue(effective, "load_balance_hosts") == "random";
  if (KeywordValue(effective, "target_session_attrs") == "prefer-standby") {
    keywords["target_session_attrs"] = "standby";
    auto standby = Dialler(keywords, timeout, stop, shuffle).TryAll(hosts);
    if (!absl::IsUnavailable(standby.status())) return standby;
    keywords["target_session_attrs"] = "any";
  }
  return Dialler(std::move(keywords), timeout, stop, shuffle).TryAll(hosts);
}

void NoteSilentServer(const PGconn* connection) { SilentAddresses::Shared().Add(connection); }

std::string LibpqMessage(const PGconn* connection) {
  std::string message = PQerrorMessage(connection);
  std::replace_if(message.begin(), message.end(), absl::ascii_isspace, ' ');
  absl::RemoveExtraAsciiWhitespace(&message);
  return message;
}

}  // namespace pgrt::internal
