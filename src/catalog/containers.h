#ifndef PGRT_CATALOG_CONTAINERS_H_
#define PGRT_CATALOG_CONTAINERS_H_

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "catalog/value.h"

// What arrays, ranges and JSON documents hold, read from their text. Any text is safe to pass.

namespace pgrt::internal {

// The equality keys of an array's elements, in all its dimensions.
struct Elements {
  // From the array as Postgres prints it, and as an image holds it. Nothing if it is no array.
  static std::optional<Elements> OfLiteral(ValueKind kind, std::string_view literal);
  static std::optional<Elements> OfJson(ValueKind kind, std::string_view json);

  // Postgres's `@>` and `&&`, to which a NULL equals nothing.
  bool Contains(const Elements& other) const;
  bool Overlaps(const Elements& other) const;

  // Sorted and distinct.
  std::vector<std::string> keys = {};
  bool has_null = false;
};

// A value of a built-in range type.
struct Range {
  struct Bound {
    // Negative or positive for one that is absent, and so below or above all values.
    int beyond = 0;
    // An equality key.
    std::string key = {};
    // Negative or positive if the bound lies just below or above its value, which it excludes.
    int beside = 0;
  };

  // From its text as Postgres prints it. Nothing if that is no range.
  static std::optional<Range> OfLiteral(ValueKind kind, std::string_view literal);

  // Postgres's `@>` and `&&`. Nothing if Postgres must decide.
  std::optional<bool> Contains(const Range& other) const;
  std::optional<bool> Overlaps(const Range& other) const;
  // Of its bounds. An empty range has none, and gives all.
  Span OrderKeys() const;

  ValueKind kind;
  bool empty = false;
  Bound lower = {};
  Bound upper = {};
};

// Postgres's `@>` on `jsonb`.
bool DocumentContains(const Json& document, const Json& other);

// A scalar in a `jsonb` document, under these members' names, whatever arrays lie in between. One
// document contains another only if it has all its leaves.
struct JsonLeaf {
  std::vector<std::string> path;
  // Equal for equal scalars. Points into the document.
  std::string_view key;
};

std::vector<JsonLeaf> LeavesOf(const Json& document);
// Adds the keys of those at one path.
void AddLeafKeys(const Json& document, std::span<const std::string> path,
                 std::vector<std::string_view>& keys);

}  // namespace pgrt::internal

#endif  // PGRT_CATALOG_CONTAINERS_H_
