#include "webhooks/http_client.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "webhooks/address.h"

namespace webhooks {
namespace {

using CurlLong = long;  // NOLINT(google-runtime-int): libcurl's variadic calls need this type.

size_t DiscardBody(char* /*data*/, size_t size, size_t count, void* /*context*/) {
  return size * count;
}

// Judges the address that is really dialled, so a host name cannot resolve its way around it.
curl_socket_t OpenPublicSocket(void* refused, curlsocktype /*purpose*/, curl_sockaddr* address) {
  if (IsPublicAddress(&address->addr)) {
    return socket(address->family, address->socktype, address->protocol);
  }
  *static_cast<bool*>(refused) = true;
  return CURL_SOCKET_BAD;
}

absl::Status MultiError(CURLMcode code) {
  return absl::InternalError(absl::StrCat("libcurl failed: ", curl_multi_strerror(code)));
}

}  // namespace

struct HttpClient::Transfer {
  Response ToResponse(CURLcode result) const {
    if (result == CURLE_COULDNT_CONNECT && address_refused) {
      return {.tag = tag, .summary = "a private address needs --allow_private_addresses"};
    }
    if (result != CURLE_OK) return {.tag = tag, .summary = curl_easy_strerror(result)};
    CurlLong status = 0;
    curl_off_t retry_after = 0;
    curl_easy_getinfo(easy.get(), CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(easy.get(), CURLINFO_RETRY_AFTER, &retry_after);
    return {tag, static_cast<int>(status), std::chrono::seconds(retry_after),
            absl::StrCat("HTTP ", status)};
  }

  uint64_t tag = 0;
  std::string body;
  bool address_refused = false;
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers{nullptr, curl_slist_free_all};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> easy{curl_easy_init(), curl_easy_cleanup};
};

HttpClient::HttpClient(HttpOptions options) : options_(options), multi_(curl_multi_init()) {}

HttpClient::~HttpClient() {
  for (const auto& [easy, transfer] : transfers_) curl_multi_remove_handle(multi_, easy);
  transfers_.clear();
  curl_multi_cleanup(multi_);
}

absl::Status HttpClient::Post(uint64_t tag, const std::string& url,
                              const std::vector<std::string>& headers, std::string body) {
  auto transfer = std::make_unique<Transfer>();
  transfer->tag = tag;
  transfer->body = std::move(body);
  // An empty Expect saves the wait for "100 Continue" before a large body.
  transfer->headers.reset(curl_slist_append(nullptr, "Expect:"));
  CURL* easy = transfer->easy.get();
  bool ok = easy != nullptr && transfer->headers != nullptr;
  for (const std::string& header : headers) {
    ok = ok && curl_slist_append(transfer->headers.get(), header.c_str()) != nullptr;
  }
  const auto set = [&](CURLoption option, auto value) {
    ok = ok && curl_easy_setopt(easy, option, value) == CURLE_OK;
  };
  set(CURLOPT_URL, url.c_str());
  set(CURLOPT_PROTOCOLS_STR, "http,https");
  set(CURLOPT_USERAGENT, "pgrt-webhooks");
  set(CURLOPT_HTTPHEADER, transfer->headers.get());
  set(CURLOPT_POSTFIELDS, transfer->body.data());
  set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(transfer->body.size()));
  set(CURLOPT_WRITEFUNCTION, DiscardBody);
  set(CURLOPT_TIMEOUT_MS, static_cast<CurlLong>(options_.timeout.count()));
  set(CURLOPT_NOSIGNAL, 1L);
  // Otherwise a request that times out in a DNS lookup blocks the loop until the lookup ends.
  set(CURLOPT_QUICK_EXIT, 1L);
  if (!options_.allow_private_addresses) {
    // A proxy from the environment would dial addresses that we never see.
    set(CURLOPT_PROXY, "");
    set(CURLOPT_OPENSOCKETFUNCTION, OpenPublicSocket);
    set(CURLOPT_OPENSOCKETDATA, &transfer->address_refused);
  }
  if (!ok) return absl::InternalError("libcurl could not set up the request");
  if (const CURLMcode code = curl_multi_add_handle(multi_, easy)) return MultiError(code);
  transfers_[easy] = std::move(transfer);
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Response>> HttpClient::Wait(int fd, std::chrono::milliseconds timeout) {
  curl_waitfd extra = {.fd = fd, .events = CURL_WAIT_POLLIN, .revents = 0};
  int count = 0;
  CURLMcode code = curl_multi_poll(multi_, &extra, 1, static_cast<int>(timeout.count()), nullptr);
  if (code == CURLM_OK) code = curl_multi_perform(multi_, &count);
  if (code != CURLM_OK) return MultiError(code);

  std::vector<Response> responses;
  while (const CURLMsg* done = curl_multi_info_read(multi_, &count)) {
    if (done->msg != CURLMSG_DONE) continue;
    const auto finished = transfers_.extract(done->easy_handle);
    responses.push_back(finished.mapped()->ToResponse(done->data.result));
    curl_multi_remove_handle(multi_, finished.key());
  }
  return responses;
}

}  // namespace webhooks
