#include "access/review.h"

#include "filter/draft.h"

namespace pgrt::internal {

Review ReviewShape(const Shape& shape, const Access& then, const absl::StatusOr<AccessRef>& now) {
  using Outcome = Review::Outcome;
  const absl::StatusOr<bool> fits = now.ok() ? StillFits(shape, *(*now)->table) : now.status();
  const bool access_changed = now.ok() ? !then.SameAs(**now) : then.restricted();
  if (fits.ok()) {
    return {*fits && !access_changed ? Outcome::kCarryOn : Outcome::kRecompile, access_changed};
  }
  const bool may_catch_up = !access_changed && !absl::IsPermissionDenied(fits.status());
  return {may_catch_up ? Outcome::kEndAfterCatchingUp : Outcome::kEndNow, access_changed,
          fits.status()};
}

}  // namespace pgrt::internal
