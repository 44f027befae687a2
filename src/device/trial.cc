#include "device/trial.h"

#include "base/status.h"
#include "deliver/stream.h"

namespace pgrt::internal {

void Trials::Submit(Case failed) {
  auto shared = std::make_shared<Case>(std::move(failed));
  if (!inbox_.Post(std::shared_ptr(shared))) Release({shared, 0, shared->suspects.size()});
}

void Trials::Run() {
  for (bool stopping = false; !stopping;) {
    stopping = inbox_.closed();
    const bool idle = quick_.empty() && slow_.empty();
    if (idle) connection_.Close();
    for (auto& failed : inbox_.Take(idle ? kNever : Clock::time_point())) {
      // Ahead of older cases' halves, so that one large case does not hold up the next.
      quick_.push_front({failed, 0, failed->suspects.size()});
    }
    std::deque<Hearing>& queue = quick_.empty() ? slow_ : quick_;
    if (queue.empty() || stopping) continue;
    Hearing hearing = std::move(queue.front());
    queue.pop_front();
    Hear(std::move(hearing), &queue == &slow_);
  }
  for (const auto* queue : {&quick_, &slow_}) {
    for (const Hearing& hearing : *queue) Release(hearing);
  }
  quick_.clear();
  slow_.clear();
}

void Trials::Hear(Hearing hearing, bool full_timeout) {
  const Question& question = hearing.of->question;
  const Millis timeout = context_.condition_timeout() / (full_timeout ? 1 : 10) + Millis(1);
  Transaction ask = question.Ask(hearing.first, hearing.count, timeout, 0);
  // Only whether it fails matters, however many pairs match.
  ask.statements.back().sql = Cat("SELECT count(*) FROM (", question.query->sql, ") matched");
  const absl::Status answer = connection_.Run(ask).status();
  const bool timed_out = absl::IsDeadlineExceeded(answer);
  // Without a connection nobody is to blame, and the worker will ask again.
  if (answer.ok() || !connection_.connected()) return Release(hearing);
  if (!timed_out && !hearing.images_checked) {
    if (FindUnreadable(question) || !connection_.connected()) return Release(hearing);
    hearing.images_checked = true;
  }

  if (hearing.count > 1) {
    const size_t half = hearing.count / 2;
    quick_.push_back({hearing.of, hearing.first, half, hearing.images_checked});
    quick_.push_back(
        {hearing.of, hearing.first + half, hearing.count - half, hearing.images_checked});
  } else if (timed_out && !full_timeout) {
    slow_.push_back(std::move(hearing));
  } else {
    Convict(hearing, answer);
  }
}

bool Trials::FindUnreadable(const Question& question) {
  const Millis timeout = context_.condition_timeout();
  // If it fails with no image at all, the fault is not an image's.
  if (!connection_.Run(question.Parse(0, 0, timeout)).ok()) return false;
  bool found = false;
  const auto make = [&](size_t first, size_t count) {
    return question.Parse(first, count, timeout);
  };
  const auto done = [&](size_t first, size_t, const absl::StatusOr<Result>& result) {
    if (result.ok() || IsTransient(result.status())) return;
    unreadable_.Post(question.Fingerprint(question.images[first]));
    found = true;
  };
  RunBisecting(connection_, {{question.images.size(), make, done}});
  return found;
}

void Trials::Convict(const Hearing& hearing, const absl::Status& cause) {
  const Question& question = hearing.of->question;
  const Table& table = *question.shape->table;
  const std::string culprit =
      question.is_policy() ? Cat("a policy of ", table.name) : "the condition";
  const std::string full = Cat(culprit, " raised: ", Message(cause));
  absl::Status verdict;
  if (absl::IsDeadlineExceeded(cause)) {
    verdict = Restate(cause, cause.code(),
                      Cat(culprit, " timed out: it took longer than condition_timeout_ms (",
                          context_.options.condition_timeout_ms, " ms)"));
  } else {
    // Postgres's own message could quote a row or a column that the role may not see.
    const bool discreet = table.policy || !table.reads_all;
    verdict =
        Restate(cause,
                question.is_policy() ? absl::StatusCode::kPermissionDenied
                                     : absl::StatusCode::kInvalidArgument,
                discreet ? Cat(culprit, " raised SQLSTATE ", SqlState(cause),
                               "; check the subscription's settings, and see the server's log")
                         : full);
  }
  context_.monitor().Log(LogLevel::kWarning, Cat("a subscription of role ", table.role, " on ",
                                                 table.name, " ended: ", Message(verdict)));
  for (const SubscriberRef& subscriber : hearing.of->suspects[hearing.first]) {
    subscriber->stream->End(*subscriber, verdict);
  }
  Release(hearing);
}

void Trials::Release(const Hearing& hearing) {
  for (size_t party = hearing.first; party < hearing.first + hearing.count; ++party) {
    for (const SubscriberRef& subscriber : hearing.of->suspects[party]) {
      context_.hub->worker.Post({subscriber, kHeldOnTrial});
    }
  }
}

}  // namespace pgrt::internal
