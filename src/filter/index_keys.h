#ifndef PGRT_FILTER_INDEX_KEYS_H_
#define PGRT_FILTER_INDEX_KEYS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/hash/hash.h"
#include "filter/filter.h"

// Under which keys an index keeps a filter. An image that matches it has at least one of them.

namespace pgrt::internal {

// Something in an image that is hashed.
struct HashedPart {
  enum class Source : uint8_t {
    kValue,
    // The first `prefix` bytes of the value's text.
    kPrefix,
    // Each of an array's elements, or of a `jsonb` value's leaves at `path`.
    kElements,
    kLeaves,
  };

  auto operator<=>(const HashedPart&) const = default;

  std::string column;
  ValueKind kind;
  Source source = Source::kValue;
  size_t prefix = 0;
  std::vector<std::string> path = {};
};

// A column by which filters are sorted: those whose spans of its values have about the same width,
// by where they begin. So the spans that hold a value begin not far below it.
struct OrderedPart {
  auto operator<=>(const OrderedPart&) const = default;

  // The low ends of the spans that could meet an image's.
  Span BeginningsMeeting(Span own) const;

  std::string column;
  ValueKind kind;
  // Whether the column is a range, with bounds of that kind.
  bool is_range = false;
  // Spans that have only an upper end are turned round.
  bool reversed = false;
  // No span is wider.
  uint64_t width = 0;
};

// What must be looked up in an image to find some of an index's filters.
struct Signature {
  auto operator<=>(const Signature&) const = default;

  std::vector<HashedPart> hashed;
  std::optional<OrderedPart> ordered;
};

struct IndexKey {
  auto operator<=>(const IndexKey&) const = default;

  Signature signature;
  // Of all the hashed parts' values.
  uint64_t hash = 0;
  // Where its span begins.
  uint64_t low = 0;
};

// The values that a row must have for somebody to see it: one of each choice. A plain value type,
// but for the columns.
struct Reach {
  // Each is a column with the `HashText` of a value.
  using Choice = std::vector<std::pair<const Column*, uint64_t>>;

  // How many combinations there are.
  size_t size() const;

  std::vector<Choice> choices;
};

// Sorted, and never empty, so that a filter which matches no row is still found for a truncation or
// a gap. With a `reach`, they lead only to the images within it.
std::vector<IndexKey> KeysOf(const Filter& filter, const Reach* reach);

// Whether changes that lack its indexed values cost the filter nothing.
bool IsIndexed(const Filter& filter);

inline uint64_t HashText(std::string_view text) {
  return absl::Hash<absl::string_view>()(ToAbsl(text));
}

inline uint64_t MixHash(uint64_t hash, uint64_t value) {
  return hash * 0x9E3779B97F4A7C15U + value;
}

}  // namespace pgrt::internal

#endif  // PGRT_FILTER_INDEX_KEYS_H_
