#ifndef PGRT_REMOTE_VERDICT_MEMORY_H_
#define PGRT_REMOTE_VERDICT_MEMORY_H_

#include <cstdint>
#include <optional>

#include "log/page.h"

namespace pgrt::internal {

// Keeps a policy's verdicts for one identity, for as long as they are sure to hold.
class VerdictMemory {
 public:
  virtual ~VerdictMemory() = default;

  // Whether the row is visible, if that is known.
  virtual std::optional<bool> Recall(const Image& image) = 0;
  // See `Question::plan_lasts`.
  virtual bool plan_lasts() const = 0;
  // Call before Postgres is asked, and pass the result on with its answer. That is dropped if
  // something may have changed in between.
  virtual uint64_t NoteQuestion() = 0;
  virtual void Remember(uint64_t question, const Image& image, bool visible) = 0;
};

}  // namespace pgrt::internal

#endif  // PGRT_REMOTE_VERDICT_MEMORY_H_
