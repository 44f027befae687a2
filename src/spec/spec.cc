#include "pgrt/spec.h"

#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/json.h"
#include "base/status.h"
#include "spec/limits.h"
#include "spec/validate.h"

namespace pgrt {
namespace internal {
namespace {

template <typename Value>
using SpecMember = std::pair<std::string_view, Value SubscriptionSpec::*>;

constexpr SpecMember<std::string> kTextMembers[] = {
    {"table", &SubscriptionSpec::table},
    {"conditions_sql", &SubscriptionSpec::conditions_sql},
    {"after", &SubscriptionSpec::after},
    {"name", &SubscriptionSpec::name},
    {"role", &SubscriptionSpec::role},
    {"type", &SubscriptionSpec::type},
    {"where_sql", &SubscriptionSpec::where_sql},
};
constexpr SpecMember<std::string> kObjectMembers[] = {
    {"condition", &SubscriptionSpec::condition},
    {"additional_data", &SubscriptionSpec::additional_data},
    {"order_by", &SubscriptionSpec::order_by},
    {"aggregate", &SubscriptionSpec::aggregate},
    {"include", &SubscriptionSpec::include},
};
constexpr SpecMember<bool> kFlagMembers[] = {
    {"context", &SubscriptionSpec::context}, {"initial", &SubscriptionSpec::initial},
    {"marks", &SubscriptionSpec::marks},     {"live", &SubscriptionSpec::live},
    {"shared", &SubscriptionSpec::shared},   {"replace", &SubscriptionSpec::replace},
};
constexpr SpecMember<int64_t> kNumberMembers[] = {
    {"limit", &SubscriptionSpec::limit},
    {"refresh_ms", &SubscriptionSpec::refresh_ms},
    {"partitions", &SubscriptionSpec::partitions},
};
constexpr SpecMember<std::vector<std::string>> kListMembers[] = {
    {"conditions_params", &SubscriptionSpec::conditions_params},
    {"fields", &SubscriptionSpec::fields},
    {"columns", &SubscriptionSpec::columns},
    {"key", &SubscriptionSpec::key},
    {"where_params", &SubscriptionSpec::where_params},
};

bool IsScalar(const Json& json) {
  return json.is(Json::Type::kString) || json.is(Json::Type::kNumber) || json.is(Json::Type::kBool);
}

absl::StatusOr<std::vector<std::string>> ReadSpecList(const Json& member) {
  // Parameters are text, which people also write as bare numbers.
  const bool params = member.key == "conditions_params" || member.key == "where_params";
  bool valid = member.is(Json::Type::kArray);
  for (const Json& item : member.items) {
    valid = valid && (params ? IsScalar(item) : item.is(Json::Type::kString));
  }
  if (!valid) return Invalid(member.key, " must be an array of strings");
  if (member.items.empty() && !params) {
    return Invalid(member.key, " is empty; name at least one, or leave the key out");
  }
  return member.strings();
}

absl::Status ReadOps(const Json& member, std::vector<Op>& ops) {
  PGRT_ASSIGN_OR_RETURN(const std::vector<std::string> names, ReadSpecList(member));
  for (const std::string& name : names) {
    const size_t known = ops.size();
    for (const Op op : {Op::kInsert, Op::kUpdate, Op::kDelete, Op::kTruncate}) {
      if (absl::EqualsIgnoreCase(name, ToAbsl(OpName(op)))) ops.push_back(op);
    }
    if (ops.size() == known) {
      return Invalid("unknown op ", JsonString(name), "; use insert, update, delete or truncate");
    }
  }
  return absl::OkStatus();
}

absl::Status ReadSettings(const Json& member, SubscriptionSpec& spec) {
  if (!member.is(Json::Type::kObject)) return Invalid("settings must be a JSON object");
  for (const Json& setting : member.items) {
    if (!IsScalar(setting))
      return Invalid("setting ", JsonString(setting.key), " must be a string");
    spec.settings[setting.key] = setting.text;
  }
  return absl::OkStatus();
}

// A null member is an absent one, except for `role`: a missing role must not mean the device's own.
absl::Status ReadSpecMember(const Json& member, SubscriptionSpec& spec) {
  const bool absent = member.is(Json::Type::kNull);
  if (member.key == "role" && member.text.empty()) {
    return Invalid("role must name a role; leave the key out to act as the device's login role");
  }
  for (const auto& text : kTextMembers) {
    if (member.key != text.first) continue;
    if (!absent && !member.is(Json::Type::kString)) return Invalid(member.key, " must be a string");
    spec.*text.second = member.text;
    return absl::OkStatus();
  }
  for (const auto& object : kObjectMembers) {
    if (member.key != object.first) continue;
    if (!absent) spec.*object.second = member.Dump();
    return absl::OkStatus();
  }
  for (const auto& list : kListMembers) {
    if (member.key != list.first) continue;
    if (!absent) {
      PGRT_ASSIGN_OR_RETURN(spec.*list.second, ReadSpecList(member));
    }
    return absl::OkStatus();
  }
  if (member.key == "ops") return absent ? absl::OkStatus() : ReadOps(member, spec.ops);
  if (member.key == "settings") return absent ? absl::OkStatus() : ReadSettings(member, spec);
  for (const auto& flag : kFlagMembers) {
    if (member.key != flag.first) continue;
    if (!absent && !member.is(Json::Type::kBool))
      return Invalid(member.key, " must be true or false");
    spec.*flag.second = member.is_true();
    return absl::OkStatus();
  }
  for (const auto& number : kNumberMembers) {
    if (member.key != number.first) continue;
    spec.*number.second = member.is(Json::Type::kNumber) ? member.integer() : 0;
    if (absent || spec.*number.second > 0) return absl::OkStatus();
    return Invalid(member.key, " must be a whole number, 1 or more");
  }
  return Invalid(
      "unknown spec key ", JsonString(member.key),
      "; the keys are table, ops, condition, where_sql, where_params, conditions_sql, "
      "conditions_params, fields, "
      "columns, initial, after, name, role, settings, type, additional_data, context, marks, "
      "live, order_by, limit, aggregate, include, key, refresh_ms, shared, partitions and replace");
}

}  // namespace
}  // namespace internal

std::string_view OpName(Op op) {
  static constexpr std::string_view kNames[] = {"unknown",  "insert",  "update", "delete",
                                                "truncate", "initial", "enter",  "leave"};
  const auto index = static_cast<size_t>(op);
  return kNames[index < std::size(kNames) ? index : 0];
}

absl::StatusOr<SubscriptionSpec> SubscriptionSpec::FromJson(std::string_view json) {
  using internal::Json;
  if (json.size() > internal::kMaxSpecBytes) {
    return internal::Invalid("the spec is larger than the limit of ", internal::kMaxSpecBytes,
                             " bytes");
  }
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (json.starts_with(kByteOrderMark)) json.remove_prefix(kByteOrderMark.size());
  PGRT_ASSIGN_OR_RETURN(const Json object, Json::Parse(json));
  if (!object.is(Json::Type::kObject)) {
    return internal::Invalid("a spec must be a JSON object, such as {\"table\": \"app.contacts\"}");
  }
  SubscriptionSpec spec;
  for (const Json& member : object.items) {
    PGRT_RETURN_IF_ERROR(internal::ReadSpecMember(member, spec));
  }
  PGRT_RETURN_IF_ERROR(internal::ValidateSpec(spec).status());
  return spec;
}

std::string SubscriptionSpec::ToJson() const {
  internal::JsonObject object;
  for (const auto& text : internal::kTextMembers) {
    if (!(this->*text.second).empty()) object.String(text.first, this->*text.second);
  }
  if (!ops.empty()) {
    std::vector<std::string_view> names;
    names.reserve(ops.size());
    for (const Op op : ops) names.push_back(OpName(op));
    object.Raw("ops", internal::JsonStrings(names));
  }
  for (const auto& member : internal::kObjectMembers) {
    const std::string& text = this->*member.second;
    if (text.empty()) continue;
    // Text that is not JSON stays text, so it cannot add keys to the spec.
    const auto parsed = internal::Json::Parse(text);
    object.Raw(member.first, parsed.ok() ? parsed->Dump() : internal::JsonString(text));
  }
  for (const auto& list : internal::kListMembers) {
    const std::vector<std::string>& texts = this->*list.second;
    if (!texts.empty()) object.Raw(list.first, internal::JsonStrings(texts));
  }
  for (const auto& flag : internal::kFlagMembers) {
    if (this->*flag.second) object.Bool(flag.first, true);
  }
  for (const auto& number : internal::kNumberMembers) {
    if (this->*number.second != 0) object.Integer(number.first, this->*number.second);
  }
  if (!settings.empty()) {
    internal::JsonObject values;
    for (const auto& setting : settings) values.String(setting.first, setting.second);
    object.Raw("settings", values.Finish());
  }
  return object.Finish();
}

}  // namespace pgrt
