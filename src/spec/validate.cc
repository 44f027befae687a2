#include "spec/validate.h"

#include "base/json.h"
#include "base/status.h"
#include "spec/limits.h"
#include "spec/live_spec.h"

namespace pgrt::internal {
namespace {

absl::Status ValidateTexts(const SubscriptionSpec& spec) {
  size_t bytes = 0;
  bool storable = true;
  const auto add = [&](const std::string& text) {
    bytes += text.size();
    storable = storable && IsStorableText(text);
  };
  for (const std::string* text :
       {&spec.table, &spec.condition, &spec.conditions_sql, &spec.name, &spec.role, &spec.type,
        &spec.additional_data, &spec.order_by, &spec.aggregate, &spec.include, &spec.where_sql}) {
    add(*text);
  }
  for (const auto* list :
       {&spec.conditions_params, &spec.fields, &spec.columns, &spec.key, &spec.where_params}) {
    if (list->size() > kMaxListLength) {
      return Invalid("a list in the spec has more items than the limit of ", kMaxListLength);
    }
    for (const std::string& text : *list) add(text);
  }
  for (const auto& setting : spec.settings) {
    add(setting.first);
    add(setting.second);
  }
  if (bytes > kMaxSpecBytes) {
    return Invalid("the spec is larger than the limit of ", kMaxSpecBytes, " bytes");
  }
  if (!storable) return Invalid("the spec holds text that is not UTF-8, or a NUL character");
  return absl::OkStatus();
}

absl::Status ValidateSqlKeys(const SubscriptionSpec& spec) {
  if (spec.conditions_sql.empty() && !spec.conditions_params.empty()) {
    return Invalid("conditions_params needs conditions_sql");
  }
  if (spec.where_sql.empty() && !spec.where_params.empty()) {
    return Invalid("where_params needs where_sql");
  }
  if (!spec.where_sql.empty() && !spec.conditions_sql.empty()) {
    return Invalid("where_sql and conditions_sql exclude each other; write all of it in one");
  }
  if (spec.where_params.size() > kMaxWhereParams) {
    return Invalid("where_params has more items than the limit of ", kMaxWhereParams,
                   "; pass a list as one array");
  }
  return absl::OkStatus();
}

absl::Status ValidateSharing(const SubscriptionSpec& spec) {
  if (spec.name.empty() && (spec.shared || spec.replace)) {
    return Invalid(spec.shared ? "shared" : "replace", " needs a name");
  }
  if (spec.partitions < 0 || spec.partitions > kMaxPartitions) {
    return Invalid("partitions must be a whole number from 1 to ", kMaxPartitions);
  }
  if (spec.partitions > 0 && !spec.shared) return Invalid("partitions needs shared");
  if (spec.partitions > 1 && spec.marks) {
    return Invalid("marks and partitions exclude each other, as replicas divide a transaction");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Condition> ValidateSpec(const SubscriptionSpec& spec) {
  PGRT_RETURN_IF_ERROR(ValidateTexts(spec));
  if (spec.table.empty()) return Invalid("the spec needs a table, such as \"app.contacts\"");
  const bool live = IsLive(spec);
  if (spec.initial && !spec.after.empty() && !live) {
    return Invalid("initial and after exclude each other; resume with after alone");
  }
  PGRT_RETURN_IF_ERROR(ValidateSqlKeys(spec));
  if (spec.name.size() > kMaxNameBytes) {
    return Invalid("name is longer than the limit of ", kMaxNameBytes, " bytes");
  }
  PGRT_RETURN_IF_ERROR(ValidateSharing(spec));
  for (const Op op : spec.ops) {
    if (op < Op::kInsert || op > Op::kTruncate) {
      return Invalid("ops takes insert, update, delete and truncate, but not ", OpName(op));
    }
  }
  if (spec.settings.size() > kMaxSettings) {
    return Invalid("the spec has more settings than the limit of ", kMaxSettings);
  }
  for (const auto& setting : spec.settings) {
    if (setting.first.find('.') == std::string::npos) {
      return Invalid("the name of the setting ", JsonString(setting.first),
                     " must contain a dot, as in \"app.org_id\"");
    }
  }
  if (!spec.additional_data.empty()) {
    const auto data = Json::Parse(spec.additional_data);
    if (!data.ok()) return Invalid("bad additional_data: ", Message(data.status()));
    if (!data->is(Json::Type::kObject)) return Invalid("additional_data must be a JSON object");
  }
  PGRT_ASSIGN_OR_RETURN(Condition condition, Condition::Parse(spec.condition));
  if (live) PGRT_RETURN_IF_ERROR(LiveSpec::Parse(spec, condition).status());
  return condition;
}

}  // namespace pgrt::internal
