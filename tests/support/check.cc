#include "support/check.h"

#include <algorithm>
#include <stdexcept>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace pgrt::test {

void Fail(const std::string& message) { throw std::runtime_error(message); }

void Must(const absl::Status& status, const char* file, int line) {
  if (!status.ok()) Fail(absl::StrCat(file, ":", line, ": ", status.ToString()));
}

void WaitUntil(const std::string& what, const std::function<bool()>& done) {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  for (auto pause = 1ms; !done(); pause = std::min(pause + 1ms, 20ms)) {
    if (std::chrono::steady_clock::now() > deadline) Fail("gave up waiting for " + what);
    std::this_thread::sleep_for(pause);
  }
}

bool Contains(const std::string& text, const std::string& part) {
  return text.find(part) != std::string::npos;
}

bool operator==(const absl::Status& status, const Error& error) {
  const std::string message(status.message());
  return status.code() == error.code &&
         std::all_of(error.words.begin(), error.words.end(),
                     [&](const std::string& word) { return Contains(message, word); });
}

std::ostream& operator<<(std::ostream& out, const Error& error) {
  return out << error.code << " naming [" << absl::StrJoin(error.words, ", ") << "]";
}

}  // namespace pgrt::test
