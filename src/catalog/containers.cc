#include "catalog/containers.h"

#include <algorithm>
#include <array>

namespace pgrt::internal {
namespace {

// Takes an item of an array or a range off the front of `text`, up to one of `ends`. Within quotes,
// arrays escape with a backslash, and ranges by doubling.
std::string TakeLiteralItem(std::string_view& text, std::string_view ends) {
  std::string item;
  bool quoted = false;
  size_t at = 0;
  for (; at < text.size() && (quoted || ends.find(text[at]) == std::string_view::npos); ++at) {
    const bool escapes = text[at] == '\\' || (quoted && text.substr(at, 2) == "\"\"");
    if (escapes && at + 1 < text.size()) {
      item += text[++at];
    } else if (text[at] == '"') {
      quoted = !quoted;
    } else {
      item += text[at];
    }
  }
  text.remove_prefix(at);
  return item;
}

Elements Sorted(Elements elements) {
  std::vector<std::string>& keys = elements.keys;
  std::sort(keys.begin(), keys.end());
  keys.erase(std::unique(keys.begin(), keys.end()), keys.end());
  return elements;
}

void AddElements(ValueKind kind, const Json& json, Elements& elements) {
  if (json.is(Json::Type::kNull)) {
    elements.has_null = true;
  } else if (json.is(Json::Type::kArray)) {
    for (const Json& item : json.items) AddElements(kind, item, elements);
  } else {
    elements.keys.emplace_back(EqualityKey(kind, json.text));
  }
}

std::string_view LeafKey(const Json& scalar) {
  return EqualityKey(scalar.is(Json::Type::kNumber) ? ValueKind::kNumeric : ValueKind::kText,
                     scalar.text);
}

void AddLeaves(const Json& json, std::vector<std::string>& path, std::vector<JsonLeaf>& leaves) {
  const bool is_object = json.is(Json::Type::kObject);
  if (!is_object && !json.is(Json::Type::kArray)) return leaves.push_back({path, LeafKey(json)});
  for (const Json& item : json.items) {
    if (is_object) path.push_back(item.key);
    AddLeaves(item, path, leaves);
    if (is_object) path.pop_back();
  }
}

// Whether neither of the first two bounds lies above its counterpart.
std::optional<bool> BothInOrder(ValueKind kind, const std::array<const Range::Bound*, 2>& lows,
                                const std::array<const Range::Bound*, 2>& highs) {
  for (size_t pair = 0; pair < lows.size(); ++pair) {
    const Range::Bound& low = *lows[pair];
    const Range::Bound& high = *highs[pair];
    const std::optional<int> order = low.beyond != 0 || high.beyond != 0
                                         ? low.beyond - high.beyond
                                         : CompareKeys(kind, low.key, high.key);
    if (!order) return std::nullopt;
    if (*order > 0 || (*order == 0 && low.beside > high.beside)) return false;
  }
  return true;
}

bool ValueContains(const Json& value, const Json& other) {
  if (value.type != other.type) return false;
  const bool is_object = value.is(Json::Type::kObject);
  if (!is_object && !value.is(Json::Type::kArray)) return LeafKey(value) == LeafKey(other);
  return std::ranges::all_of(other.items, [&](const Json& wanted) {
    return std::ranges::any_of(value.items, [&](const Json& own) {
      return (!is_object || own.key == wanted.key) && ValueContains(own, wanted);
    });
  });
}

}  // namespace

std::optional<Elements> Elements::OfLiteral(ValueKind kind, std::string_view literal) {
  // Its bounds come first, unless they are the usual ones.
  const size_t opening = literal.find('{');
  if (opening == std::string_view::npos) return std::nullopt;
  literal.remove_prefix(opening);
  constexpr std::string_view kPunctuation = "{},";
  Elements elements;
  while (!literal.empty()) {
    if (kPunctuation.find(literal.front()) != std::string_view::npos) {
      literal.remove_prefix(1);
      continue;
    }
    const bool quoted = literal.front() == '"';
    const std::string item = TakeLiteralItem(literal, kPunctuation);
    if (!quoted && item == "NULL") {
      elements.has_null = true;
    } else {
      elements.keys.emplace_back(EqualityKey(kind, item));
    }
  }
  return Sorted(std::move(elements));
}

std::optional<Elements> Elements::OfJson(ValueKind kind, std::string_view json) {
  const absl::StatusOr<Json> array = Json::Parse(json);
  if (!array.ok() || !array->is(Json::Type::kArray)) return std::nullopt;
  Elements elements;
  AddElements(kind, *array, elements);
  return Sorted(std::move(elements));
}

bool Elements::Contains(const Elements& other) const {
  return !other.has_null &&
         std::includes(keys.begin(), keys.end(), other.keys.begin(), other.keys.end());
}

bool Elements::Overlaps(const Elements& other) const {
  return std::any_of(other.keys.begin(), other.keys.end(), [&](const std::string& key) {
    return std::binary_search(keys.begin(), keys.end(), key);
  });
}

std::optional<Range> Range::OfLiteral(ValueKind kind, std::string_view literal) {
  if (literal == "empty") return Range{.kind = kind, .empty = true};
  const bool includes_lower = literal.starts_with('[');
  if (!includes_lower && !literal.starts_with('(')) return std::nullopt;
  literal.remove_prefix(1);
  const std::string lower = TakeLiteralItem(literal, ",");
  if (literal.empty()) return std::nullopt;
  literal.remove_prefix(1);
  const std::string upper = TakeLiteralItem(literal, ")]");
  const auto bound = [kind](const std::string& text, int outwards, bool included) {
    if (text.empty()) return Bound{.beyond = outwards};
    return Bound{.key = std::string(EqualityKey(kind, text)), .beside = included ? 0 : -outwards};
  };
  return Range{.kind = kind,
               .lower = bound(lower, -1, includes_lower),
               .upper = bound(upper, 1, literal == "]")};
}

std::optional<bool> Range::Contains(const Range& other) const {
  if (empty || other.empty) return other.empty;
  return BothInOrder(kind, {&lower, &other.upper}, {&other.lower, &upper});
}

std::optional<bool> Range::Overlaps(const Range& other) const {
  if (empty || other.empty) return false;
  return BothInOrder(kind, {&lower, &other.lower}, {&other.upper, &upper});
}

Span Range::OrderKeys() const {
  const Span all;
  return {OrderKey(kind, lower.key).value_or(all.low),
          OrderKey(kind, upper.key).value_or(all.high)};
}

bool DocumentContains(const Json& document, const Json& other) {
  // Only at the top does an array contain a bare scalar.
  const bool is_scalar = !other.is(Json::Type::kArray) && !other.is(Json::Type::kObject);
  if (!is_scalar || !document.is(Json::Type::kArray)) return ValueContains(document, other);
  return std::ranges::any_of(document.items,
                             [&](const Json& item) { return ValueContains(item, other); });
}

std::vector<JsonLeaf> LeavesOf(const Json& document) {
  std::vector<std::string> path;
  std::vector<JsonLeaf> leaves;
  AddLeaves(document, path, leaves);
  return leaves;
}

void AddLeafKeys(const Json& document, std::span<const std::string> path,
                 std::vector<std::string_view>& keys) {
  if (document.is(Json::Type::kArray)) {
    for (const Json& item : document.items) AddLeafKeys(item, path, keys);
  } else if (!document.is(Json::Type::kObject)) {
    if (path.empty()) keys.push_back(LeafKey(document));
  } else if (!path.empty()) {
    for (const Json& member : document.items) {
      if (member.key == path.front()) AddLeafKeys(member, path.subspan(1), keys);
    }
  }
}

}  // namespace pgrt::internal
