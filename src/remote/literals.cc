#include "remote/literals.h"

#include <algorithm>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/status.h"
#include "remote/identity.h"

namespace pgrt::internal {
namespace {

bool HasDates(const std::string& type) {
  return absl::StartsWith(type, "date") || absl::StartsWith(type, "timestamp") ||
         absl::StartsWith(type, "tsrange") || absl::StartsWith(type, "tstz") ||
         absl::StartsWith(type, "tsmulti");
}

std::span<const char* const> DateOrders(bool has_dates) {
  static constexpr const char* kOrders[] = {"MDY", "DMY", "YMD"};
  return {kOrders, has_dates ? std::size(kOrders) : 1};
}

std::string ReadLiteralsSql(const FilterDraft::UnreadValue& value) {
  const auto select = [](std::string_view text, std::string_view type) {
    return Cat("SELECT ", text, " FROM ROWS FROM (pg_catalog.json_to_recordset($1::json) AS (v ",
               type, ")) WITH ORDINALITY r(v, n) ORDER BY n");
  };
  if (value.takes == Takes::kRegex) {
    return select("CASE WHEN pg_catalog.textregexeq('', v) IS NOT NULL THEN v END", "text");
  }
  const Column& column = *value.column;
  // `to_json` would run a user's cast, so only built-in types go through it.
  const bool as_image = column.kind < ValueKind::kJson && column.kind != ValueKind::kEnum;
  return select(as_image ? "pg_catalog.to_json(v) #>> '{}'::text[]" : "pg_catalog.format('%s', v)",
                value.has_path ? "jsonb" : column.type);
}

}  // namespace

void LiteralReader::Add(const std::string& role, const FilterDraft::UnreadValue& value,
                        absl::Status& status) {
  pending_[{role, ReadLiteralsSql(value), HasDates(value.column->type)}].push_back(
      {value.column, value.json->Dump(), value.text, &status});
}

void LiteralReader::Finish(Connection& connection, Millis timeout) {
  std::vector<Bisection> reads;
  for (auto& entry : pending_) {
    const Reading& reading = entry.first;
    const std::span<Pending> all = entry.second;
    for (const char* order : DateOrders(reading.has_dates)) {
      const auto make = [&reading, all, order, timeout](size_t first, size_t count) {
        const auto wrap = [](const Pending& pending) { return Cat("{\"v\":", pending.json, "}"); };
        return Transaction::Read(
            {ActAs(Identity(reading.role), timeout, order),
             {reading.sql, {Cat("[", Join(all.subspan(first, count), ",", wrap), "]")}}});
      };
      const auto done = [all](size_t first, size_t count, const absl::StatusOr<Result>& result) {
        int row = 0;
        for (Pending& pending : all.subspan(first, count)) {
          if (result.ok()) pending.readings.emplace_back(result->Text(row++, 0));
          if (!result.ok() && !IsTransient(pending.failure)) pending.failure = result.status();
        }
      };
      reads.push_back({all.size(), make, done});
    }
  }
  RunBisecting(connection, reads);
  for (auto& entry : pending_) {
    for (Pending& pending : entry.second) Settle(pending);
  }
  pending_.clear();
}

void LiteralReader::Settle(Pending& pending) {
  const std::vector<std::string>& readings = pending.readings;
  if (readings.empty() || IsTransient(pending.failure)) {
    pending.status->Update(BadValue(*pending.column, pending.failure));
    return;
  }
  // "now" differs between the readings only because time passes.
  const auto other = std::find_if(readings.begin(), readings.end(), [&](const std::string& text) {
    return text != readings.front();
  });
  if (other != readings.end() && !absl::StrContains(absl::AsciiStrToLower(pending.json), "now")) {
    pending.status->Update(
        BadValue(*pending.column, Invalid(pending.json, " is ambiguous: it could be ",
                                          readings.front(), " or ", *other, "; write YYYY-MM-DD")));
    return;
  }
  *pending.text = readings.front();
}

}  // namespace pgrt::internal
