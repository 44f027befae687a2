#include "output.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <iostream>
#include <system_error>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "signals.h"

namespace pgrt::cli {
namespace {

struct Character {
  char32_t code_point = 0;
  // In bytes. Zero if the text does not start with UTF-8.
  size_t length = 0;
};

Character LeadingCharacter(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) return {lead, 1};
  const auto length = static_cast<size_t>(std::countl_one(lead));
  if (length < 2 || length > 4 || length > text.size()) return {};
  char32_t code_point = lead & (0x7fU >> length);
  for (const unsigned char byte : text.substr(1, length - 1)) {
    if ((byte & 0xc0) != 0x80) return {};
    code_point = code_point << 6 | (byte & 0x3fU);
  }
  constexpr std::array<char32_t, 3> kLeast = {0x80, 0x800, 0x10000};
  const bool surrogate = code_point >= 0xd800 && code_point <= 0xdfff;
  if (code_point < kLeast[length - 2] || code_point > 0x10ffff || surrogate) return {};
  return {code_point, length};
}

bool IsControl(char32_t code_point) {
  const auto within = [&](char32_t first, char32_t last) {
    return code_point >= first && code_point <= last;
  };
  const bool marks_direction = code_point == 0x61c || within(0x200e, 0x200f);
  const bool separates_or_overrides = within(0x2028, 0x202e);
  const bool isolates = within(0x2066, 0x2069);
  return code_point < 0x20 || within(0x7f, 0x9f) || marks_direction || separates_or_overrides ||
         isolates;
}

}  // namespace

std::string Printable(std::string_view text) {
  std::string printable;
  printable.reserve(text.size());
  while (!text.empty()) {
    const Character character = LeadingCharacter(text);
    if (character.length == 0) {
      printable += "\\ufffd";
    } else if (IsControl(character.code_point)) {
      absl::StrAppendFormat(&printable, "\\u%04x", static_cast<unsigned>(character.code_point));
    } else {
      printable += text.substr(0, character.length);
    }
    text.remove_prefix(std::max<size_t>(character.length, 1));
  }
  return printable;
}

void ReserveStandardDescriptors() {
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    // `open` takes the lowest free number. The wrong direction keeps each use an error.
    if (fcntl(descriptor, F_GETFD) < 0) {
      static_cast<void>(open("/dev/null", descriptor == STDIN_FILENO ? O_WRONLY : O_RDONLY));
    }
  }
}

absl::Status WriteOutput(std::string_view text) {
  while (!text.empty()) {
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
    if (!text.empty() && StopOverdue()) {
      return absl::CancelledError("stopped while standard output was full");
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
