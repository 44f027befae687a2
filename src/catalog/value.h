#ifndef PGRT_CATALOG_VALUE_H_
#define PGRT_CATALOG_VALUE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// Postgres's comparisons, on the text that `to_json` gives a value, for the types where that text
// decides them exactly. Any text is safe to pass.

namespace pgrt::internal {

enum class ValueKind : uint8_t {
  kInteger,
  kNumeric,
  kFloat,
  kBool,
  kText,
  kPaddedText,  // char(n), whose trailing spaces do not count.
  kEnum,
  kHex,   // uuid and bytea, which sort as their text does.
  kTime,  // date, time, timestamp and timestamptz, in ISO form and UTC.
  // Only Postgres compares the rest.
  kJson,
  kContainer,  // Arrays and composites.
  kOther,
};

// A JSON scalar's text, without quotes or escapes. May point into `scratch`.
std::string_view ScalarText(std::string_view json, std::string& scratch);

// The same for equal values, and different for unequal ones.
std::string_view EqualityKey(ValueKind kind, std::string_view text);

// Negative, zero or positive, for two equality keys. Nothing if Postgres must decide. Text is
// compared as in the C collation.
std::optional<int> CompareKeys(ValueKind kind, std::string_view a, std::string_view b);

// A number that never falls as the values rise, though near values may share one. Nothing if
// Postgres must decide, or if the text is no such value.
std::optional<uint64_t> OrderKey(ValueKind kind, std::string_view text);

// The order keys from one to another, both included.
struct Span {
  uint64_t low = 0;
  uint64_t high = UINT64_MAX;
};

// SQL's LIKE, on UTF-8. The pattern must not end with a lone backslash.
bool MatchesLike(std::string_view text, std::string_view pattern);

// Whether ILIKE is false under every deterministic collation. Only short ASCII texts are looked at.
inline constexpr size_t kLongestFolded = 256;
bool CannotMatchIgnoringCase(std::string_view text, std::string_view pattern);

// What every text that matches the pattern begins with, or part of that.
std::string_view LikePrefix(std::string_view pattern);

}  // namespace pgrt::internal

#endif  // PGRT_CATALOG_VALUE_H_
