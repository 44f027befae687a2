#include "match/table.h"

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
  column.readable = json["readable"].is_true();
  column.labels = json["labels"].strings();
  for (const Json& own : json["operators"].items) column.operator_schemas[own.key] = own.text;
  return column;
}

absl::StatusOr<Policy> ParsePolicy(const Json& json, const Table& table) {
  const Json& exact = json["exact"];
  Policy policy{.sql = exact["sql"].text,
                .reads_whole_row = exact["columns"].is(Json::Type::kNull),
                .columns = exact["columns"].strings(),
                .version = json["version"].text,
                .current_only = json["current_only"].is_true(),
                .warning = json["warning"].text};
  if (policy.reads_whole_row) {
    for (const Column& column : table.columns) policy.columns.push_back(column.name);
  }
  for (const std::string& name : policy.columns) {
    const Column* column = table.Find(name);
    if (column == nullptr || !column->captured) {
      return absl::PermissionDeniedError(
          Cat("a policy of ", table.name, " reads column ", JsonString(name),
              ", which is not captured; add it to the columns of make_subscribable"));
    }
  }
  return policy;
}

std::vector<std::string_view> ReadableNames(const Table& table) {
  std::vector<std::string_view> names;
  for (const Column& column : table.columns) {
    if (column.readable && column.captured) names.emplace_back(column.name);
  }
  return names;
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
                                   "; use one of ", Join(ReadableNames(*this), ", ")));
  }
  if (!column->readable) {
    return absl::PermissionDeniedError(Cat("role ", role, " may not read column ",
                                           JsonString(column->name), " of ", name,
                                           "; leave it out, or grant SELECT on it"));
  }
  if (!column->captured) {
    return absl::FailedPreconditionError(
        Cat("column ", JsonString(column->name), " of ", name,
            " is not captured; add it to the columns of make_subscribable"));
  }
  return column;
}

bool Table::SameAccess(const Table& other) const {
  return policy == other.policy && reads_all == other.reads_all &&
         names_reused_at == other.names_reused_at &&
         (reads_all || ReadableNames(*this) == ReadableNames(other));
}

absl::StatusOr<TableRef> ParseTable(int32_t id, std::string role, std::string_view description) {
  PGRT_ASSIGN_OR_RETURN(const Json json, Json::Parse(description));
  if (json["busy"].is_true()) return absl::UnavailableError("the table is locked; try again");
  if (!json["ended"].text.empty()) return absl::FailedPreconditionError(json["ended"].text);
  if (json["unknown_role"].is_true()) return absl::NotFoundError(json["denied"].text);
  if (!json["denied"].text.empty()) return absl::PermissionDeniedError(json["denied"].text);

  auto table = std::make_shared<Table>();
  table->id = id;
  table->role = std::move(role);
  table->name = json["name"].text;
  table->bare_name = json["bare_name"].text;
  table->topic = json["topic"].text;
  table->row_filter = json["row_filter"].text;
  table->row_security = json["row_security"].is_true();
  table->reads_all = json["reads_all"].is_true();
  for (const Json& column : json["columns"].items) table->columns.push_back(ParseColumn(column));
  table->key = json["key"].strings();
  if (!std::all_of(table->key.begin(), table->key.end(),
                   [&](const std::string& name) { return table->Resolve(name).ok(); })) {
    table->key.clear();
  }
  if (json["policy"].is(Json::Type::kObject)) {
    PGRT_ASSIGN_OR_RETURN(table->policy, ParsePolicy(json["policy"], *table));
  }
  if ((table->policy || !table->reads_all) && !json["names_reused_at"].text.empty()) {
    PGRT_ASSIGN_OR_RETURN(table->names_reused_at, Snapshot::Parse(json["names_reused_at"].text));
  }
  return table;
}

}  // namespace pgrt::internal
