#include "text.h"

#include "absl/strings/str_format.h"
#include "pgrt/pgrt.h"

namespace pgrt::capi {

absl::Status StoreText(std::string_view text, char** output) {
  *output = new char[text.size() + 1];
  (*output)[text.copy(*output, text.size())] = '\0';
  return absl::OkStatus();
}

std::string JsonArray(const std::vector<std::string>& texts) {
  std::string json = "[";
  for (const std::string& text : texts) {
    json += json.size() > 1 ? ",\"" : "\"";
    for (const unsigned char byte : text) {
      if (byte < ' ' || byte == '"' || byte == '\\') {
        absl::StrAppendFormat(&json, "\\u%04x", byte);
      } else {
        json += static_cast<char>(byte);
      }
    }
    json += '"';
  }
  return json + ']';
}

}  // namespace pgrt::capi

void pgrt_string_free(char* text) { delete[] text; }
