#ifndef PGRT_DEVICE_THREAD_H_
#define PGRT_DEVICE_THREAD_H_

#include <pthread.h>

#include <csignal>
#include <exception>
#include <thread>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "device/context.h"

namespace pgrt::internal {

// Starts a thread that takes none of the application's signals. If `body` throws, the device halts.
template <typename Body>
std::thread StartThread(const Context& context, const char* name, Body body) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const absl::Cleanup restore = [&] { pthread_sigmask(SIG_SETMASK, &before, nullptr); };
  return std::thread([&context, name, body = std::move(body)] {
    pthread_setname_np(pthread_self(), name);
    try {
      body();
    } catch (const std::exception& exception) {
      context.halt(absl::InternalError(Cat(name, " failed: ", exception.what())));
    }
  });
}

}  // namespace pgrt::internal

#endif  // PGRT_DEVICE_THREAD_H_
