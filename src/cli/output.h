#ifndef PGRT_CLI_OUTPUT_H_
#define PGRT_CLI_OUTPUT_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace pgrt::cli {

// Spells as \uXXXX whatever could move a terminal's cursor, command it or reorder its text, and
// as \ufffd each byte that is not UTF-8.
std::string Printable(std::string_view text);

// Call first. A socket or pipe that took the number of a closed standard output would be sent
// batches, which would then be acknowledged.
void ReserveStandardDescriptors();

// Writes all of `text` to standard output, unbuffered. kCancelled means that the reader has gone,
// or that the program was told to stop and the reader did not take the rest in time.
absl::Status WriteOutput(std::string_view text);

// Whether standard output is a pipe that nobody reads any more.
bool OutputClosed();

// Writes one line to standard error.
void Complain(std::string_view message);

}  // namespace pgrt::cli

#endif  // PGRT_CLI_OUTPUT_H_
