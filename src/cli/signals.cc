#include "signals.h"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>

namespace pgrt::cli {
namespace {

constexpr unsigned kStopGraceSeconds = 2;

std::atomic<EventStream*> stream_to_wake = nullptr;
std::atomic<bool> stop_requested = false;
std::atomic<bool> stop_overdue = false;

void OnStopSignal(int /*signal*/) {
  const int saved_errno = errno;
  if (!stop_requested.exchange(true)) alarm(kStopGraceSeconds);
  if (EventStream* stream = stream_to_wake) stream->Interrupt();
  errno = saved_errno;
}

void OnAlarm(int /*signal*/) {
  stop_overdue = true;
  // The first alarm may have come just before the call that blocks.
  alarm(1);
}

// Without SA_RESTART, so that a write to a full pipe returns.
void HandleSignal(int signal, void (*handler)(int)) {
  struct sigaction action = {};
  action.sa_handler = handler;
  sigaction(signal, &action, nullptr);
}

}  // namespace

StopSignals::StopSignals(EventStream& stream) {
  stream_to_wake = &stream;
  HandleSignal(SIGALRM, OnAlarm);
  HandleSignal(SIGINT, OnStopSignal);
  HandleSignal(SIGTERM, OnStopSignal);
}

StopSignals::~StopSignals() {
  for (const int signal : {SIGINT, SIGTERM, SIGALRM}) HandleSignal(signal, SIG_IGN);
  stream_to_wake = nullptr;
}

bool StopRequested() { return stop_requested; }

bool StopOverdue() { return stop_overdue; }

}  // namespace pgrt::cli
