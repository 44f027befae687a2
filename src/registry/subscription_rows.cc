#include "registry/subscription_rows.h"

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "access/admission.h"
#include "base/json.h"
#include "base/status.h"

namespace pgrt::internal {
namespace {

// A row's values as text. An empty one is NULL, unless its column may be empty.
struct RowTexts {
  std::string id, device, name, topic, table_id, ops, condition, written_condition, fields, columns,
      initial, type, additional_data, epoch, seen, position, sql, params, completed, partitions,
      initial_done, context;
};

struct InsertedColumn {
  // Subscribable roles may not name the last two kinds.
  enum class When : uint8_t { kAlways, kWithSql, kTrusted };

  std::string_view name;
  std::string_view type;
  std::string RowTexts::* text;
  When when = When::kAlways;
  bool may_be_empty = false;
};

constexpr InsertedColumn kInsertedColumns[] = {
    {"id", "text", &RowTexts::id},
    {"worker_device_id", "text", &RowTexts::device, InsertedColumn::When::kAlways, true},
    {"name", "text", &RowTexts::name},
    {"topic", "text", &RowTexts::topic},
    {"table_id", "int4", &RowTexts::table_id},
    {"ops", "text[]", &RowTexts::ops},
    {"condition", "jsonb", &RowTexts::condition},
    {"written_condition", "jsonb", &RowTexts::written_condition},
    {"diff_only_fields", "text[]", &RowTexts::fields},
    {"columns", "text[]", &RowTexts::columns},
    {"initial", "bool", &RowTexts::initial},
    {"type", "text", &RowTexts::type},
    {"additional_data", "jsonb", &RowTexts::additional_data},
    {"epoch", "int8", &RowTexts::epoch},
    {"seen", "pg_snapshot", &RowTexts::seen},
    {"position", "text", &RowTexts::position},
    {"partitions", "int4", &RowTexts::partitions},
    {"initial_done", "bool", &RowTexts::initial_done},
    {"context", "bool", &RowTexts::context},
    {"conditions_sql", "text", &RowTexts::sql, InsertedColumn::When::kWithSql},
    {"conditions_params", "text[]", &RowTexts::params, InsertedColumn::When::kWithSql},
    {"completed", "bool", &RowTexts::completed, InsertedColumn::When::kTrusted},
};

// The trigger that completes a row would double the server's work. So if the role is `trusted`,
// being the device's own, an ordinary row is completed here.
RowTexts TextsOf(const NewRow& row, bool trusted) {
  const SubscriptionSpec& spec = *row.spec;
  SubscriptionSpec enforced = CanonicalSpec(*row.filter);
  const Table& table = *row.filter->shape->table;
  std::vector<std::string_view> ops;
  ops.reserve(enforced.ops.size());
  for (const Op op : enforced.ops) ops.push_back(OpName(op));
  const auto list = [](const auto& items) { return items.empty() ? "" : ArrayLiteral(items); };
  const bool permanent = !spec.name.empty();
  const bool completed =
      trusted && !permanent && spec.additional_data.empty() && !table.has_name_tags;
  std::string additional_data = spec.additional_data.empty() ? "{}" : spec.additional_data;
  if (const std::string input = completed ? InputCondition(*row.filter) : "{}"; input != "{}") {
    additional_data = Cat("{\"inputCondition\":", input, "}");
  }
  return {
      .id = row.id,
      .device = spec.shared ? "" : *row.device_id,
      .name = spec.name,
      .topic = Cat(table.topic, ".", ops.size() == 1 ? absl::AsciiStrToUpper(ToAbsl(ops[0])) : "*"),
      // A view has no id.
      .table_id = table.id == 0 ? "" : Cat(table.id),
      .ops = list(ops),
      .condition = std::move(enforced.condition),
      .written_condition = permanent ? spec.condition : "",
      .fields = list(enforced.fields),
      .columns = list(enforced.columns),
      .initial = spec.initial ? "t" : "f",
      .type = spec.type.empty() ? kDefaultType : spec.type,
      .additional_data = std::move(additional_data),
      .epoch = Cat(row.start->epoch),
      .seen = row.start->base.ToText(),
      .position = permanent ? row.start->Encode() : "",
      .sql = spec.conditions_sql,
      .params = ArrayLiteral(spec.conditions_params),
      .completed = completed ? "t" : "f",
      .partitions = spec.partitions > 1 ? Cat(spec.partitions) : "",
      .initial_done = row.replaced != nullptr && !row.replaced->awaits_initial ? "t" : "f",
      .context = spec.context ? "t" : "f",
  };
}

// A column that is the same in all rows is sent once, and any other as an array.
Statement InsertStatement(std::span<const NewRow* const> rows, const Admission& admission) {
  const bool trusted = admission.trusted();
  std::vector<RowTexts> texts;
  texts.reserve(rows.size());
  for (const NewRow* row : rows) texts.push_back(TextsOf(*row, trusted));

  const Identity& identity = *rows.front()->identity;
  Statement insert;
  insert.params.push_back(identity.settings.empty() ? Param() : identity.SettingsJson());
  std::vector<std::string> arrays;
  std::string names = "settings";
  std::string values = "$1::pg_catalog.jsonb";
  for (const InsertedColumn& column : kInsertedColumns) {
    if ((column.when == InsertedColumn::When::kWithSql && texts.front().sql.empty()) ||
        (column.when == InsertedColumn::When::kTrusted && !trusted)) {
      continue;
    }
    std::vector<std::string_view> own;
    own.reserve(texts.size());
    for (const RowTexts& row : texts) own.emplace_back(row.*column.text);
    const bool shared = std::equal(own.begin() + 1, own.end(), own.begin());
    insert.params.push_back(shared ? Param::NullIfEmpty(texts.front().*column.text)
                                   : Param::TextArray(own));
    const std::string param = Cat("$", insert.params.size());
    Append(names, ", ", column.name);
    const std::string value = shared ? param : Cat("nullif(r.", column.name, ", '')");
    Append(values, ", ", column.may_be_empty ? Cat("coalesce(", value, ", '')") : value,
           "::pg_catalog.", column.type);
    if (shared) continue;
    arrays.push_back(Cat("pg_catalog.unnest(", param, "::pg_catalog.text[]) AS ", column.name));
  }
  insert.sql = Cat("INSERT INTO ", admission.relation(), " (", names, ") SELECT ", values,
                   " FROM (SELECT ", Join(arrays, ", "), ") r");
  return insert;
}

// The rows share an identity, and whether they have SQL.
Transaction InsertTransaction(const Context& context, std::span<const NewRow* const> rows) {
  const Admission admission(*rows.front()->identity, context.login_role);
  std::vector<std::string_view> retried;
  bool temporary = true;
  for (const NewRow* row : rows) {
    if (row->may_exist && row->spec->name.empty()) retried.emplace_back(row->id);
    temporary = temporary && row->spec->name.empty();
  }

  Transaction insert = Transaction::Write({});
  if (temporary) insert.statements.push_back({"SET LOCAL synchronous_commit = off"});
  if (!retried.empty()) {
    insert.statements.push_back(
        {"DELETE FROM postg_realtime.all_subscriptions WHERE id = ANY ($1::text[])",
         {Param::TextArray(retried)}});
  }
  std::vector<std::string_view> replaced;
  for (const NewRow* row : rows) {
    if (row->replaced == nullptr) continue;
    replaced.emplace_back(row->replaced->id);
    insert.statements.push_back({"SELECT postg_realtime.pass_on_leases($1, $2, $3)",
                                 {row->spec->name, row->replaced->id, row->id}});
  }
  insert.patience = context.condition_timeout() + Millis(rows.size());
  insert.statements.push_back(admission.Act(
      insert.patience + (admission.trusted() ? context.network_timeout() / 2 : Millis(0))));
  // As the subscriber, so that a role can replace only what it could delete.
  if (!replaced.empty()) {
    insert.statements.push_back(
        {Cat("DELETE FROM ", admission.relation(),
             " WHERE id OPERATOR(pg_catalog.=) ANY ($1::pg_catalog.text[])"),
         {Param::TextArray(replaced)}});
  }
  insert.statements.push_back(InsertStatement(rows, admission));
  // No subscriber may store SQL, which a device would later run.
  for (const NewRow* row : rows) {
    const SubscriptionSpec& spec = *row->spec;
    if (spec.name.empty() || spec.where_sql.empty()) continue;
    insert.statements.push_back(
        {"SELECT pg_catalog.set_config('role', $1, true)", {context.login_role}});
    insert.statements.push_back({"SELECT postg_realtime.store_where_sql($1, $2, $3)",
                                 {row->id, spec.where_sql, ArrayLiteral(spec.where_params)}});
  }
  return insert;
}

absl::Status ExplainRefusal(const Context& context, const NewRow& row, const absl::Status& cause) {
  if (absl::IsAlreadyExists(cause) && row.replaced != nullptr &&
      row.identity->role != context.login_role) {
    return absl::PermissionDeniedError(Cat(
        "role ", row.identity->role, " may not replace subscription ", JsonString(row.spec->name),
        ", which has another role or other settings; delete it first"));
  }
  // Another process has taken the name just now, so the next try will find it.
  if (absl::IsAlreadyExists(cause)) return absl::UnavailableError(cause.message());
  return Admission(*row.identity, context.login_role)
      .ExplainRefusal(cause, !row.spec->conditions_sql.empty());
}

Bisection Inserting(const Context& context, std::span<const NewRow* const> rows) {
  const auto make = [&context, rows](size_t first, size_t count) {
    return InsertTransaction(context, rows.subspan(first, count));
  };
  const auto done = [&context, rows](size_t first, size_t count,
                                     const absl::StatusOr<Result>& result) {
    if (result.ok()) return;
    for (const NewRow* row : rows.subspan(first, count)) {
      *row->status = ExplainRefusal(context, *row, result.status());
    }
  };
  return {rows.size(), make, done};
}

}  // namespace

void InsertRows(const Context& context, Session& session, const std::vector<NewRow>& rows) {
  std::map<std::pair<const Identity*, bool>, std::vector<const NewRow*>> groups;
  for (const NewRow& row : rows) {
    groups[{row.identity, row.spec->conditions_sql.empty()}].push_back(&row);
  }
  // Fewer settings first, since a backend that has had some still suits those who set more.
  std::map<std::pair<size_t, SettingNames>, std::vector<std::span<const NewRow* const>>> rounds;
  for (const auto& group : groups) {
    const SettingNames names = group.first.first->setting_names();
    rounds[{names.size(), names}].emplace_back(group.second);
  }
  for (const auto& round : rounds) {
    std::vector<Bisection> inserts;
    for (const auto group : round.second) {
      Admission(*group.front()->identity, context.login_role).Prepare(session);
      inserts.push_back(Inserting(context, group));
    }
    RunBisecting(session.connection(), inserts);
  }
}

Transaction SelectStoredRows(const std::string& device_id, const SubscriptionSpec* spec) {
  std::vector<std::string_view> owners;
  if (spec != nullptr && spec->shared) owners.emplace_back("");
  if (spec == nullptr || !spec->shared || spec->replace) owners.emplace_back(device_id);
  if (spec == nullptr) owners.emplace_back("");
  return Transaction::Read({{
      "SELECT id, name, table_id, spec, awaits_initial, epoch, seen, position, "
      "written_condition = $3::jsonb, "
      "coalesce(spec->'additional_data', '{}') = coalesce($4::jsonb, '{}') - 'inputCondition' "
      "FROM pg_catalog.unnest($1::text[]) WITH ORDINALITY owners(owner, place), "
      "postg_realtime.permanent_subscriptions(owner, $2) ORDER BY place, name COLLATE \"C\"",
      {Param::TextArray(owners), spec ? spec->name : Param(),
       spec ? Param::NullIfEmpty(spec->condition) : Param(),
       spec ? Param::NullIfEmpty(spec->additional_data) : Param()},
  }});
}

absl::StatusOr<Position> StoredPosition(int64_t epoch, std::string_view seen,
                                        std::string_view token) {
  PGRT_ASSIGN_OR_RETURN(Snapshot base, Snapshot::Parse(seen));
  // The token adds a window's progress. Without it, more is delivered again but nothing lost.
  Position position{.epoch = epoch, .base = std::move(base)};
  const auto exact = Position::Decode(token);
  if (exact.ok() && exact->epoch == position.epoch) position.Add(*exact);
  return position;
}

absl::StatusOr<std::vector<StoredRow>> ParseStoredRows(const absl::StatusOr<Result>& result) {
  PGRT_RETURN_IF_ERROR(result.status());
  std::vector<StoredRow> rows;
  for (int row = 0; row < result->rows(); ++row) {
    PGRT_ASSIGN_OR_RETURN(
        Position position,
        StoredPosition(result->Integer(row, 5), result->Text(row, 6), result->Text(row, 7)));
    rows.push_back({
        .id = std::string(result->Text(row, 0)),
        .name = std::string(result->Text(row, 1)),
        .table_id = static_cast<int32_t>(result->Integer(row, 2)),
        .spec = SubscriptionSpec::FromJson(result->Text(row, 3)),
        .awaits_initial = result->Text(row, 4) == "t",
        .position = Share(std::move(position)),
        .same_written_condition = result->Text(row, 8) == "t",
        .same_additional_data = result->Text(row, 9) == "t",
    });
  }
  return rows;
}

}  // namespace pgrt::internal
