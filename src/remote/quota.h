#ifndef PGRT_REMOTE_QUOTA_H_
#define PGRT_REMOTE_QUOTA_H_

#include <algorithm>
#include <cstddef>

#include "base/clock.h"

namespace pgrt::internal {

// How much to put in the next question of some kind, so that it keeps a connection only briefly. A
// plain value type.
class Quota {
 public:
  static constexpr size_t kFirst = 512;
  static constexpr size_t kLargest = 20'000;
  static constexpr Micros kAim{20'000};

  size_t size() const { return size_; }
  Micros last_took() const { return last_took_; }

  // `asked` is how much the question held. It may be known to cost `overhead` however little that
  // is.
  void NoteAnswer(size_t asked, Micros took, Micros longest_aim, Micros overhead = {}) {
    last_took_ = took;
    overhead_ = asked == 1 ? took : std::min(overhead_, took);
    // Where even the smallest question is slow, many small ones would mostly pay that cost again.
    const Micros aim = std::min(std::max({kAim, 4 * overhead_, 4 * overhead}), longest_aim);
    if (took > aim) {
      size_ = std::max<size_t>(asked * aim.count() / took.count(), 1);
    } else if (asked >= size_ && 2 * took <= aim) {
      size_ = std::min(size_ * (4 * took <= aim ? 4 : 2), kLargest);
    }
  }

  // After a question that held `asked` failed.
  void Divide(size_t asked, size_t divisor) { size_ = std::max<size_t>(asked / divisor, 1); }

 private:
  size_t size_ = kFirst;
  Micros last_took_{0};
  // What a question costs however little it holds, as far as is known.
  Micros overhead_{0};
};

}  // namespace pgrt::internal

#endif  // PGRT_REMOTE_QUOTA_H_
