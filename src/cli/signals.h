#ifndef PGRT_CLI_SIGNALS_H_
#define PGRT_CLI_SIGNALS_H_

#include "pgrt/event_stream.h"

namespace pgrt::cli {

// While it lives, SIGINT and SIGTERM ask the program to stop and wake the stream's reader.
// Afterwards they are ignored, so that a repeated signal does not cut the closing short.
class StopSignals {
 public:
  explicit StopSignals(EventStream& stream);
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;
  ~StopSignals();
};

bool StopRequested();

// True from two seconds after the request. A blocked system call is interrupted by then.
bool StopOverdue();

}  // namespace pgrt::cli

#endif  // PGRT_CLI_SIGNALS_H_
