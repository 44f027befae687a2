#ifndef PGRT_LOG_PAGE_H_
#define PGRT_LOG_PAGE_H_

#include <cstdint>
#include <list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/text.h"
#include "pgrt/spec.h"

namespace pgrt::internal {

// The columns of a row image, in order. Shared by the images that have the same ones. Immutable.
struct Layout {
  struct Field {
    std::string name;
    // The name as the image spells it, with its quotes.
    std::string json;
  };

  static constexpr uint32_t kAbsent = UINT32_MAX;

  uint32_t IndexOf(std::string_view column) const {
    // Among a few, comparing is faster than hashing.
    constexpr size_t kFew = 12;
    if (fields.size() > kFew) {
      const auto found = index_of.find(ToAbsl(column));
      return found == index_of.end() ? kAbsent : found->second;
    }
    for (uint32_t index = 0; index < fields.size(); ++index) {
      if (fields[index].name == column) return index;
    }
    return kAbsent;
  }

  std::vector<Field> fields;
  absl::flat_hash_map<std::string, uint32_t> index_of;
};

// Columns' names, each with its value's text as a JSON string.
using ExactValues = std::vector<std::pair<std::string, std::string>>;

// A row as JSON, sliced into its values. Borrows from its page.
struct Image {
  bool present() const { return layout != nullptr; }

  // A column's JSON text. Empty if the image lacks the column.
  std::string_view Find(std::string_view column) const {
    const uint32_t index = layout->IndexOf(column);
    return index == Layout::kAbsent ? std::string_view() : values[index];
  }

  // The same, but as a value that Postgres reads back whole. That differs only where a type's own
  // cast made the JSON: then it is the value's text, as a JSON string.
  std::string_view FindExact(std::string_view column) const {
    if (exact_values != nullptr) {
      for (const auto& exact : *exact_values) {
        if (exact.first == column) return exact.second;
      }
    }
    return Find(column);
  }

  std::string_view text;
  const Layout* layout = nullptr;
  const std::string_view* values = nullptr;
  const ExactValues* exact_values = nullptr;
};

struct Event {
  enum class Type : char {
    kInsert = 'I',
    kUpdate = 'U',
    kDelete = 'D',
    kTruncate = 'T',
    // `after.text` is empty, or names the columns concerned.
    kGap = 'G',
    // An image is missing or is not a JSON object.
    kDamaged = '?',
  };

  bool has_row() const { return before.present() || after.present(); }
  // Of a row change or a truncation.
  Op op() const {
    if (before.present()) return after.present() ? Op::kUpdate : Op::kDelete;
    return after.present() ? Op::kInsert : Op::kTruncate;
  }
  // Whether an update changed the column.
  bool Changed(std::string_view column) const {
    return before.FindExact(column) != after.FindExact(column);
  }
  // The public id. A crash can hand out `id` again, but not in the same microsecond.
  std::string PublicId() const;

  int64_t id = 0;
  // Zero for an initial row.
  uint64_t xid = 0;
  int64_t time_micros = 0;
  int32_t table_id = 0;
  Type type = Type::kInsert;
  Image before = {};
  Image after = {};
  // The log's column of that name, until the event is put on a page.
  std::string_view extra = {};
  // The writer's settings as a JSON object, if any were captured. Borrows from its page.
  const std::string* context = nullptr;
};

// Events that were read together, parsed once and shared by all their batches. Immutable.
struct Page {
  size_t bytes() const {
    return text.capacity() + values.capacity() * sizeof(std::string_view) +
           events.capacity() * sizeof(Event) + extra_bytes;
  }

  std::vector<Event> events;

  std::string text;
  std::vector<std::string_view> values;
  std::vector<std::shared_ptr<const Layout>> layouts;
  std::list<ExactValues> exact_values;
  std::list<std::string> contexts;
  size_t extra_bytes = 0;
};

using PageRef = std::shared_ptr<const Page>;

// Makes pages, remembering each table's recent layouts. For one thread at a time.
class PageParser {
 public:
  PageParser();
  PageParser(const PageParser&) = delete;
  PageParser& operator=(const PageParser&) = delete;
  ~PageParser();

  // Copies and slices the events' images, of which only `text` is set.
  PageRef Parse(std::vector<Event> events);

 private:
  class Slicer;
  std::unique_ptr<Slicer> slicer_;
};

}  // namespace pgrt::internal

#endif  // PGRT_LOG_PAGE_H_
