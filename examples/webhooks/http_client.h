#ifndef PGRT_EXAMPLES_WEBHOOKS_HTTP_CLIENT_H_
#define PGRT_EXAMPLES_WEBHOOKS_HTTP_CLIENT_H_

#include <curl/curl.h>

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace webhooks {

struct HttpOptions {
  std::chrono::milliseconds timeout{15000};
  // Whoever stores a URL could otherwise reach services inside the sender's network.
  bool allow_private_addresses = false;
};

struct Response {
  bool ok() const { return status >= 200 && status < 300; }

  uint64_t tag = 0;
  // Zero if there was no whole response.
  int status = 0;
  std::chrono::seconds retry_after{0};
  // What happened, without the URL.
  std::string summary = {};
};

// Runs any number of POSTs at once, and reuses connections. For one thread.
class HttpClient {
 public:
  explicit HttpClient(HttpOptions options);
  HttpClient(const HttpClient&) = delete;
  HttpClient& operator=(const HttpClient&) = delete;
  ~HttpClient();

  // Starts a request. `tag` comes back in its response.
  absl::Status Post(uint64_t tag, const std::string& url, const std::vector<std::string>& headers,
                    std::string body);

  // Waits until a request makes progress, `fd` is readable or `timeout` passes, and returns the
  // requests that have finished.
  absl::StatusOr<std::vector<Response>> Wait(int fd, std::chrono::milliseconds timeout);

 private:
  struct Transfer;

  HttpOptions options_;
  CURLM* multi_;
  std::map<CURL*, std::unique_ptr<Transfer>> transfers_;
};

}  // namespace webhooks

#endif  // PGRT_EXAMPLES_WEBHOOKS_HTTP_CLIENT_H_
