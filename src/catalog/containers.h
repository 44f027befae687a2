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

// The order keys of the bounds of a range as Postgres prints it. Nothing if it is empty, or no
// range.
std::optional<Span> SpanOfRange(ValueKind kind, std::string_view literal);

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
