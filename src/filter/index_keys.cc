#include "filter/index_keys.h"

#include <algorithm>
#include <bit>

#include "catalog/containers.h"

namespace pgrt::internal {
namespace {

using PartSource = HashedPart::Source;

// What an image must have together.
struct Conjunction {
  void Add(const Conjunction& other) {
    values.insert(values.end(), other.values.begin(), other.values.end());
    spans.insert(spans.end(), other.spans.begin(), other.spans.end());
  }

  // Each with its hash.
  std::vector<std::pair<HashedPart, uint64_t>> values = {};
  std::vector<std::pair<const Column*, Span>> spans = {};
};
// An image that matches meets at least one. An empty conjunction is met by all.
using Alternatives = std::vector<Conjunction>;

// Each length is another lookup for every change.
constexpr size_t kMaxPrefix = 24;
constexpr size_t kEnoughParts = 4;
// A filter with more alternatives than this is found well enough without a reach.
constexpr size_t kMostAlternativesWithReach = 16;

Alternatives MetByAll() { return Alternatives(1); }

bool Narrows(const Alternatives& alternatives) {
  return std::none_of(alternatives.begin(), alternatives.end(), [](const Conjunction& all) {
    return all.values.empty() && all.spans.empty();
  });
}

// Lower is better. Values tell filters apart better than spans do.
std::pair<bool, size_t> RankOfChoice(const Alternatives& alternatives) {
  return {std::any_of(alternatives.begin(), alternatives.end(),
                      [](const Conjunction& all) { return all.values.empty(); }),
          alternatives.size()};
}

template <typename Keys>
Alternatives AnyOf(const HashedPart& part, const Keys& keys) {
  Alternatives alternatives;
  for (const std::string_view key : keys) alternatives.push_back({{{part, HashText(key)}}});
  return alternatives;
}

Alternatives Within(const Column& column, Span span) {
  if (span.low == Span().low && span.high == Span().high) return MetByAll();
  return {{.spans = {{&column, span}}}};
}

Alternatives BoundAlternatives(const Term& term, std::string_view operand) {
  const std::optional<uint64_t> key = OrderKey(term.kind, operand);
  if (!key) return MetByAll();
  const bool is_lower = term.op == Operator::kGt || term.op == Operator::kGte;
  return Within(*term.column, is_lower ? Span{.low = *key} : Span{.high = *key});
}

// Of several that must all be there, the longest are taken to be the rarest.
Alternatives ArrayAlternatives(const Term& term, std::string_view operand) {
  const HashedPart part{term.column->name, term.column->element_kind, PartSource::kElements};
  const std::optional<Elements> elements = Elements::OfLiteral(part.kind, operand);
  if (!elements) return MetByAll();
  if (term.op == Operator::kOverlaps) return AnyOf(part, elements->keys);
  const auto longest = std::ranges::max_element(elements->keys, {}, &std::string::size);
  return longest == elements->keys.end() ? MetByAll() : AnyOf(part, std::span(longest, 1));
}

Alternatives DocumentAlternatives(const Term& term, std::string_view operand) {
  const absl::StatusOr<Json> document = Json::Parse(operand);
  if (!document.ok()) return MetByAll();
  std::vector<JsonLeaf> leaves = LeavesOf(*document);
  std::sort(leaves.begin(), leaves.end(), [](const JsonLeaf& a, const JsonLeaf& b) {
    if (a.path != b.path) return a.path < b.path;
    return std::pair(b.key.size(), b.key) < std::pair(a.key.size(), a.key);
  });
  Conjunction all;
  for (JsonLeaf& leaf : leaves) {
    if (all.values.size() == kEnoughParts) break;
    if (!all.values.empty() && all.values.back().first.path == leaf.path) continue;
    all.values.push_back(
        {{term.column->name, term.kind, PartSource::kLeaves, 0, std::move(leaf.path)},
         HashText(leaf.key)});
  }
  return {all};
}

Alternatives ContainerAlternatives(const Term& term, std::string_view operand) {
  const Column& column = *term.column;
  if (column.element_kind != ValueKind::kOther) return ArrayAlternatives(term, operand);
  if (column.bound_kind != ValueKind::kOther) {
    const std::optional<Range> range = Range::OfLiteral(column.bound_kind, operand);
    return range ? Within(column, range->OrderKeys()) : MetByAll();
  }
  return DocumentAlternatives(term, operand);
}

Alternatives LeafAlternatives(const Term& term, const Operands& operands) {
  if (!term.exact) return MetByAll();
  switch (term.op) {
    case Operator::kEq:
    case Operator::kIn:
      return AnyOf({term.column->name, term.kind}, operands.list(term.slot));
    case Operator::kLike: {
      const std::string_view prefix = LikePrefix(operands.at(term.slot)).substr(0, kMaxPrefix);
      if (prefix.empty()) return MetByAll();
      return AnyOf({term.column->name, term.kind, PartSource::kPrefix, prefix.size()},
                   std::span(&prefix, 1));
    }
    case Operator::kContains:
    case Operator::kOverlaps:
      return ContainerAlternatives(term, operands.at(term.slot));
    case Operator::kGt:
    case Operator::kGte:
    case Operator::kLt:
    case Operator::kLte:
      return BoundAlternatives(term, operands.at(term.slot));
    default:
      return MetByAll();
  }
}

Alternatives AlternativesOf(const Term& term, const Operands& operands) {
  if (!IsLogical(term.op)) return LeafAlternatives(term, operands);
  if (term.op == Operator::kNot) return MetByAll();
  // Of an AND, every single conjunction counts, and the best choice among several.
  Conjunction common;
  std::optional<Alternatives> choice;
  Alternatives any;
  for (const Term& child : term.children) {
    Alternatives own = AlternativesOf(child, operands);
    if (term.op == Operator::kOr) {
      if (!Narrows(own)) return MetByAll();
      any.insert(any.end(), own.begin(), own.end());
    } else if (own.size() == 1) {
      common.Add(own.front());
    } else if (!choice || RankOfChoice(own) < RankOfChoice(*choice)) {
      choice = std::move(own);
    }
  }
  if (term.op == Operator::kOr) return any;
  if (!choice) return {common};
  common.values.resize(std::min(common.values.size(), kEnoughParts));
  common.spans.resize(std::min(common.spans.size(), kEnoughParts));
  for (Conjunction& conjunction : *choice) conjunction.Add(common);
  return *std::move(choice);
}

Alternatives EachWith(const Alternatives& alternatives, const Reach::Choice& choice) {
  Alternatives combined;
  for (const Conjunction& conjunction : alternatives) {
    for (const auto& [column, hash] : choice) {
      combined.emplace_back(conjunction).values.push_back({{column->name, column->kind}, hash});
    }
  }
  return combined;
}

// A value must be within all the spans of its column. A range need only meet each of them.
std::pair<const Column*, Span> NarrowestSpan(const Conjunction& all) {
  std::pair<const Column*, Span> best = all.spans.front();
  for (std::pair<const Column*, Span> own : all.spans) {
    Span& span = own.second;
    for (const auto& other : all.spans) {
      if (other.first != own.first || own.first->bound_kind != ValueKind::kOther) continue;
      span.low = std::max(span.low, other.second.low);
      span.high = std::min(span.high, other.second.high);
    }
    span.high = std::max(span.high, span.low);
    if (span.high - span.low < best.second.high - best.second.low) best = own;
  }
  return best;
}

IndexKey KeyOfConjunction(Conjunction& all) {
  IndexKey key;
  std::sort(all.values.begin(), all.values.end());
  for (auto& value : all.values) {
    key.signature.hashed.push_back(std::move(value.first));
    key.hash = MixHash(key.hash, value.second);
  }
  if (all.spans.empty()) return key;
  const auto [column, span] = NarrowestSpan(all);
  const bool is_range = column->bound_kind != ValueKind::kOther;
  const bool reversed = span.low == Span().low;
  // Widths are rounded up to a power of four, since each is another lookup for every change.
  const bool is_open = reversed || span.high == Span().high;
  const int bits = is_open ? 64 : (static_cast<int>(std::bit_width(span.high - span.low)) + 1) & ~1;
  key.signature.ordered = {column->name, is_range ? column->bound_kind : column->kind, is_range,
                           reversed, bits >= 64 ? UINT64_MAX : uint64_t{1} << bits};
  key.low = reversed ? ~span.high : span.low;
  return key;
}

}  // namespace

Span OrderedPart::BeginningsMeeting(Span own) const {
  if (reversed) own = {~own.high, ~own.low};
  return {own.low - std::min(own.low, width), own.high};
}

size_t Reach::size() const {
  size_t combinations = 1;
  for (const Choice& choice : choices) combinations *= choice.size();
  return combinations;
}

std::vector<IndexKey> KeysOf(const Filter& filter, const Reach* reach) {
  Alternatives alternatives = AlternativesOf(filter.shape->condition, filter.operands);
  if (reach != nullptr && alternatives.size() <= kMostAlternativesWithReach) {
    for (const Reach::Choice& choice : reach->choices)
      alternatives = EachWith(alternatives, choice);
  }
  std::vector<IndexKey> keys;
  keys.reserve(alternatives.size());
  for (Conjunction& conjunction : alternatives) keys.push_back(KeyOfConjunction(conjunction));
  // With no parts, every image hashes to zero.
  if (keys.empty()) keys.push_back({.signature = {}, .hash = 1});
  std::sort(keys.begin(), keys.end());
  keys.erase(std::unique(keys.begin(), keys.end()), keys.end());
  return keys;
}

bool IsIndexed(const Filter& filter) {
  return Narrows(AlternativesOf(filter.shape->condition, filter.operands));
}

}  // namespace pgrt::internal
