#include "catalog/table.h"

#include <algorithm>
#include <utility>

#include "base/json.h"
#include "base/status.h"
#include "pg/statement.h"

namespace pgrt::internal {
namespace {

ValueKind KindNamed(std::string_view name) {
  using Kind = ValueKind;
  static constexpr std::pair<std::string_view, Kind> kKinds[] = {
      {"int2", Kind::kInteger},      {"int4", Kind::kInteger},        {"int8", Kind::kInteger},
      {"numeric", Kind::kNumeric},   {"float4", Kind::kFloat},        {"float8", Kind::kFloat},
      {"bool", Kind::kBool},         {"text", Kind::kText},           {"varchar", Kind::kText},
      {"bpchar", Kind::kPaddedText}, {"enum", Kind::kEnum},           {"uuid", Kind::kHex},
      {"bytea", Kind::kHex},         {"date", Kind::kTime},           {"time", Kind::kTime},
      {"timestamp", Kind::kTime},    {"timestamptz", Kind::kTime},    {"json", Kind::kJson},
      {"jsonb", Kind::kJson},        {"container", Kind::kContainer},
  };
  for (const auto& entry : kKinds) {
    if (entry.first == name) return entry.second;
  }
  return Kind::kOther;
}

ValueKind BoundKindOf(std::string_view range) {
  if (range == "int4range" || range == "int8range") return ValueKind::kInteger;
  if (range == "numrange") return ValueKind::kNumeric;
  const bool of_time = range == "daterange" || range == "tsrange" || range == "tstzrange";
  return of_time ? ValueKind::kTime : ValueKind::kOther;
}

ValueKind ElementKindNamed(std::string_view name) {
  const ValueKind kind = KindNamed(name);
  const bool prints_otherwise = kind == ValueKind::kBool || kind >= ValueKind::kTime;
  return prints_otherwise ? ValueKind::kOther : kind;
}

Column ParseColumn(const Json& json) {
  Column column;
  column.name = json["name"].text;
  column.number = json["number"].integer();
  column.camel = json["camel"].text;
  column.type = json["type"].text;
  column.collation = json["collation"].text;
  column.kind = KindNamed(json["kind"].text);
  column.deterministic = column.collation.empty() || json["deterministic"].is_true();
  column.bytewise = column.collation.empty() || json["bytewise"].is_true();
  column.captured = json["captured"].is_true();
  column.json_cast = json["json_cast"].is_true();
  column.bound_kind = BoundKindOf(json["kind"].text);
  if (column.deterministic && !column.json_cast) {
    column.element_kind = ElementKindNamed(json["element"].text);
  }
  column.labels = json["labels"].strings();
  for (const Json& own : json["operators"].items) column.operator_schemas[own.key] = own.text;
  return column;
}

}  // namespace

std::string Column::Definition() const {
  return Cat(QuoteIdentifier(name), " ", type, collation.empty() ? "" : " COLLATE ", collation);
}

const Column* Table::Find(std::string_view column) const {
  const auto found = std::find_if(columns.begin(), columns.end(),
                                  [&](const Column& own) { return own.name == column; });
  return found == columns.end() ? nullptr : &*found;
}

absl::StatusOr<const Column*> Table::Resolve(std::string_view spelling) const {
  const Column* column = Find(spelling);
  for (const Column& own : columns) {
    if (column == nullptr && !own.camel.empty() && own.camel == spelling) column = &own;
  }
  if (column == nullptr) {
    return absl::NotFoundError(Cat("table ", name, " has no column ", JsonString(spelling),
                                   "; use one of ", Join(OfferedNames(), ", ")));
  }
  PGRT_RETURN_IF_ERROR(column->withheld);
  return column;
}

std::vector<std::string_view> Table::OfferedNames() const {
  std::vector<std::string_view> names;
  for (const Column& column : columns) {
    if (column.offered()) names.emplace_back(column.name);
  }
  return names;
}

Table Table::Parse(int32_t id, const Json& description) {
  Table table;
  table.id = id;
  table.name = description["name"].text;
  table.bare_name = description["bare_name"].text;
  table.topic = description["topic"].text;
  table.row_filter = description["row_filter"].text;
  table.key = description["key"].strings();
  table.has_name_tags = description["has_name_tags"].is_true();
  table.captures_context = description["captures_context"].is_true();
  for (const Json& json : description["columns"].items) {
    Column& column = table.columns.emplace_back(ParseColumn(json));
    if (column.captured) continue;
    column.withheld = absl::FailedPreconditionError(
        Cat("column ", JsonString(column.name), " of ", table.name,
            " is not captured; add it to the columns of make_subscribable"));
  }
  return table;
}

}  // namespace pgrt::internal
