#include "harness/copies.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/str_split.h"
#include "harness/failure.h"
#include "harness/meters.h"

namespace bench {
namespace {

// As clients that connect in a rush would, rather than all in one instant.
constexpr int64_t kMostStarting = 5000;

size_t HashText(std::string_view text) { return std::hash<std::string_view>()(text); }

}  // namespace

Copies::Copies(pgrt::Device& device, const Settings& settings, int64_t count, size_t rows,
               std::vector<std::string> columns)
    : device_(device),
      patience_(settings.patience),
      columns_(std::move(columns)),
      stream_(Must(device.OpenStream())),
      copies_(count) {
  for (Copy& copy : copies_) copy.rows.reserve(rows);
}

void Copies::Subscribe(const std::function<pgrt::SubscriptionSpec(int64_t)>& spec_of) {
  subscriptions_.reserve(copies_.size());
  Clock::time_point progress_at = Clock::now();
  while (ready_ < std::ssize(copies_)) {
    const int64_t before = ready_;
    while (std::ssize(subscriptions_) < std::min(std::ssize(copies_), ready_ + kMostStarting)) {
      const int64_t number = std::ssize(subscriptions_);
      const pgrt::SubscriptionSpec spec = spec_of(number);
      copies_[number].ordered = !spec.order_by.empty();
      subscriptions_.push_back(Must(stream_->SubscribeAsync(spec, number)));
    }
    Receive(std::chrono::milliseconds(10));
    if (ready_ > before) progress_at = Clock::now();
    if (Clock::now() > progress_at + patience_) Fail("only ", ready_, " queries became ready");
  }
}

void Copies::Receive(std::chrono::milliseconds timeout) {
  // The library takes an exception from a callback for a rejection.
  std::vector<pgrt::Batch> batches;
  const auto keep = [&](const pgrt::Batch& batch) {
    batches.push_back(batch);
    return absl::OkStatus();
  };
  Must(stream_->Poll(keep, timeout));
  for (const pgrt::Batch& batch : batches) {
    const auto number = static_cast<int64_t>(batch.tag());
    if (batch.kind() == pgrt::BatchKind::kReady) {
      ++ready_;
    } else if (batch.kind() == pgrt::BatchKind::kReset) {
      copies_.at(number).rows.clear();
    } else if (batch.kind() != pgrt::BatchKind::kEvents) {
      Fail("query ", number, " got ", batch.ToJson());
    }
    for (const pgrt::Item item : batch) Apply(number, item);
  }
}

void Copies::Apply(int64_t number, const pgrt::Item& item) {
  ++items_;
  if (observe_) observe_(number, item);
  Copy& copy = copies_.at(number);
  const size_t key = HashText(item.key());
  const bool was_held =
      std::erase_if(copy.rows, [&](const Row& row) { return row.key == key; }) > 0;
  const size_t place = item.index().value_or(copy.rows.size());
  if (was_held != (item.op() == pgrt::Op::kUpdate || item.op() == pgrt::Op::kLeave) ||
      place > copy.rows.size()) {
    Fail("query ", number, " got an item that does not fit its copy: ", item.ToJson());
  }
  if (item.op() == pgrt::Op::kLeave) return;
  std::string values;
  for (const std::string& column : columns_) {
    const std::optional<std::string_view> value = item.value(column);
    if (value) values.append(values.empty() ? "" : ",").append(*value);
  }
  copy.rows.insert(copy.rows.begin() + static_cast<ptrdiff_t>(place), {key, HashText(values)});
}

void Copies::CatchUp() {
  const Clock::time_point began = Clock::now();
  while (true) {
    const Clock::duration waited = Clock::now() - began;
    const pgrt::Statistics statistics = device_.statistics();
    if (std::chrono::milliseconds(statistics.lag_ms + 1) < waited &&
        statistics.subscriptions_behind == 0) {
      return Receive({});
    }
    if (waited > patience_) Fail("the device did not catch up: ", statistics.ToJson());
    Receive(std::chrono::milliseconds(2));
  }
}

void Copies::Verify(int64_t number, std::string_view truth) const {
  const Copy& copy = copies_.at(number);
  std::vector<size_t> held;
  held.reserve(copy.rows.size());
  for (const Row& row : copy.rows) held.push_back(row.values);
  const std::string lines(truth);
  std::vector<size_t> selected;
  for (const absl::string_view line : absl::StrSplit(lines, '\n', absl::SkipEmpty())) {
    selected.push_back(HashText({line.data(), line.size()}));
  }
  if (copy.ordered
          ? held != selected
          : !std::is_permutation(held.begin(), held.end(), selected.begin(), selected.end())) {
    Fail("the copy of query ", number, ", which has ", held.size(),
         " rows, differs from its SELECT:\n", lines);
  }
}

}  // namespace bench
