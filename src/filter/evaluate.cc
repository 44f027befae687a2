#include "filter/evaluate.h"

#include <algorithm>

#include "catalog/containers.h"

namespace pgrt::internal {
namespace {

// With false < NULL < true, AND is the minimum and OR the maximum. An undecided term is the range
// of what it might be.
enum class Truth : uint8_t { kFalse, kNull, kTrue };
struct Truths {
  Truth least;
  Truth most;
};

constexpr Truths kUndecided = {Truth::kFalse, Truth::kTrue};
constexpr Truths kSqlNull = {Truth::kNull, Truth::kNull};

Truths Decided(bool holds) {
  const Truth truth = holds ? Truth::kTrue : Truth::kFalse;
  return {truth, truth};
}

Truths Negate(Truths truths) {
  const auto flip = [](Truth truth) { return static_cast<Truth>(2 - static_cast<int>(truth)); };
  return {flip(truths.most), flip(truths.least)};
}

// Nothing if Postgres must decide.
template <typename Container>
std::optional<bool> Relate(Operator op, const std::optional<Container>& own,
                           const std::optional<Container>& given) {
  if (!own || !given) return std::nullopt;
  if (op == Operator::kOverlaps) return own->Overlaps(*given);
  return op == Operator::kContains ? own->Contains(*given) : given->Contains(*own);
}

std::optional<bool> RelateDocuments(Operator op, std::string_view json, std::string_view operand) {
  // Each part of one may have to be held against each of the other.
  constexpr size_t kMostWork = 4 << 20;
  if (json.size() * operand.size() > kMostWork) return std::nullopt;
  const absl::StatusOr<Json> own = Json::Parse(json);
  const absl::StatusOr<Json> given = Json::Parse(operand);
  if (!own.ok() || !given.ok()) return std::nullopt;
  return op == Operator::kContains ? DocumentContains(*own, *given)
                                   : DocumentContains(*given, *own);
}

class Evaluator {
 public:
  Evaluator(const Operands& operands, const Image& image) : operands_(operands), image_(image) {}

  bool lacking() const { return lacking_; }

  Truths Of(const Term& term) {
    switch (term.op) {
      case Operator::kAll:
      case Operator::kAnd:
        return Combine(term, false);
      case Operator::kOr:
        return Negate(Combine(term, true));
      case Operator::kNot:
        return Negate(Of(term.children.front()));
      case Operator::kExists:
        return kUndecided;
      case Operator::kNin:
      case Operator::kNeq:
      case Operator::kNlike:
      case Operator::kIsNotNull:
        return Negate(Leaf(term));
      default:
        return Leaf(term);
    }
  }

 private:
  // The AND of the children, or of their negations.
  Truths Combine(const Term& term, bool negated) {
    Truths all = Decided(true);
    for (const Term& child : term.children) {
      const Truths truths = negated ? Negate(Of(child)) : Of(child);
      all = {std::min(all.least, truths.least), std::min(all.most, truths.most)};
      if (all.most == Truth::kFalse) break;
    }
    return all;
  }

  // Gives a negative operator's opposite.
  Truths Leaf(const Term& term) {
    const std::string_view json = image_.FindExact(term.column->name);
    if (json.empty()) {
      lacking_ = true;
      return kUndecided;
    }
    if (json == "null" ? !term.trusts_null : term.has_path) return kUndecided;
    if (TestsNull(term.op)) {
      // A composite is NULL if all its fields are, and NOT NULL if none is.
      const bool composite = term.kind == ValueKind::kContainer && json.front() == '{';
      return composite ? kUndecided : Decided(json == "null");
    }
    if (TestsMembership(term.op) && operands_.size(term.slot) == 0) {
      return term.list_has_null ? kSqlNull : Decided(false);
    }
    if (json == "null") return kSqlNull;
    if (term.op == Operator::kIlike && term.kind == ValueKind::kText &&
        json.size() <= kLongestFolded &&
        CannotMatchIgnoringCase(ScalarText(json, scratch_), operands_.at(term.slot))) {
      return Decided(false);
    }
    if (!term.exact) return kUndecided;
    const bool searches = TakesText(term.op) || TestsContainment(term.op);
    if (searches && json.size() > kLongestSearched) return kUndecided;
    if (TestsContainment(term.op)) {
      const std::optional<bool> holds = RelateContainers(term, json);
      return holds ? Decided(*holds) : kUndecided;
    }
    const std::string_view text = ScalarText(json, scratch_);
    if (searches) return Decided(MatchesLike(text, operands_.at(term.slot)));
    return Compare(term, EqualityKey(term.kind, text));
  }

  std::optional<bool> RelateContainers(const Term& term, std::string_view json) {
    const std::string_view operand = operands_.at(term.slot);
    if (operand.size() > kLongestSearched) return std::nullopt;
    if (term.kind == ValueKind::kJson) return RelateDocuments(term.op, json, operand);
    if (const ValueKind kind = term.column->bound_kind; kind != ValueKind::kOther) {
      return Relate(term.op, Range::OfLiteral(kind, ScalarText(json, scratch_)),
                    Range::OfLiteral(kind, operand));
    }
    const ValueKind kind = term.column->element_kind;
    return Relate(term.op, Elements::OfJson(kind, json), Elements::OfLiteral(kind, operand));
  }

  Truths Compare(const Term& term, std::string_view key) const {
    if (TestsMembership(term.op)) {
      const bool found = operands_.Contains(term.slot, key);
      return !found && term.list_has_null ? kSqlNull : Decided(found);
    }
    const std::string_view operand = operands_.at(term.slot);
    if (term.op == Operator::kEq || term.op == Operator::kNeq) return Decided(key == operand);
    const std::optional<int> order = CompareKeys(term.kind, key, operand);
    if (!order) return kUndecided;
    if (*order == 0) return Decided(term.op == Operator::kGte || term.op == Operator::kLte);
    return Decided((*order > 0) == (term.op == Operator::kGt || term.op == Operator::kGte));
  }

  const Operands& operands_;
  const Image& image_;
  std::string scratch_;
  bool lacking_ = false;
};

}  // namespace

Verdict Evaluate(const Filter& filter, const Image& image) {
  Evaluator evaluator(filter.operands, image);
  const Truths truths = evaluator.Of(filter.shape->condition);
  if (truths.least == Truth::kTrue && !filter.shape->where) return Verdict::kYes;
  if (truths.most != Truth::kTrue) return Verdict::kNo;
  return evaluator.lacking() ? Verdict::kLacking : Verdict::kAskCondition;
}

}  // namespace pgrt::internal
