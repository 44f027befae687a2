#include "text.h"

#include "pgrt/pgrt.h"

namespace pgrt::capi {

absl::Status StoreText(std::string_view text, char** output) {
  *output = new char[text.size() + 1];
  (*output)[text.copy(*output, text.size())] = '\0';
  return absl::OkStatus();
}

}  // namespace pgrt::capi

void pgrt_string_free(char* text) { delete[] text; }
