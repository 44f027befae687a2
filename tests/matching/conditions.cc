#include "matching/conditions.h"

#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace pgrt::test {
namespace {

enum class Operand : uint8_t { kValue, kList, kPattern, kRegex, kKey, kKeys, kFlag, kPath };

struct Operator {
  const char* json;
  const char* sql;
  Operand operand;
};

std::vector<Operator> OperatorsOf(const ColumnType& type) {
  std::vector<Operator> operators = {
      {"_eq", "=", Operand::kValue},     {"_neq", "<>", Operand::kValue},
      {"_gt", ">", Operand::kValue},     {"_gte", ">=", Operand::kValue},
      {"_lt", "<", Operand::kValue},     {"_lte", "<=", Operand::kValue},
      {"_in", "IN", Operand::kList},     {"_nin", "NOT IN", Operand::kList},
      {"_is_null", "IS", Operand::kFlag}};
  if (type.has_like) {
    operators.insert(operators.end(), {{"_like", "LIKE", Operand::kPattern},
                                       {"_nlike", "NOT LIKE", Operand::kPattern},
                                       {"_ilike", "ILIKE", Operand::kPattern},
                                       {"_nilike", "NOT ILIKE", Operand::kPattern},
                                       {"_regex", "~", Operand::kRegex},
                                       {"_nregex", "!~", Operand::kRegex},
                                       {"_iregex", "~*", Operand::kRegex},
                                       {"_niregex", "!~*", Operand::kRegex}});
  }
  if (!type.has_contains) return operators;
  operators.push_back({"_contains", "@>", Operand::kValue});
  operators.push_back({"_contained_in", "<@", Operand::kValue});
  if (type.declaration != "jsonb") {
    operators.push_back({"_overlaps", "&&", Operand::kValue});
    return operators;
  }
  operators.insert(operators.end(), {{"_has_key", "?", Operand::kKey},
                                     {"_has_keys_any", "?|", Operand::kKeys},
                                     {"_has_keys_all", "?&", Operand::kKeys},
                                     {"_at", "#>", Operand::kPath}});
  return operators;
}

const std::vector<Sample>& SamplesFor(Operand operand, const ColumnType& type) {
  switch (operand) {
    case Operand::kPattern:
      return LikePatterns();
    case Operand::kRegex:
      return RegexPatterns();
    case Operand::kKey:
      return Keys();
    case Operand::kKeys:
      return KeyLists();
    default:
      return type.samples;
  }
}

// Collects the parts of a list, an object or a conjunction in both spellings.
struct Parts {
  void Add(const std::string& json_part, const std::string& sql_part) {
    json.push_back(json_part);
    sql.push_back(sql_part);
  }
  std::string JsonArray() const { return absl::StrCat("[", absl::StrJoin(json, ","), "]"); }
  std::string JsonObject() const { return absl::StrCat("{", absl::StrJoin(json, ","), "}"); }
  std::string Sql(const char* separator, const char* if_empty) const {
    return sql.empty() ? if_empty : absl::StrCat("(", absl::StrJoin(sql, separator), ")");
  }

  std::vector<std::string> json;
  std::vector<std::string> sql;
};

PairedCondition ApplyAtPath(const TypedColumn& column, Dice& dice);

// Returns a member of a column's object, such as `"_gt":3`.
PairedCondition ApplyOperator(const TypedColumn& column, const Operator& op, Dice& dice) {
  if (op.operand == Operand::kPath) return ApplyAtPath(column, dice);
  const auto paired = [&](const std::string& json, const std::string& sql) {
    return PairedCondition{absl::StrCat("\"", op.json, "\":", json),
                           absl::StrCat(column.name, " ", op.sql, " ", sql)};
  };
  if (op.operand == Operand::kFlag) {
    return dice.OneIn(2) ? paired("true", "NULL") : paired("false", "NOT NULL");
  }
  if (op.operand != Operand::kList) {
    const Sample& sample = dice.Pick(SamplesFor(op.operand, *column.type));
    return paired(sample.json, sample.sql);
  }
  Parts list;
  for (size_t left = dice.Below(5); left > 0; --left) {
    // Under `_at`, null is JSON's own.
    const Sample null = {column.name.starts_with('(') ? "'null'" : "NULL", "null"};
    const Sample sample = dice.OneIn(10) ? null : dice.Pick(column.type->samples);
    list.Add(sample.json, sample.sql);
  }
  PairedCondition result = paired(list.JsonArray(), list.Sql(",", ""));
  // SQL has no empty list.
  if (list.sql.empty()) result.sql = std::string_view(op.sql) == "IN" ? "false" : "true";
  return result;
}

PairedCondition ApplyAtPath(const TypedColumn& column, Dice& dice) {
  ColumnType inner = *column.type;
  inner.has_like = true;
  inner.samples.insert(inner.samples.end(),
                       {{"'null'", "null"}, {"'2'", "2"}, {"'\"é\"'", "\"é\""}});
  std::vector<Operator> operators = OperatorsOf(inner);
  operators.pop_back();
  const Sample& path = dice.Pick(Paths());
  Parts parts;
  for (const Operator* op : std::set{&dice.Pick(operators), &dice.Pick(operators)}) {
    const bool on_text = op->operand == Operand::kPattern || op->operand == Operand::kRegex;
    const std::string value =
        absl::StrCat("(", column.name, on_text ? " #>> " : " #> ", path.sql, ")");
    const PairedCondition part = ApplyOperator({value, &inner}, *op, dice);
    parts.Add(part.json, part.sql);
    if (!dice.OneIn(4)) break;
  }
  parts.json.push_back("\"path\":" + path.json);
  return {"\"_at\":" + parts.JsonObject(), parts.Sql(" AND ", "true")};
}

// Returns what follows a column's key: null, a plain value or an object of operators.
PairedCondition RandomColumnTest(const TypedColumn& column, Dice& dice) {
  if (dice.OneIn(15)) return {"null", absl::StrCat(column.name, " IS NULL")};
  const Sample& plain = dice.Pick(column.type->samples);
  if (dice.OneIn(4) && plain.json.front() != '{') {
    return {plain.json, absl::StrCat(column.name, " = ", plain.sql)};
  }
  const std::vector<Operator> operators = OperatorsOf(*column.type);
  std::set<const Operator*> chosen = {&dice.Pick(operators)};
  if (dice.OneIn(4)) chosen.insert(&dice.Pick(operators));
  Parts parts;
  for (const Operator* op : chosen) {
    const PairedCondition part = ApplyOperator(column, *op, dice);
    parts.Add(part.json, part.sql);
  }
  return {parts.JsonObject(), parts.Sql(" AND ", "true")};
}

PairedCondition RandomMember(const std::string& key, const std::vector<TypedColumn>& columns,
                             int depth, Dice& dice) {
  if (key == "_not") {
    const PairedCondition inner = RandomCondition(columns, depth - 1, dice);
    return {inner.json, absl::StrCat("(NOT ", inner.sql, ")")};
  }
  Parts branches;
  for (size_t left = dice.OneIn(12) ? 0 : 1 + dice.Below(3); left > 0; --left) {
    const PairedCondition branch = RandomCondition(columns, depth - 1, dice);
    branches.Add(branch.json, branch.sql);
  }
  return {branches.JsonArray(),
          key == "_or" ? branches.Sql(" OR ", "false") : branches.Sql(" AND ", "true")};
}

}  // namespace

std::vector<PairedCondition> EveryOperator(const TypedColumn& column, Dice& dice) {
  std::vector<PairedCondition> conditions;
  for (const Operator& op : OperatorsOf(*column.type)) {
    const int count = op.operand == Operand::kPath ? 100 : op.operand >= Operand::kPattern ? 4 : 2;
    for (int left = count; left > 0; --left) {
      const PairedCondition test = ApplyOperator(column, op, dice);
      conditions.push_back({absl::StrCat("{\"", column.name, "\":{", test.json, "}}"), test.sql});
    }
  }
  return conditions;
}

PairedCondition RandomCondition(const std::vector<TypedColumn>& columns, int depth, Dice& dice) {
  static constexpr const char* kConnectives[] = {"_and", "_or", "_or", "_not"};
  std::set<std::string> used_keys;
  Parts members;
  for (size_t left = dice.OneIn(3) ? 2 : 1; left > 0; --left) {
    const TypedColumn& column = dice.Pick(columns);
    const bool nests = depth > 0 && dice.OneIn(2);
    const std::string key = nests ? dice.Pick(kConnectives) : column.name;
    if (!used_keys.insert(key).second) continue;
    const PairedCondition member =
        nests ? RandomMember(key, columns, depth, dice) : RandomColumnTest(column, dice);
    members.Add(absl::StrCat("\"", key, "\":", member.json), member.sql);
  }
  return {members.JsonObject(), members.Sql(" AND ", "true")};
}

}  // namespace pgrt::test
