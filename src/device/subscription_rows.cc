#include "device/subscription_rows.h"

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "base/json.h"
#include "base/status.h"

namespace pgrt::internal {
namespace {

// The trigger that completes a row takes half the time of subscribing. The device's own role is
// trusted to complete an ordinary row itself.
std::string RowJson(const NewRow& row, bool trusted) {
  const SubscriptionSpec& spec = *row.spec;
  const SubscriptionSpec enforced = CanonicalSpec(*row.filter);
  const Table& table = *row.filter->shape->table;
  std::vector<std::string_view> ops;
  ops.reserve(enforced.ops.size());
  for (const Op op : enforced.ops) ops.push_back(OpName(op));

  JsonObject json;
  json.String("id", row.id)
      .String("worker_device_id", *row.device_id)
      .String("topic",
              Cat(table.topic, ".", ops.size() == 1 ? absl::AsciiStrToUpper(ToAbsl(ops[0])) : "*"))
      .Integer("table_id", table.id)
      .Bool("initial", spec.initial)
      .String("type", spec.type.empty() ? kDefaultType : spec.type)

      .Integer("epoch", row.start->epoch)
      .String("seen", row.start->base.ToText());
  const bool completed = trusted && spec.name.empty() && spec.additional_data.empty();
  const std::string input = completed ? InputCondition(*row.filter) : "{}";
  if (input != "{}") {
    json.Raw("additional_data", JsonObject().Raw("inputCondition", input).Finish());
  } else {
    json.Raw("additional_data", spec.additional_data.empty() ? "{}" : spec.additional_data);
  }
  json.Bool("completed", completed);
  if (!ops.empty()) json.Raw("ops", JsonStrings(ops));
  if (!enforced.condition.empty()) json.Raw("condition", enforced.condition);
  if (!enforced.fields.empty()) json.Raw("diff_only_fields", JsonStrings(enforced.fields));
  if (!enforced.columns.empty()) json.Raw("columns", JsonStrings(enforced.columns));
  if (!spec.conditions_sql.empty()) {
    json.String("conditions_sql", spec.conditions_sql)
        .Raw("conditions_params", JsonStrings(spec.conditions_params));
  }
  if (!spec.settings.empty()) {
    JsonObject settings;
    for (const auto& setting : spec.settings) settings.String(setting.first, setting.second);
    json.Raw("settings", settings.Finish());
  }
  if (!spec.name.empty()) {
    json.String("name", spec.name).String("position", row.start->Encode());
    if (!spec.condition.empty()) json.Raw("written_condition", spec.condition);
  }
  return json.Finish();
}

// The rows share an identity, and whether they have SQL.
Transaction InsertTransaction(const Context& context, std::span<const NewRow* const> rows) {
  const Identity& identity = *rows.front()->filter->identity;
  const bool own = identity.role == context.login_role;
  const std::string columns = Cat(
      "id, worker_device_id, name, topic, table_id, ops, condition, written_condition, "
      "diff_only_fields, columns, initial, settings, type, additional_data, epoch, seen, position",
      rows.front()->spec->conditions_sql.empty() ? "" : ", conditions_sql, conditions_params",
      own ? ", completed" : "");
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
  insert.patience = context.condition_timeout() + Millis(rows.size());
  insert.statements.push_back(ActAs(identity, own ? Millis(0) : insert.patience));
  insert.statements.push_back(
      {Cat("INSERT INTO postg_realtime.", own ? "all_subscriptions (" : "subscriptions (", columns,
           ") SELECT ", columns,
           " FROM pg_catalog.json_populate_recordset(NULL::postg_realtime.subscriptions, $1)"),
       {Cat("[", Join(rows, ",", [own](const NewRow* row) { return RowJson(*row, own); }), "]")}});
  return insert;
}

absl::Status ExplainRefusal(const Context& context, const NewRow& row, const absl::Status& cause) {
  const std::string& role = row.filter->identity->role;
  // Another process has taken the name just now, so the next try will find it.
  if (absl::IsAlreadyExists(cause)) return absl::UnavailableError(cause.message());
  if (IsTransient(cause) || role == context.login_role) return cause;
  const std::string remedy =
      row.spec->conditions_sql.empty()
          ? Cat("The role must be among subscribable_roles, and a policy must allow this condition "
                "and these settings, such as: CREATE POLICY may_subscribe ON "
                "postg_realtime.subscriptions TO ",
                QuoteIdentifier(role),
                " USING (additional_data->'inputCondition'->>'orgId' = "
                "current_setting('app.org_id'))")
          : "Subscribable roles may not store conditions_sql; use condition";
  return Restate(
      cause, absl::StatusCode::kPermissionDenied,
      Cat("role ", role, " may not make this subscription: ", Message(cause), ". ", remedy));
}

}  // namespace

void InsertRows(const Context& context, Connection& connection, const std::vector<NewRow>& rows) {
  std::map<std::pair<const Identity*, bool>, std::vector<const NewRow*>> groups;
  for (const NewRow& row : rows) {
    groups[{row.filter->identity.get(), row.spec->conditions_sql.empty()}].push_back(&row);
  }
  std::vector<Bisection> inserts;
  for (const auto& group : groups) {
    const std::span<const NewRow* const> all = group.second;
    const auto make = [&context, all](size_t first, size_t count) {
      return InsertTransaction(context, all.subspan(first, count));
    };
    const auto done = [&context, all](size_t first, size_t count,
                                      const absl::StatusOr<Result>& result) {
      if (result.ok()) return;
      for (const NewRow* row : all.subspan(first, count)) {
        *row->status = ExplainRefusal(context, *row, result.status());
      }
    };
    inserts.push_back({all.size(), make, done});
  }
  RunBisecting(connection, inserts);
}

Transaction SelectStoredRows(const std::string& device_id, const SubscriptionSpec* spec) {
  return Transaction::Read({{
      "SELECT id, name, table_id, spec, awaits_initial, epoch, seen, position, "
      "written_condition = $3::jsonb, "
      "coalesce(spec->'additional_data', '{}') = coalesce($4::jsonb, '{}') - 'inputCondition' "
      "FROM postg_realtime.permanent_subscriptions($1, $2)",
      {device_id, spec ? spec->name : Param(), spec ? Param::NullIfEmpty(spec->condition) : Param(),
       spec ? Param::NullIfEmpty(spec->additional_data) : Param()},
  }});
}

absl::StatusOr<std::vector<StoredRow>> ParseStoredRows(const absl::StatusOr<Result>& result) {
  PGRT_RETURN_IF_ERROR(result.status());
  std::vector<StoredRow> rows;
  for (int row = 0; row < result->rows(); ++row) {
    PGRT_ASSIGN_OR_RETURN(Snapshot seen, Snapshot::Parse(result->Text(row, 6)));
    // The token adds a window's progress. Without it, more is delivered again but nothing lost.
    Position position{.epoch = result->Integer(row, 5), .base = std::move(seen)};
    const auto exact = Position::Decode(result->Text(row, 7));
    if (exact.ok() && exact->epoch == position.epoch) position.Add(*exact);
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
