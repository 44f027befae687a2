#ifndef PGRT_DELIVER_BATCH_QUEUE_H_
#define PGRT_DELIVER_BATCH_QUEUE_H_

#include <algorithm>
#include <cstdint>
#include <deque>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "deliver/payload.h"

namespace pgrt::internal {

// Payloads that wait to be taken, each for some `Recipient`, with an account of their size. It
// refuses nothing: its users stop while it is full. For one thread at a time.
template <typename Recipient>
class BatchQueue {
 public:
  struct Entry {
    Recipient recipient;
    PayloadRef payload;
    // In the recipient's ledger.
    uint64_t number;
  };

  BatchQueue(int64_t max_items, int64_t max_bytes) : max_items_(max_items), max_bytes_(max_bytes) {}

  bool empty() const { return entries_.empty(); }
  size_t size() const { return entries_.size(); }
  const Entry& operator[](size_t place) const { return entries_[place]; }
  int64_t items() const { return items_; }
  int64_t bytes() const { return bytes_; }
  // How many were ever taken.
  uint64_t popped() const { return popped_; }
  // From reaching either limit until both are down to half.
  bool full() const { return full_; }

  void Push(Entry entry) {
    const Page* const page = entry.payload->page.get();
    if (page != nullptr && (entries_.empty() || entries_.back().payload->page.get() != page) &&
        ++runs_of_[page] == 1) {
      bytes_ += static_cast<int64_t>(page->bytes());
    }
    Count(*entry.payload, 1);
    entries_.push_back(std::move(entry));
    if (items_ >= max_items_ || bytes_ >= max_bytes_) full_ = true;
  }

  Entry Pop() {
    Entry entry = std::move(entries_.front());
    entries_.pop_front();
    ++popped_;
    Count(*entry.payload, -1);
    const Page* const page = entry.payload->page.get();
    if (page != nullptr && (entries_.empty() || entries_.front().payload->page.get() != page) &&
        --runs_of_[page] == 0) {
      runs_of_.erase(page);
      bytes_ -= static_cast<int64_t>(page->bytes());
    }
    if (items_ <= max_items_ / 2 && bytes_ <= max_bytes_ / 2) full_ = false;
    return entry;
  }

 private:
  void Count(const Payload& payload, int64_t sign) {
    const int64_t items = std::max<int64_t>(std::ssize(payload.items), 1);
    items_ += sign * items;
    bytes_ += sign * (int64_t{sizeof(Entry)} + items * int64_t{sizeof(Payload::Item)});
  }

  const int64_t max_items_;
  const int64_t max_bytes_;
  std::deque<Entry> entries_;
  // A page counts once, however many payloads hold it. They mostly come in a row, so it is such
  // runs that are counted.
  absl::flat_hash_map<const Page*, size_t> runs_of_;
  int64_t items_ = 0;
  int64_t bytes_ = 0;
  uint64_t popped_ = 0;
  bool full_ = false;
};

}  // namespace pgrt::internal

#endif  // PGRT_DELIVER_BATCH_QUEUE_H_
