#include "batch_format.h"

#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "output.h"
#include "pgrt/error.h"

namespace pgrt::cli {
namespace {

std::string ReadableLine(absl::Time time, size_t number, std::string_view what,
                         std::string_view detail) {
  static const absl::TimeZone kZone = absl::LocalTimeZone();
  return absl::StrFormat("%s #%d %-8s %s\n", absl::FormatTime("%H:%M:%E3S", time, kZone), number,
                         what, Printable(detail));
}

std::string DescribeItem(const Item& item) {
  std::string table(item.table());
  if (item.op() == Op::kTruncate) return table;
  const std::optional<size_t> index = item.index();
  const std::string place = index ? absl::StrCat(" at ", *index) : "";
  if (item.op() != Op::kUpdate) return absl::StrCat(table, " ", item.row(), place);
  const std::string key = item.key();
  return absl::StrCat(table, " ", key == "null" ? item.old() : key, " set ", item.patch(), place);
}

}  // namespace

std::string JsonBatch(const Batch& batch, const Explanation& explanation) {
  std::string json = batch.ToJson();
  json.back() = ',';
  if (!explanation.level.empty()) {
    const auto append = [](std::string* out, const Dependency& table) { *out += table.ToJson(); };
    absl::StrAppend(&json, R"("level":")", explanation.level, R"(","dependencies":[)",
                    absl::StrJoin(explanation.dependencies, ",", append), "],");
  }
  absl::StrAppend(&json, "\"spec\":", batch.tag(), "}");
  return json;
}

std::string JsonRefusal(size_t number, const absl::Status& error) {
  const std::string message =
      Printable(absl::StrReplaceAll(error.message(), {{"\\", "\\\\"}, {"\"", "\\\""}}));
  return absl::StrFormat(
      R"({"subscription":"spec-%d","kind":"error","code":"%s","message":"%s","spec":%d})", number,
      CodeName(error.code()), message, number);
}

std::string ReadableLines(const Batch& batch, const SpecInput& input,
                          const Explanation& explanation) {
  if (batch.kind() == BatchKind::kError) return ReadableError(batch.tag(), input, batch.error());
  if (batch.kind() == BatchKind::kEvents) {
    std::string lines;
    for (const Item item : batch) {
      const std::string context = item.context();
      lines +=
          ReadableLine(absl::FromUnixMicros(item.time_micros()), batch.tag(), OpName(item.op()),
                       absl::StrCat(DescribeItem(item), context.empty() ? "" : " by ", context));
    }
    return lines;
  }
  std::string detail = input.spec->table;
  if (batch.kind() == BatchKind::kReady && !input.spec->condition.empty()) {
    absl::StrAppend(&detail, " where ", input.spec->condition);
  }
  if (batch.kind() == BatchKind::kGap) {
    absl::StrAppendFormat(&detail, " may have missed changes (%s)", GapReasonName(batch.reason()));
  }
  const absl::Time now = absl::Now();
  std::string lines = ReadableLine(now, batch.tag(), BatchKindName(batch.kind()), detail);
  if (!batch.warning().empty()) lines += ReadableLine(now, batch.tag(), "warning", batch.warning());
  if (!explanation.level.empty())
    lines += ReadableLine(now, batch.tag(), "level", explanation.level);
  for (const Dependency& read : explanation.dependencies) {
    lines += ReadableLine(now, batch.tag(), "reads",
                          absl::StrCat(read.table, " through the ", read.through, ", narrowed by ",
                                       read.narrowed_by));
  }
  return lines;
}

std::string ReadableError(size_t number, const SpecInput& input, const absl::Status& error) {
  return ReadableLine(absl::Now(), number, BatchKindName(BatchKind::kError),
                      absl::StrCat(input.origin, ": ", error.message()));
}

}  // namespace pgrt::cli
