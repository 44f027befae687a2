#include "webhooks/target.h"

#include <curl/curl.h>
#include <simdjson.h>

#include <memory>
#include <string_view>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"

namespace webhooks {
namespace {

// The shortest key that Standard Webhooks allows.
constexpr size_t kMinKeyBytes = 24;

bool IsHttpUrl(const std::string& text) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> url(curl_url(), curl_url_cleanup);
  return (absl::StartsWithIgnoreCase(text, "https://") ||
          absl::StartsWithIgnoreCase(text, "http://")) &&
         text.find('\0') == std::string::npos &&
         curl_url_set(url.get(), CURLUPART_URL, text.c_str(), 0) == CURLUE_OK;
}

bool AddKey(simdjson::dom::element secret, std::vector<std::string>& keys) {
  std::string_view text;
  if (secret.get(text) != simdjson::SUCCESS) return false;
  absl::string_view encoded(text.data(), text.size());
  std::string& key = keys.emplace_back();
  return absl::ConsumePrefix(&encoded, "whsec_") && absl::Base64Unescape(encoded, &key) &&
         key.size() >= kMinKeyBytes;
}

bool AddKeys(simdjson::dom::element secrets, std::vector<std::string>& keys) {
  simdjson::dom::array list;
  if (secrets.get(list) != simdjson::SUCCESS) return AddKey(secrets, keys);
  for (const simdjson::dom::element secret : list) {
    if (!AddKey(secret, keys)) return false;
  }
  return !keys.empty();
}

}  // namespace

absl::StatusOr<Target> Target::FromJson(const std::string& additional_data) {
  simdjson::dom::parser parser;
  simdjson::dom::object data;
  if (parser.parse(additional_data).get(data) != simdjson::SUCCESS) {
    return absl::InvalidArgumentError("additional_data must be an object with a url and a secret");
  }
  Target target;
  std::string_view url;
  if (data["url"].get(url) == simdjson::SUCCESS) target.url = url;
  if (!IsHttpUrl(target.url)) {
    return absl::InvalidArgumentError("additional_data.url must be an http or https URL");
  }
  simdjson::dom::element secrets;
  if (data["secret"].get(secrets) != simdjson::SUCCESS || !AddKeys(secrets, target.signing_keys)) {
    return absl::InvalidArgumentError(
        "additional_data.secret must be whsec_ and the base64 of at least 24 random bytes, or an "
        "array of such secrets");
  }
  return target;
}

}  // namespace webhooks
