#ifndef PGRT_SPEC_OPTIONS_H_
#define PGRT_SPEC_OPTIONS_H_

#include "absl/status/status.h"
#include "pgrt/options.h"

namespace pgrt::internal {

// Applies the checks of `Set` to members that were assigned directly.
absl::Status ValidateOptions(const DeviceOptions& options);
absl::Status ValidateOptions(const StreamOptions& options);
absl::Status ValidateOptions(const CaptureOptions& options);

}  // namespace pgrt::internal

#endif  // PGRT_SPEC_OPTIONS_H_
