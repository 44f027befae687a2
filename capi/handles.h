#ifndef PGRT_CAPI_HANDLES_H_
#define PGRT_CAPI_HANDLES_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <variant>

#include "absl/container/node_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "guard.h"
#include "pgrt/device.h"
#include "pgrt/pgrt.h"

// What the C header's opaque types hold. pgrt.h says how threads may use each.

struct pgrt_options {
  // In the order of the PGRT_OPTIONS_ constants.
  std::variant<pgrt::DeviceOptions, pgrt::StreamOptions, pgrt::CaptureOptions> value;
};

struct pgrt_device {
  std::unique_ptr<pgrt::Device> device;
};

struct pgrt_stream {
  // A running poll shares this, so that its callback may free the handle.
  struct Shared {
    std::unique_ptr<pgrt::EventStream> stream;
    std::atomic<bool> freed = false;
  };

  pgrt::EventStream& get() const { return *shared->stream; }

  std::shared_ptr<Shared> shared = std::make_shared<Shared>();
};

struct pgrt_subscription {
  pgrt::Subscription subscription;
  // Made on request, as a process may hold a million handles.
  mutable std::once_flag id_made;
  mutable std::string id;
};

// Allocates nothing until an accessor has to lend text.
struct pgrt_batch {
  enum class Part : uint8_t {
    kSubscription,
    kPosition,
    kWarning,
    kJson,
    kItemId,
    kItemTable,
    kItemKey,
    kItemRow,
    kItemOld,
    kItemPatch,
    kItemContext,
    kItemJson,
    kItemValue,
  };
  // The part, its item and, for a column's value, where the batch keeps that value.
  using TextKey = std::tuple<Part, size_t, const void*>;

  void Own(pgrt::Batch source) { batch = &owned.emplace(std::move(source)); }

  // Points to `owned`, or to the batch that a poll lends to its callback.
  const pgrt::Batch* batch = nullptr;
  std::optional<pgrt::Batch> owned = {};

  // Guards what follows. Entries never move or change once they are made.
  mutable std::mutex mutex = {};
  mutable absl::node_hash_map<TextKey, std::string> texts = {};
  mutable std::unique_ptr<pgrt_error> error = {};
};

namespace pgrt::capi {

absl::Status WrongOptionsError(const pgrt_options& given, const pgrt_options& wanted);

// The `T` that `options` holds, or the defaults if it is null.
template <typename T>
absl::StatusOr<T> OptionsAs(const pgrt_options* options) {
  if (options == nullptr) return T{};
  if (const T* value = std::get_if<T>(&options->value)) return *value;
  return WrongOptionsError(*options, {T{}});
}

}  // namespace pgrt::capi

#endif  // PGRT_CAPI_HANDLES_H_
