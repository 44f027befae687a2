#ifndef PGRT_CLI_OUTPUT_H_
#define PGRT_CLI_OUTPUT_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace pgrt::cli {

// Spells as \uXXXX whatever could move a terminal's cursor, command it or reorder its text.
std::string Printable(std::string_view text);

// Writes all of `text` to standard output, unbuffered. kCancelled means that the reader has gone,
// or that the program was told to stop while the reader took nothing.
absl::Status WriteOutput(std::string_view text);

// Whether standard output is a pipe that nobody reads any more.
bool OutputClosed();

// Writes one line to standard error.
void Complain(std::string_view message);

}  // namespace pgrt::cli

#endif  // PGRT_CLI_OUTPUT_H_
