#include "output.h"

#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <iostream>
#include <system_error>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "signals.h"

namespace pgrt::cli {
namespace {

struct ControlCharacter {
  unsigned code_point = 0;
  // In bytes. Zero if there is none.
  size_t length = 0;
};

ControlCharacter LeadingControl(std::string_view text) {
  const auto byte = [&](size_t index) -> unsigned {
    return index < text.size() ? static_cast<unsigned char>(text[index]) : 0;
  };
  if (byte(0) < 0x20 || byte(0) == 0x7f) return {byte(0), 1};
  if (byte(0) == 0xc2 && byte(1) >= 0x80 && byte(1) <= 0x9f) return {byte(1), 2};
  if (byte(0) == 0xe2) {
    const unsigned code_point = 0x2000 | (byte(1) & 0x3f) << 6 | (byte(2) & 0x3f);
    const bool separates_or_overrides = code_point >= 0x2028 && code_point <= 0x202e;
    const bool isolates = code_point >= 0x2066 && code_point <= 0x2069;
    if (separates_or_overrides || isolates) return {code_point, 3};
  }
  return {};
}

}  // namespace

std::string Printable(std::string_view text) {
  std::string printable;
  printable.reserve(text.size());
  while (!text.empty()) {
    if (const ControlCharacter control = LeadingControl(text); control.length > 0) {
      absl::StrAppendFormat(&printable, "\\u%04x", control.code_point);
      text.remove_prefix(control.length);
    } else {
      printable += text.front();
      text.remove_prefix(1);
    }
  }
  return printable;
}

absl::Status WriteOutput(std::string_view text) {
  while (!text.empty()) {
    if (StopOverdue()) return absl::CancelledError("stopped while standard output was full");
    const ssize_t written = write(STDOUT_FILENO, text.data(), text.size());
    if (written >= 0) {
      text.remove_prefix(written);
    } else if (errno == EAGAIN) {
      // Some parents, such as Node, hand over a non-blocking pipe.
      pollfd output = {.fd = STDOUT_FILENO, .events = POLLOUT, .revents = 0};
      poll(&output, 1, -1);
    } else if (errno == EPIPE) {
      return absl::CancelledError("standard output was closed");
    } else if (errno != EINTR) {
      return absl::UnavailableError("cannot write to standard output: " +
                                    std::generic_category().message(errno));
    }
  }
  return absl::OkStatus();
}

bool OutputClosed() {
  pollfd output = {.fd = STDOUT_FILENO, .events = 0, .revents = 0};
  return poll(&output, 1, 0) > 0 && (output.revents & (POLLERR | POLLHUP)) != 0;
}

void Complain(std::string_view message) {
  const std::string line = absl::StrReplaceAll(std::string(message), {{"\n\t", " "}, {"\n", " "}});
  std::cerr << "pgrt: " + Printable(line) + '\n';
}

}  // namespace pgrt::cli
