#include <functional>
#include <optional>
#include <string_view>

#include "guard.h"
#include "handles.h"
#include "text.h"

namespace capi = pgrt::capi;

static_assert(static_cast<int>(pgrt::BatchKind::kReady) == PGRT_BATCH_READY);
static_assert(static_cast<int>(pgrt::BatchKind::kEvents) == PGRT_BATCH_EVENTS);
static_assert(static_cast<int>(pgrt::BatchKind::kGap) == PGRT_BATCH_GAP);
static_assert(static_cast<int>(pgrt::BatchKind::kClosed) == PGRT_BATCH_CLOSED);
static_assert(static_cast<int>(pgrt::BatchKind::kError) == PGRT_BATCH_ERROR);
static_assert(static_cast<int>(pgrt::BatchKind::kReset) == PGRT_BATCH_RESET);
static_assert(static_cast<int>(pgrt::BatchKind::kMark) == PGRT_BATCH_MARK);
static_assert(static_cast<int>(pgrt::GapReason::kExpired) == PGRT_GAP_EXPIRED);
static_assert(static_cast<int>(pgrt::GapReason::kRewound) == PGRT_GAP_REWOUND);
static_assert(static_cast<int>(pgrt::GapReason::kSchema) == PGRT_GAP_SCHEMA);
static_assert(static_cast<int>(pgrt::GapReason::kUnreadable) == PGRT_GAP_UNREADABLE);
static_assert(static_cast<int>(pgrt::Op::kInsert) == PGRT_OP_INSERT);
static_assert(static_cast<int>(pgrt::Op::kUpdate) == PGRT_OP_UPDATE);
static_assert(static_cast<int>(pgrt::Op::kDelete) == PGRT_OP_DELETE);
static_assert(static_cast<int>(pgrt::Op::kTruncate) == PGRT_OP_TRUNCATE);
static_assert(static_cast<int>(pgrt::Op::kInitial) == PGRT_OP_INITIAL);
static_assert(static_cast<int>(pgrt::Op::kEnter) == PGRT_OP_ENTER);
static_assert(static_cast<int>(pgrt::Op::kLeave) == PGRT_OP_LEAVE);

namespace {

using BatchPart = pgrt_batch::Part;

// The handle's copy of a text, which `make` supplies the first time.
template <typename Make>
const std::string& CachedText(const pgrt_batch& handle, const pgrt_batch::TextKey& key, Make make) {
  const std::lock_guard lock(handle.mutex);
  if (const auto found = handle.texts.find(key); found != handle.texts.end()) return found->second;
  return handle.texts.try_emplace(key, make()).first->second;
}

const char* NullIfEmpty(const std::string& text) { return text.empty() ? nullptr : text.c_str(); }

const char* LendBatchPart(const pgrt_batch* handle, BatchPart part,
                          std::string (pgrt::Batch::*getter)() const) {
  return capi::Access(handle, [&] {
    return NullIfEmpty(
        CachedText(*handle, {part, 0, nullptr}, [&] { return (handle->batch->*getter)(); }));
  });
}

// What `read` makes of the item, or else null or zero if there is no such item.
template <typename Read>
auto AccessItem(const pgrt_batch* handle, size_t index, Read read) {
  return capi::Access(index < pgrt_batch_size(handle) ? handle : nullptr,
                      [&] { return std::invoke(read, (*handle->batch)[index]); });
}

template <typename Getter>
const char* LendItemPart(const pgrt_batch* handle, size_t index, BatchPart part, Getter getter) {
  return AccessItem(handle, index, [&](const pgrt::Item& item) {
    return NullIfEmpty(
        CachedText(*handle, {part, index, nullptr}, [&] { return (item.*getter)(); }));
  });
}

// The batch's own text of a value is a slice of its row, so C needs a terminated copy.
const char* LendItemValue(const pgrt_batch* handle, size_t index, const char* column,
                          decltype(&pgrt::Item::value) getter) {
  if (column == nullptr) return nullptr;
  return AccessItem(handle, index, [&](const pgrt::Item& item) -> const char* {
    const std::optional<std::string_view> value = (item.*getter)(column);
    if (!value.has_value()) return nullptr;
    const std::string_view text = *value;
    return CachedText(*handle, {BatchPart::kItemValue, index, text.data()}, [&] { return text; })
        .c_str();
  });
}

}  // namespace

const char* pgrt_batch_kind_name(int32_t kind) { return capi::NameOf(pgrt::BatchKindName, kind); }

const char* pgrt_gap_reason_name(int32_t reason) {
  return capi::NameOf(pgrt::GapReasonName, reason);
}

const char* pgrt_op_name(int32_t op) { return capi::NameOf(pgrt::OpName, op); }

int32_t pgrt_position_includes(const char* position, uint64_t txid, int32_t* includes,
                               pgrt_error** error) {
  capi::ClearOutput(includes);
  return capi::Guard(error, {{"position", position}, {"includes", includes}}, [&] {
    const auto answer = pgrt::PositionIncludes(position, txid);
    *includes = answer.value_or(false) ? 1 : 0;
    return answer.status();
  });
}

int32_t pgrt_batch_kind(const pgrt_batch* batch) {
  return capi::Access(batch, [&] { return static_cast<int32_t>(batch->batch->kind()); });
}

uint64_t pgrt_batch_tag(const pgrt_batch* batch) {
  return capi::Access(batch, [&] { return batch->batch->tag(); });
}

const char* pgrt_batch_subscription(const pgrt_batch* batch) {
  return LendBatchPart(batch, BatchPart::kSubscription, &pgrt::Batch::subscription);
}

const char* pgrt_batch_position(const pgrt_batch* batch) {
  return LendBatchPart(batch, BatchPart::kPosition, &pgrt::Batch::position);
}

int32_t pgrt_batch_gap_reason(const pgrt_batch* batch) {
  return capi::Access(batch, [&] { return static_cast<int32_t>(batch->batch->reason()); });
}

const char* pgrt_batch_warning(const pgrt_batch* batch) {
  return capi::Access(batch, [&] {
    return NullIfEmpty(CachedText(*batch, {BatchPart::kWarning, 0, nullptr},
                                  [&] { return batch->batch->warning(); }));
  });
}

uint64_t pgrt_batch_request(const pgrt_batch* batch) {
  return capi::Access(batch, [&] { return batch->batch->request(); });
}

const pgrt_error* pgrt_batch_error(const pgrt_batch* batch) {
  if (pgrt_batch_kind(batch) != PGRT_BATCH_ERROR) return nullptr;
  return capi::Access(batch, [&] {
    const std::lock_guard lock(batch->mutex);
    if (batch->error == nullptr) {
      batch->error = std::make_unique<pgrt_error>(capi::DescribeError(batch->batch->error()));
    }
    return batch->error.get();
  });
}

const char* pgrt_batch_json(const pgrt_batch* batch, size_t* size) {
  capi::ClearOutput(size);
  return capi::Access(batch, [&] {
    const std::string& json =
        CachedText(*batch, {BatchPart::kJson, 0, nullptr}, [&] { return batch->batch->ToJson(); });
    if (size != nullptr) *size = json.size();
    return json.c_str();
  });
}

size_t pgrt_batch_size(const pgrt_batch* batch) {
  return capi::Access(batch, [&] { return batch->batch->size(); });
}

int32_t pgrt_item_op(const pgrt_batch* batch, size_t index) {
  return static_cast<int32_t>(AccessItem(batch, index, &pgrt::Item::op));
}

int64_t pgrt_item_index(const pgrt_batch* batch, size_t index) {
  const std::optional<size_t> place = AccessItem(batch, index, &pgrt::Item::index);
  return place ? static_cast<int64_t>(*place) : -1;
}

uint64_t pgrt_item_txid(const pgrt_batch* batch, size_t index) {
  return AccessItem(batch, index, &pgrt::Item::txid);
}

int64_t pgrt_item_time_micros(const pgrt_batch* batch, size_t index) {
  return AccessItem(batch, index, &pgrt::Item::time_micros);
}

const char* pgrt_item_id(const pgrt_batch* batch, size_t index) {
  return LendItemPart(batch, index, BatchPart::kItemId, &pgrt::Item::id);
}

const char* pgrt_item_table(const pgrt_batch* batch, size_t index) {
  return LendItemPart(batch, index, BatchPart::kItemTable, &pgrt::Item::table);
}

const char* pgrt_item_key(const pgrt_batch* batch, size_t index) {
  return LendItemPart(batch, index, BatchPart::kItemKey, &pgrt::Item::key);
}

const char* pgrt_item_row(const pgrt_batch* batch, size_t index) {
  return LendItemPart(batch, index, BatchPart::kItemRow, &pgrt::Item::row);
}

const char* pgrt_item_old(const pgrt_batch* batch, size_t index) {
  return LendItemPart(batch, index, BatchPart::kItemOld, &pgrt::Item::old);
}

const char* pgrt_item_patch(const pgrt_batch* batch, size_t index) {
  return LendItemPart(batch, index, BatchPart::kItemPatch, &pgrt::Item::patch);
}

const char* pgrt_item_json(const pgrt_batch* batch, size_t index) {
  return LendItemPart(batch, index, BatchPart::kItemJson, &pgrt::Item::ToJson);
}

const char* pgrt_item_context(const pgrt_batch* batch, size_t index) {
  return LendItemPart(batch, index, BatchPart::kItemContext, &pgrt::Item::context);
}

const char* pgrt_item_value(const pgrt_batch* batch, size_t index, const char* column) {
  return LendItemValue(batch, index, column, &pgrt::Item::value);
}

const char* pgrt_item_old_value(const pgrt_batch* batch, size_t index, const char* column) {
  return LendItemValue(batch, index, column, &pgrt::Item::old_value);
}

int32_t pgrt_batch_copy(const pgrt_batch* batch, pgrt_batch** copy, pgrt_error** error) {
  capi::ClearOutput(copy);
  return capi::Guard(error, {{"batch", batch}, {"copy", copy}}, [&] {
    *copy = new pgrt_batch;
    (*copy)->Own(*batch->batch);
    return absl::OkStatus();
  });
}

void pgrt_batch_free(pgrt_batch* batch) {
  // One that a poll lends lives on the stack.
  if (batch != nullptr && batch->owned.has_value()) delete batch;
}
