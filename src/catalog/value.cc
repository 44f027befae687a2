#include "catalog/value.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "base/json.h"

namespace pgrt::internal {
namespace {

std::string_view WithoutTrailing(std::string_view text, char character) {
  return text.substr(0, text.find_last_not_of(character) + 1);
}

// Postgres sorts NaN above everything.
int NumericRank(std::string_view text) {
  if (text == "NaN") return 3;
  if (text == "Infinity") return 2;
  if (text == "-Infinity") return -2;
  return text.starts_with('-') ? -1 : 1;
}

int CompareDecimals(std::string_view a, std::string_view b) {
  const int rank = NumericRank(a);
  if (rank != NumericRank(b)) return rank - NumericRank(b);
  const size_t a_whole = std::min(a.find('.'), a.size());
  const size_t b_whole = std::min(b.find('.'), b.size());
  if (a_whole != b_whole) return a_whole < b_whole ? -rank : rank;
  if (a == b) return 0;
  return a < b ? -rank : rank;
}

// Both are the shortest text of a value of the same type, so parsing keeps their order.
std::optional<int> CompareFloats(std::string_view a, std::string_view b) {
  double x = 0;
  double y = 0;
  if (!absl::SimpleAtod(ToAbsl(a), &x) || !absl::SimpleAtod(ToAbsl(b), &y)) return std::nullopt;
  if (std::isnan(x) || std::isnan(y)) return int{std::isnan(x)} - int{std::isnan(y)};
  return int{x > y} - int{x < y};
}

// Infinities, years past 9999 and years BC do not sort as text.
bool SortsAsText(std::string_view time) {
  return time.size() >= 8 && absl::ascii_isdigit(static_cast<unsigned char>(time[0])) &&
         (time[4] == '-' || time[2] == ':') && time.back() != 'C';
}

constexpr uint64_t kSignBit = uint64_t{1} << 63;

std::optional<uint64_t> NumberOrderKey(std::string_view text) {
  double number = 0;
  if (!absl::SimpleAtod(ToAbsl(text), &number)) return std::nullopt;
  if (std::isnan(number)) return UINT64_MAX;
  if (number == 0) return kSignBit;
  const auto bits = std::bit_cast<uint64_t>(number);
  return number < 0 ? ~bits : bits | kSignBit;
}

// As many of its digits as fit, without those of the time zone.
std::optional<uint64_t> TimeOrderKey(std::string_view time) {
  if (!SortsAsText(time)) return std::nullopt;
  int digits_left = 19;
  uint64_t key = 0;
  for (const char character : time.substr(0, time.find('+'))) {
    if (digits_left == 0 || !absl::ascii_isdigit(static_cast<unsigned char>(character))) continue;
    key = key * 10 + static_cast<uint64_t>(character - '0');
    --digits_left;
  }
  for (; digits_left > 0; --digits_left) key *= 10;
  return key;
}

size_t NextCharacter(std::string_view text, size_t at) {
  do {
    ++at;
  } while (at < text.size() && (static_cast<unsigned char>(text[at]) & 0xC0) == 0x80);
  return at;
}

}  // namespace

std::string_view ScalarText(std::string_view json, std::string& scratch) {
  if (json.size() < 2 || json.front() != '"') return json;
  if (json.find('\\') == std::string_view::npos) return json.substr(1, json.size() - 2);
  auto parsed = Json::Parse(json);
  if (!parsed.ok()) return json;
  scratch = std::move(parsed->text);
  return scratch;
}

std::string_view EqualityKey(ValueKind kind, std::string_view text) {
  switch (kind) {
    case ValueKind::kNumeric:
      if (text.find('.') == std::string_view::npos) return text;
      return WithoutTrailing(WithoutTrailing(text, '0'), '.');
    case ValueKind::kFloat:
      return text == "-0" ? "0" : text;
    case ValueKind::kPaddedText:
      return WithoutTrailing(text, ' ');
    default:
      return text;
  }
}

std::optional<int> CompareKeys(ValueKind kind, std::string_view a, std::string_view b) {
  switch (kind) {
    case ValueKind::kInteger:
    case ValueKind::kNumeric:
      return CompareDecimals(a, b);
    case ValueKind::kFloat:
      return CompareFloats(a, b);
    case ValueKind::kTime:
      if (!SortsAsText(a) || !SortsAsText(b)) return std::nullopt;
      return a.compare(b);
    default:
      return a.compare(b);
  }
}

std::optional<uint64_t> OrderKey(ValueKind kind, std::string_view text) {
  if (kind == ValueKind::kNumeric || kind == ValueKind::kFloat) return NumberOrderKey(text);
  if (kind == ValueKind::kTime) return TimeOrderKey(text);
  if (kind == ValueKind::kInteger) {
    int64_t number = 0;
    if (!absl::SimpleAtoi(ToAbsl(text), &number)) return std::nullopt;
    return static_cast<uint64_t>(number) ^ kSignBit;
  }
  text = EqualityKey(kind, text);
  uint64_t key = 0;
  for (size_t at = 0; at < sizeof key; ++at) {
    key = key << 8 | (at < text.size() ? static_cast<unsigned char>(text[at]) : 0U);
  }
  return key;
}

bool MatchesLike(std::string_view text, std::string_view pattern) {
  size_t at = 0;
  size_t next = 0;
  // Only the latest % ever needs to take more: where the pattern goes on, and where the text does.
  size_t after_percent = std::string_view::npos;
  size_t retry_at = 0;
  while (at < text.size()) {
    const char symbol = next < pattern.size() ? pattern[next] : '\0';
    const size_t literal = next + (symbol == '\\' ? 1 : 0);
    if (symbol == '%') {
      after_percent = ++next;
      if (next == pattern.size()) return true;
      retry_at = at;
    } else if (symbol == '_') {
      at = NextCharacter(text, at);
      ++next;
    } else if (literal < pattern.size() && pattern[literal] == text[at]) {
      ++at;
      next = literal + 1;
    } else if (after_percent != std::string_view::npos) {
      at = retry_at = NextCharacter(text, retry_at);
      next = after_percent;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('%', next) == std::string_view::npos;
}

// Collations differ on ASCII only in that some do not fold I to i, and so match less.
bool CannotMatchIgnoringCase(std::string_view text, std::string_view pattern) {
  using Buffer = std::array<char, kLongestFolded>;
  const auto fold = [](std::string_view from, Buffer& to) -> std::optional<std::string_view> {
    if (from.size() > to.size()) return std::nullopt;
    for (size_t at = 0; at < from.size(); ++at) {
      const auto byte = static_cast<unsigned char>(from[at]);
      if (!absl::ascii_isascii(byte)) return std::nullopt;
      to[at] = absl::ascii_tolower(byte);
    }
    return std::string_view(to.data(), from.size());
  };
  Buffer text_buffer{};
  Buffer pattern_buffer{};
  const std::optional<std::string_view> folded_text = fold(text, text_buffer);
  const std::optional<std::string_view> folded_pattern = fold(pattern, pattern_buffer);
  return folded_text && folded_pattern && !MatchesLike(*folded_text, *folded_pattern);
}

std::string_view LikePrefix(std::string_view pattern) {
  return pattern.substr(0, pattern.find_first_of("%_\\"));
}

}  // namespace pgrt::internal
