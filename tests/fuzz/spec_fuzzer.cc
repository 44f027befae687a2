#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>

#include "base/json.h"
#include "fuzz/require.h"
#include "pgrt/spec.h"
#include "simdjson.h"
#include "spec/validate.h"

namespace pgrt::fuzz {
namespace {

auto MembersOf(const SubscriptionSpec& spec) {
  return std::tie(spec.table, spec.ops, spec.condition, spec.conditions_sql, spec.conditions_params,
                  spec.fields, spec.columns, spec.initial, spec.after, spec.name, spec.role,
                  spec.settings, spec.type, spec.additional_data);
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

}  // namespace
}  // namespace pgrt::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string text(data, data + size);
  pgrt::fuzz::CheckAsJson(text);
  pgrt::fuzz::CheckAsMembers(text);
  return 0;
}
