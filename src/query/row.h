#ifndef PGRT_QUERY_ROW_H_
#define PGRT_QUERY_ROW_H_

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "base/prefetch.h"
#include "log/page.h"
#include "query/plan.h"

namespace pgrt::internal {

// A row's equality key for each term of an order, or nothing for NULL.
using OrderValues = std::vector<std::optional<std::string>>;

// One row of a live query's result. A plain value type.
struct Row {
  bool operator==(const Row&) const = default;

  // JSON objects: the row as it is delivered, and its key.
  std::string text;
  std::string key;
  // Empty unless this process can compare them.
  OrderValues order = {};
  // Hashes of its links, sorted. See `LinkOf`.
  std::vector<uint64_t> links = {};
  // Of an aggregate that is decided in process: its count and, for each sum, the count of values
  // and their sum. Empty if one is too large.
  std::vector<int64_t> tallies = {};
};

// These take a row that Postgres selected for the plan, or a change's image of the root's table,
// and give nothing if it lacks a column.
std::optional<Row> MakeRow(const Plan& plan, const Image& image);
std::optional<std::string> KeyOf(const Columns& key, const Image& image);
std::optional<OrderValues> OrderValuesOf(const Plan& plan, const Image& image);

uint64_t HashLink(std::string_view link);

// Negative, zero or positive. Nothing if only Postgres can tell.
std::optional<int> CompareOrder(const Plan& plan, const OrderValues& a, const OrderValues& b);

class RowRef;

// Holds each distinct row once, however many results have it. It must outlive its references. For
// one thread at a time, and so are they.
class RowStore {
 public:
  RowStore() = default;
  RowStore(const RowStore&) = delete;
  RowStore& operator=(const RowStore&) = delete;

  RowRef Add(Row row);
  size_t size() const { return rows_.size(); }
  size_t bytes() const { return bytes_; }

 private:
  friend class RowRef;

  struct Stored {
    size_t bytes() const;

    // Near the row's key, as those two are used most.
    size_t references;
    Row row;
    RowStore* store;
  };
  struct ByRow {
    using is_transparent = void;
    // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): it is used within the same call.
    static const Row& RowOf(const Row& row) { return row; }
    static const Row& RowOf(const std::unique_ptr<Stored>& stored) { return stored->row; }
    template <typename Key>
    size_t operator()(const Key& key) const {
      return absl::HashOf(RowOf(key).text, RowOf(key).order);
    }
    template <typename A, typename B>
    bool operator()(const A& a, const B& b) const {
      return RowOf(a) == RowOf(b);
    }
  };

  void Remove(const Stored& stored);

  absl::flat_hash_set<std::unique_ptr<Stored>, ByRow, ByRow> rows_;
  size_t bytes_ = 0;
};

// Like a shared pointer, at half the size and with no atomic operation, as results are made of
// little else. Equal rows have equal references. It may be null.
class RowRef {
 public:
  RowRef() = default;
  RowRef(const RowRef& other) : RowRef(other.stored_) {}
  RowRef(RowRef&& other) noexcept : stored_(std::exchange(other.stored_, nullptr)) {}
  RowRef& operator=(RowRef other) noexcept {
    std::swap(stored_, other.stored_);
    return *this;
  }
  ~RowRef() {
    if (stored_ != nullptr && --stored_->references == 0) stored_->store->Remove(*stored_);
  }

  bool operator==(const RowRef&) const = default;
  explicit operator bool() const { return stored_ != nullptr; }
  const Row& operator*() const { return stored_->row; }
  const Row* operator->() const { return &stored_->row; }
  // Begins to fetch what copying it and comparing its key will read.
  void Prefetch() const {
    internal::Prefetch(&stored_->references);
    internal::Prefetch(&std::as_const(stored_->row.key));
  }

 private:
  friend class RowStore;

  explicit RowRef(RowStore::Stored* stored) : stored_(stored) {
    if (stored_ != nullptr) ++stored_->references;
  }

  RowStore::Stored* stored_ = nullptr;
};

}  // namespace pgrt::internal

#endif  // PGRT_QUERY_ROW_H_
