#ifndef PGRT_BASE_MUTEX_H_
#define PGRT_BASE_MUTEX_H_

#include <condition_variable>
#include <mutex>

#include "absl/base/thread_annotations.h"
#include "base/clock.h"

// The standard library's locks, with the annotations by which Clang checks who holds them.

namespace pgrt::internal {

class ABSL_LOCKABLE Mutex {
 public:
  void Acquire() ABSL_EXCLUSIVE_LOCK_FUNCTION() { mutex_.lock(); }
  void Release() ABSL_UNLOCK_FUNCTION() { mutex_.unlock(); }

 private:
  friend class CondVar;
  std::mutex mutex_;
};

// Holds a mutex until the end of its scope.
class ABSL_SCOPED_LOCKABLE Lock {
 public:
  explicit Lock(Mutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex) : mutex_(mutex) {
    mutex_.Acquire();
  }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock() ABSL_UNLOCK_FUNCTION() { mutex_.Release(); }

 private:
  Mutex& mutex_;
};

// Clang knows that a scope takes a mutex back only by this attribute, which Abseil has no name for.
#ifdef __clang__
#define PGRT_RELEASES(mutex) __attribute__((release_capability(mutex)))
#else
#define PGRT_RELEASES(mutex)
#endif

// Lets go of a mutex until the end of its scope.
class ABSL_SCOPED_LOCKABLE Unlock {
 public:
  explicit Unlock(Mutex& mutex) PGRT_RELEASES(mutex) : mutex_(mutex) { mutex_.Release(); }
  Unlock(const Unlock&) = delete;
  Unlock& operator=(const Unlock&) = delete;
  ~Unlock() ABSL_UNLOCK_FUNCTION() { mutex_.Acquire(); }

 private:
  Mutex& mutex_;
};

class CondVar {
 public:
  // May return early for no reason. False once the deadline has passed.
  bool WaitUntil(Mutex& mutex, Clock::time_point deadline) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    if (deadline <= Clock::now()) return false;
    std::unique_lock lock(mutex.mutex_, std::adopt_lock);
    changed_.wait_until(lock, deadline);
    lock.release();
    return true;
  }
  void NotifyOne() { changed_.notify_one(); }
  void NotifyAll() { changed_.notify_all(); }

 private:
  std::condition_variable changed_;
};

}  // namespace pgrt::internal

#endif  // PGRT_BASE_MUTEX_H_
