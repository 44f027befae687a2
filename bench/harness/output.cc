#include "harness/output.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "harness/meters.h"
#include "harness/postgres.h"

namespace bench {
namespace {

// For text without control characters.
std::string JsonString(const std::string& text) {
  return '"' + absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"\"", "\\\""}}) + '"';
}

void AppendFigure(std::string* json, const Figure& figure) {
  absl::StrAppendFormat(
      json, R"({"metric":%s,"unit":%s,"side":%s,"median":%g,"min":%g,"max":%g,"samples":[%s]})",
      JsonString(figure.metric.name), JsonString(figure.metric.unit),
      JsonString(SideName(figure.side)), figure.Median(), figure.Min(), figure.Max(),
      absl::StrJoin(figure.samples, ","));
}

void AppendTarget(std::string* json, const Target& target) {
  absl::StrAppendFormat(json, R"({"name":%s,"value":%g,"%s":%g,"met":%s})", JsonString(target.name),
                        target.value, target.bound == Bound::kAtLeast ? "at_least" : "at_most",
                        target.limit, target.met() ? "true" : "false");
}

// Messages from Postgres can have several lines.
std::string OneLine(std::string text) {
  std::replace_if(text.begin(), text.end(), absl::ascii_iscntrl, ' ');
  return text;
}

void AppendVerdict(std::string* json, const Verdict& verdict) {
  absl::StrAppendFormat(json, R"({"name":%s,"failure":%s})", JsonString(verdict.name),
                        verdict.failure.empty() ? "null" : JsonString(OneLine(verdict.failure)));
}

}  // namespace

Circumstances Survey(const std::string& workload, const Settings& settings) {
  Connection connection;
  // The workloads' databases override the server's choice in the same way.
  connection.Run("SET synchronous_commit = " + settings.synchronous_commit);
  return {.workload = workload,
          .hardware = Hardware(),
          .server_version = connection.Text("SELECT split_part(version(), ' ', 2)"),
          .server_settings = connection.Text(R"(
            SELECT string_agg(name || '=' || current_setting(name), ', ')
            FROM unnest('{synchronous_commit,fsync,wal_level,shared_buffers}'::text[]) name)"),
          .scale = settings.scale,
          .repetitions = settings.repetitions};
}

std::string ToMarkdown(const Circumstances& circumstances, const Report& report) {
  std::string text = absl::StrFormat(
      "## %s\n\n%s. PostgreSQL %s with %s. Scale %g, in %.0f s.\n\n"
      "| Figure | Side | Median | Unit | Lowest | Highest | Runs |\n"
      "|---|---|--:|---|--:|--:|--:|\n",
      circumstances.workload, circumstances.hardware, circumstances.server_version,
      circumstances.server_settings, circumstances.scale, circumstances.elapsed_seconds);
  for (const Figure& figure : report.figures()) {
    absl::StrAppendFormat(&text, "| %s | %s | %s | %s | %s | %s | %d |\n", figure.metric.name,
                          SideName(figure.side), Readable(figure.Median()), figure.metric.unit,
                          Readable(figure.Min()), Readable(figure.Max()), figure.samples.size());
  }
  if (!report.targets().empty())
    text += "\n| Target | Measured | Goal | Result |\n|---|--:|--:|---|\n";
  for (const Target& target : report.targets()) {
    absl::StrAppendFormat(&text, "| %s | %s | %s %s | %s |\n", target.name, Readable(target.value),
                          target.bound == Bound::kAtLeast ? "≥" : "≤", Readable(target.limit),
                          target.met() ? "met" : "**missed**");
  }
  if (!report.verdicts().empty()) text += "\n| Part | Deliveries |\n|---|---|\n";
  for (const Verdict& verdict : report.verdicts()) {
    absl::StrAppendFormat(
        &text, "| %s | %s |\n", verdict.name,
        verdict.failure.empty() ? "as due" : "**failed**: " + OneLine(verdict.failure));
  }
  return text + "\n";
}

std::string ToJson(const Circumstances& circumstances, const Report& report) {
  return absl::StrFormat(
      R"({"workload":%s,"hardware":%s,"server_version":%s,"server_settings":%s,"scale":%g,)"
      R"("repetitions":%d,"elapsed_seconds":%g,"figures":[%s],"targets":[%s],"verdicts":[%s]})"
      "\n",
      JsonString(circumstances.workload), JsonString(circumstances.hardware),
      JsonString(circumstances.server_version), JsonString(circumstances.server_settings),
      circumstances.scale, circumstances.repetitions, circumstances.elapsed_seconds,
      absl::StrJoin(report.figures(), ",", AppendFigure),
      absl::StrJoin(report.targets(), ",", AppendTarget),
      absl::StrJoin(report.verdicts(), ",", AppendVerdict));
}

}  // namespace bench
