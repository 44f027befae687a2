#ifndef PGRT_DEVICE_TRIAL_H_
#define PGRT_DEVICE_TRIAL_H_

#include <deque>
#include <memory>
#include <vector>

#include "device/context.h"
#include "match/question.h"

namespace pgrt::internal {

// A question that failed, with the subscribers behind each party. They are held meanwhile.
struct Case {
  Question question;
  std::vector<std::vector<SubscriberRef>> suspects;
};

// The thread that finds out why a question failed, so that the worker never waits for that. It ends
// the subscribers whose own condition or policy raises or is too slow, and releases the others to
// catch up.
class Trials {
 public:
  explicit Trials(const Context& context) : context_(context), connection_(context.Connect()) {}

  // These are thread-safe.
  void Submit(Case failed);
  void Stop() { inbox_.Close(); }
  // The fingerprints of images that Postgres cannot parse. Each is here before the subscribers that
  // met it are released.
  std::vector<uint64_t> TakeUnreadable() { return unreadable_.Take(); }

  // Returns after `Stop`, having released everybody.
  void Run();

 private:
  // Some of a case's parties.
  struct Hearing {
    std::shared_ptr<Case> of;
    size_t first = 0;
    size_t count = 0;
    bool images_checked = false;
  };

  void Hear(Hearing hearing, bool full_timeout);
  // Whether the question has images that Postgres cannot parse.
  bool FindUnreadable(const Question& question);
  void Convict(const Hearing& hearing, const absl::Status& cause);
  void Release(const Hearing& hearing);

  const Context& context_;
  Connection connection_;
  Inbox<std::shared_ptr<Case>> inbox_;
  Inbox<uint64_t> unreadable_;
  // All get a short timeout first, so the innocent do not wait for the slow ones' full one.
  std::deque<Hearing> quick_;
  std::deque<Hearing> slow_;
};

}  // namespace pgrt::internal

#endif  // PGRT_DEVICE_TRIAL_H_
