#include "access/policy_terms.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <span>

#include "filter/sql_tokens.h"

// Postgres prints keywords in capitals, and puts brackets around each operator with its operands.

namespace pgrt::internal {
namespace {

using Tokens = std::span<const SqlToken>;

constexpr size_t kMostRequirements = 3;
constexpr size_t kMostTermsInRequirement = 16;
constexpr int kDeepestCondition = 32;

std::string_view TextOf(Tokens tokens) {
  if (tokens.empty()) return {};
  return {std::to_address(tokens.front().text.begin()), std::to_address(tokens.back().text.end())};
}

// The places of the tokens that are in no brackets.
std::vector<size_t> OuterPlaces(Tokens tokens) {
  std::vector<size_t> places;
  int depth = 0;
  for (size_t at = 0; at < tokens.size(); ++at) {
    if (tokens[at].text == ")" || tokens[at].text == "]") --depth;
    if (depth == 0) places.push_back(at);
    if (tokens[at].text == "(" || tokens[at].text == "[") ++depth;
  }
  return places;
}

bool IsBracketed(Tokens tokens) {
  return tokens.size() > 2 && tokens.front().text == "(" && OuterPlaces(tokens).size() == 2 &&
         tokens.back().text == ")";
}

Tokens Inside(Tokens tokens) { return tokens.subspan(1, tokens.size() - 2); }

bool IsQuery(Tokens tokens) {
  const std::string_view first = tokens.empty() ? "" : tokens.front().text;
  return first == "SELECT" || first == "WITH" || first == "VALUES";
}

// Whether brackets hold a query, which may be several that UNION joins, each in brackets too.
bool HoldsQuery(Tokens bracketed) {
  const Tokens inside = Inside(bracketed);
  return IsQuery(inside) || std::ranges::any_of(OuterPlaces(inside), [&](size_t at) {
           const std::string_view word = inside[at].text;
           return word == "UNION" || word == "INTERSECT" || word == "EXCEPT";
         });
}

Tokens Unbracketed(Tokens tokens) {
  while (IsBracketed(tokens) && !HoldsQuery(tokens)) tokens = Inside(tokens);
  return tokens;
}

std::vector<Tokens> SplitAt(std::string_view word, Tokens tokens) {
  std::vector<Tokens> parts;
  size_t first = 0;
  for (const size_t at : OuterPlaces(tokens)) {
    if (tokens[at].text != word) continue;
    parts.push_back(tokens.subspan(first, at - first));
    first = at + 1;
  }
  parts.push_back(tokens.subspan(first));
  return parts;
}

// The operands of nested ANDs, or of nested ORs.
std::vector<Tokens> OperandsOf(std::string_view word, Tokens condition) {
  std::vector<Tokens> operands;
  std::vector<Tokens> left = {condition};
  while (!left.empty()) {
    const Tokens next = Unbracketed(left.back());
    left.pop_back();
    const std::vector<Tokens> parts = SplitAt(word, next);
    if (parts.size() == 1) {
      operands.push_back(next);
    } else {
      left.insert(left.end(), parts.rbegin(), parts.rend());
    }
  }
  return operands;
}

// The operands of the built-in `=`, if that is the only operator outside brackets.
std::optional<std::pair<Tokens, Tokens>> SidesOfEquality(Tokens tokens) {
  std::optional<std::pair<Tokens, Tokens>> sides;
  for (const size_t at : OuterPlaces(tokens)) {
    constexpr size_t kTokensWithSchema = 6;
    const std::string_view rest = TextOf(tokens.subspan(at));
    const bool has_schema = rest.starts_with("OPERATOR(pg_catalog.=) ");
    // The text has the character before this token, since that is not its first.
    if (at == 0 || !(has_schema || (rest.starts_with("= ") && rest.data()[-1] == ' '))) continue;
    if (sides) return std::nullopt;
    sides = {tokens.first(at), tokens.subspan(at + (has_schema ? kTokensWithSchema : 1))};
  }
  return sides;
}

// Whether its values may differ between identities.
bool Varies(const Requirement& requirement) {
  return std::ranges::all_of(requirement, [](const PolicyTerm& term) {
    const absl::StatusOr<std::vector<SqlToken>> tokens = SplitSql(term.values_sql);
    for (size_t at = 1; tokens.ok() && at < tokens->size(); ++at) {
      const SqlToken& token = (*tokens)[at];
      const bool is_call = at + 1 < tokens->size() && (*tokens)[at + 1].text == "(" &&
                           token.kind != SqlToken::Kind::kOther && token.text != "unnest";
      if (is_call || token.text == "FROM" || token.text.ends_with("USER")) return true;
    }
    return false;
  });
}

class TermFinder {
 public:
  explicit TermFinder(const Table& table) : table_(table) {}

  // The likeliest to tell identities apart come first.
  std::vector<Requirement> InAnd(Tokens condition, int depth) const {
    std::vector<Requirement> varying;
    std::vector<Requirement> constant;
    for (const Tokens operand : OperandsOf("AND", condition)) {
      std::optional<Requirement> found = InOr(operand, depth);
      if (found) (Varies(*found) ? varying : constant).push_back(*std::move(found));
    }
    return varying.empty() ? constant : varying;
  }

 private:
  std::optional<Requirement> InOr(Tokens condition, int depth) const {
    const std::vector<Tokens> operands = OperandsOf("OR", condition);
    if (operands.size() == 1) {
      std::optional<PolicyTerm> term = InLeaf(operands.front());
      return term ? std::optional(Requirement{*std::move(term)}) : std::nullopt;
    }
    if (depth == kDeepestCondition) return std::nullopt;
    Requirement any;
    for (const Tokens operand : operands) {
      const std::vector<Requirement> own = InAnd(operand, depth + 1);
      if (own.empty() || any.size() + own.front().size() > kMostTermsInRequirement) {
        return std::nullopt;
      }
      any.insert(any.end(), own.front().begin(), own.front().end());
    }
    return any;
  }

  std::optional<PolicyTerm> InLeaf(Tokens leaf) const {
    if (leaf.empty()) return std::nullopt;
    if (leaf.front().text == "EXISTS" && IsBracketed(leaf.subspan(1))) {
      return InExists(Inside(leaf.subspan(1)));
    }
    const std::vector<Tokens> around_in = SplitAt("IN", leaf);
    if (around_in.size() == 2) return AmongValues(around_in[0], around_in[1], false);
    const auto sides = SidesOfEquality(leaf);
    if (!sides || sides->second.empty()) return std::nullopt;
    if (sides->second.front().text == "ANY") {
      return AmongValues(sides->first, sides->second.subspan(1), true);
    }
    return InEquality(*sides, "");
  }

  // `values` is a query in brackets, or perhaps an array.
  std::optional<PolicyTerm> AmongValues(Tokens column, Tokens values, bool may_be_array) const {
    std::optional<PolicyTerm> term = TermFor(column, /*in_subquery=*/false);
    if (!term || !IsBracketed(values) || MentionsRow(values)) return std::nullopt;
    if (HoldsQuery(values)) {
      term->values_sql = TextOf(Inside(values));
      return term;
    }
    term->values_sql = Cat("SELECT pg_catalog.unnest", TextOf(values));
    return may_be_array ? term : std::nullopt;
  }

  // Within a subquery, `clauses` say where the other side's values come from.
  std::optional<PolicyTerm> InEquality(std::pair<Tokens, Tokens> sides,
                                       std::string_view clauses) const {
    for (const auto& [column, value] : {sides, std::pair(sides.second, sides.first)}) {
      std::optional<PolicyTerm> term = TermFor(column, !clauses.empty());
      if (!term || value.empty() || value.front().text == "ANY" || value.front().text == "ALL" ||
          MentionsRow(value)) {
        continue;
      }
      term->values_sql = Cat("SELECT ", TextOf(value), clauses);
      return term;
    }
    return std::nullopt;
  }

  // Of a plain SELECT … FROM … WHERE …. Leaving out its other conditions on the row only lets more
  // values in.
  std::optional<PolicyTerm> InExists(Tokens query) const {
    const std::vector<Tokens> around_from = SplitAt("FROM", query);
    if (query.front().text != "SELECT" || SplitAt("SELECT", query).size() != 2 ||
        around_from.size() != 2 || OuterPlaces(around_from[0]).size() != around_from[0].size()) {
      return std::nullopt;
    }
    const std::vector<Tokens> around_where = SplitAt("WHERE", around_from[1]);
    if (around_where.size() != 2 || MentionsRow(around_where[0]) || !IsBracketed(around_where[1])) {
      return std::nullopt;
    }
    const std::vector<Tokens> conditions = OperandsOf("AND", around_where[1]);
    std::string clauses = Cat(" FROM ", TextOf(around_where[0]), " WHERE true");
    for (const Tokens condition : conditions) {
      if (!MentionsRow(condition)) Append(clauses, " AND (", TextOf(condition), ")");
    }
    for (const Tokens condition : conditions) {
      const auto sides = SidesOfEquality(condition);
      if (auto term = sides ? InEquality(*sides, clauses) : std::nullopt) return term;
    }
    return std::nullopt;
  }

  // Unlike `SqlToken::Name`, does not take a keyword for a name.
  const Column* ColumnNamed(const SqlToken& token) const {
    const std::string name = token.Name();
    const bool is_name = token.kind == SqlToken::Kind::kQuotedName ||
                         (token.text == name && name != "true" && name != "false");
    return is_name ? table_.Find(name) : nullptr;
  }

  // Without its values, if the tokens are one of the row's columns, perhaps with a harmless cast.
  std::optional<PolicyTerm> TermFor(Tokens tokens, bool in_subquery) const {
    const size_t length = in_subquery ? 3 : 1;
    std::string_view cast;
    if (tokens.size() > length + 2 && IsBracketed(tokens.first(length + 2))) {
      cast = TextOf(tokens.subspan(length + 2));
      tokens = tokens.subspan(1, length);
    }
    if (tokens.size() != length ||
        (in_subquery && (tokens[0].text != table_.bare_name || tokens[1].text != "."))) {
      return std::nullopt;
    }
    const Column* const column = ColumnNamed(tokens.back());
    if (column == nullptr || !column->deterministic) return std::nullopt;
    const ValueKind kind = column->kind;
    const bool prints_as_text =
        kind == ValueKind::kText || kind == ValueKind::kInteger || kind == ValueKind::kHex;
    if (prints_as_text && cast == "::text") {
      return PolicyTerm{column->name, "", "text", kind != ValueKind::kText};
    }
    if ((!prints_as_text && kind != ValueKind::kEnum) ||
        (!cast.empty() && cast != Cat("::", column->type))) {
      return std::nullopt;
    }
    // The widest integer cannot overflow.
    return PolicyTerm{column->name, "", kind == ValueKind::kInteger ? "bigint" : column->type};
  }

  // If this misses a mention, the term's query fails, and the term is not used.
  bool MentionsRow(Tokens tokens) const {
    for (size_t at = 0; at < tokens.size(); ++at) {
      const std::string_view before = at > 0 ? tokens[at - 1].text : "";
      const std::string_view after = at + 1 < tokens.size() ? tokens[at + 1].text : "";
      if (before == "." || before == ":" || before == "AS" || after == "(") continue;
      if (after == "." ? tokens[at].text == table_.bare_name : ColumnNamed(tokens[at]) != nullptr) {
        return true;
      }
    }
    return false;
  }

  const Table& table_;
};

}  // namespace

std::vector<Requirement> FindRequirements(std::string_view sql, const Table& table) {
  const absl::StatusOr<std::vector<SqlToken>> tokens = SplitSql(sql);
  if (!tokens.ok()) return {};
  std::vector<Requirement> found = TermFinder(table).InAnd(*tokens, 0);
  found.resize(std::min(found.size(), kMostRequirements));
  return found;
}

}  // namespace pgrt::internal
