#ifndef PGRT_CAPI_TEXT_H_
#define PGRT_CAPI_TEXT_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace pgrt::capi {

// Stores a copy of `text` for the caller to release with `pgrt_string_free`.
absl::Status StoreText(std::string_view text, char** output);

// The static text that `name` has for a constant. A number too large for `Enum` reads as zero.
template <typename Enum>
const char* NameOf(std::string_view (*name)(Enum), int32_t constant) {
  return name(static_cast<Enum>(constant >= 0 && constant <= UINT8_MAX ? constant : 0)).data();
}

// For elements that have `ToJson`.
template <typename T>
std::string JsonArray(const std::vector<T>& elements) {
  std::string json = "[";
  for (const T& element : elements) {
    if (json.size() > 1) json += ',';
    json += element.ToJson();
  }
  return json + ']';
}

}  // namespace pgrt::capi

#endif  // PGRT_CAPI_TEXT_H_
