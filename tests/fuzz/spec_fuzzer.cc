#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>

#include "base/json.h"
#include "filter/sql_tokens.h"
#include "fuzz/require.h"
#include "pgrt/spec.h"
#include "simdjson.h"
#include "spec/limits.h"
#include "spec/live_spec.h"
#include "spec/validate.h"

namespace pgrt::fuzz {
namespace {

auto MembersOf(const SubscriptionSpec& spec) {
  return std::tie(spec.table, spec.ops, spec.condition, spec.conditions_sql, spec.conditions_params,
                  spec.fields, spec.columns, spec.initial, spec.after, spec.name, spec.role,
                  spec.settings, spec.type, spec.additional_data, spec.marks, spec.live,
                  spec.order_by, spec.limit, spec.aggregate, spec.include, spec.key,
                  spec.refresh_ms, spec.where_sql, spec.where_params);
}

// By simdjson's validating parser, which the library does not use. It refuses only huge numbers
// that a spec may hold.
bool IsWellFormed(std::string_view json) {
  simdjson::dom::parser parser;
  const simdjson::error_code error = parser.parse(simdjson::padded_string(json)).error();
  return error == simdjson::SUCCESS || error == simdjson::NUMBER_ERROR;
}

void CheckRefusal(const absl::Status& status) {
  const std::string message(status.message());
  Require(absl::IsInvalidArgument(status), "a refusal is invalid_argument");
  Require(!message.empty() && internal::IsStorableText(message), "a refusal's message is UTF-8");
}

void CheckAsJson(std::string_view text) {
  const absl::StatusOr<SubscriptionSpec> spec = SubscriptionSpec::FromJson(text);
  if (!spec.ok()) {
    CheckRefusal(spec.status());
    return;
  }
  Require(IsWellFormed(text.substr(text.find('{'))), "only JSON is accepted");
  const std::string written = spec->ToJson();
  Require(IsWellFormed(written), "a spec is written as JSON");
  const absl::StatusOr<SubscriptionSpec> reread = SubscriptionSpec::FromJson(written);
  Require(reread.ok() && MembersOf(*reread) == MembersOf(*spec), "a written spec reads back equal");
}

// C++ callers fill in the members themselves, with any text.
void CheckAsMembers(const std::string& text) {
  const SubscriptionSpec spec = {.table = "t", .condition = text, .type = text};
  const absl::Status status = internal::ValidateSpec(spec).status();
  if (!status.ok()) CheckRefusal(status);
  const absl::StatusOr<SubscriptionSpec> reread = SubscriptionSpec::FromJson(spec.ToJson());
  if (!reread.ok()) return;
  Require(reread->table == "t" && reread->role.empty(), "a member's text sets no other member");
  if (status.ok()) Require(reread->type == text, "valid text reads back equal");
}

// Each relation within the limits. Returns how many there are, this one included.
size_t CheckRelation(const internal::Relation& relation, int depth) {
  Require(depth <= internal::kMaxRelationDepth, "relations nest within the limit");
  Require(!relation.table.empty(), "a relation has a table");
  Require(relation.limit == 0 || !relation.order_by.empty(), "a limit has an order");
  size_t count = 1;
  for (const auto* children : {&relation.exists, &relation.includes}) {
    for (const internal::Relation& child : *children) count += CheckRelation(child, depth + 1);
  }
  return count;
}

void CheckAsPartOfLiveQuery(const std::string& text) {
  for (const auto member : {&SubscriptionSpec::condition, &SubscriptionSpec::order_by,
                            &SubscriptionSpec::aggregate, &SubscriptionSpec::include}) {
    SubscriptionSpec spec = {.table = "t", .live = true};
    spec.*member = text;
    const absl::StatusOr<internal::Condition> condition = internal::ValidateSpec(spec);
    if (!condition.ok()) {
      CheckRefusal(condition.status());
      continue;
    }
    const absl::StatusOr<internal::LiveSpec> live = internal::LiveSpec::Parse(spec, *condition);
    Require(live.ok(), "a valid live query parses");
    Require(CheckRelation(live->root, 0) <= 1 + internal::kMaxRelations,
            "relations are within the limit");
    Require(
        condition->HasRelations() == internal::IsLive({.table = "t", .condition = spec.condition}),
        "_exists makes a live query, however it is spelled");
    const absl::StatusOr<SubscriptionSpec> reread = SubscriptionSpec::FromJson(spec.ToJson());
    Require(!reread.ok() || (reread->table == "t" && reread->role.empty()),
            "a part's text sets no other member");
  }
}

void CheckAsSql(std::string_view text) {
  const auto tokens = internal::SplitSql(text);
  if (!tokens.ok()) return CheckRefusal(tokens.status());
  const char* end = text.data();
  for (const internal::SqlToken& token : *tokens) {
    Require(!token.text.empty() && token.text.data() >= end, "tokens are in order");
    Require(token.Name().size() <= token.text.size(), "a name is no longer than its token");
    end = token.text.data() + token.text.size();
  }
}

}  // namespace
}  // namespace pgrt::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string text(data, data + size);
  pgrt::fuzz::CheckAsJson(text);
  pgrt::fuzz::CheckAsMembers(text);
  pgrt::fuzz::CheckAsPartOfLiveQuery(text);
  pgrt::fuzz::CheckAsSql(text);
  return 0;
}
