#include "filter/sql_text.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "base/text.h"

namespace pgrt::internal {
namespace {

// Words, in lower case, and single symbols. It knows nothing of quotes or comments.
std::vector<std::string> SqlTokens(std::string_view sql) {
  const auto in_word = [](unsigned char byte) { return absl::ascii_isalpha(byte) || byte == '_'; };
  std::vector<std::string> tokens;
  bool word = false;
  for (const char character : sql) {
    const auto byte = static_cast<unsigned char>(character);
    if (!absl::ascii_isspace(byte)) {
      if (!word || !in_word(byte)) tokens.emplace_back();
      tokens.back() += absl::ascii_tolower(byte);
    }
    word = in_word(byte);
  }
  return tokens;
}

// Skips white space and then `expected`, in any case.
bool ConsumeSql(std::string_view& sql, std::string_view expected) {
  sql = ToStd(absl::StripLeadingAsciiWhitespace(ToAbsl(sql)));
  if (!absl::StartsWithIgnoreCase(ToAbsl(sql), ToAbsl(expected))) return false;
  sql.remove_prefix(expected.size());
  return true;
}

std::string_view ConsumeUntil(std::string_view& sql, char end) {
  const std::string_view text = sql.substr(0, sql.find(end));
  sql.remove_prefix(std::min(text.size() + 1, sql.size()));
  return text;
}

// Only OR binds more loosely than AND, unless the text closes the parenthesis that it is put in.
bool IsConjunction(std::string_view sql) {
  int depth = 0;
  for (const std::string& token : SqlTokens(sql)) {
    depth += int{token == "("} - int{token == ")"};
    if (token == "or" || depth < 0) return false;
  }
  return true;
}

}  // namespace

SqlComparisons FindComparisons(std::string_view sql) {
  SqlComparisons found;
  if (!IsConjunction(sql)) return found;
  while (!found.complete && ConsumeSql(sql, "e.row_data") && ConsumeSql(sql, "->>") &&
         ConsumeSql(sql, "'")) {
    const std::string_view column = ConsumeUntil(sql, '\'');
    const bool like = ConsumeSql(sql, "like");
    size_t number = 0;
    if (column.find('\\') != std::string_view::npos || !(like || ConsumeSql(sql, "=")) ||
        !ConsumeSql(sql, "s.conditions_params[") ||
        !absl::SimpleAtoi(ToAbsl(ConsumeUntil(sql, ']')), &number) || number == 0) {
      break;
    }
    const bool followed = ConsumeSql(sql, "and");
    if (!followed && !sql.empty()) break;
    found.leading.push_back({std::string(column), like, number - 1});
    found.complete = !followed;
  }
  return found;
}

std::optional<std::vector<std::string>> RowKeysRead(std::string_view sql) {
  if (MayReadEvent(sql) || sql.find('\\') != std::string_view::npos) return std::nullopt;
  constexpr std::string_view kRowData = "row_data";
  const std::string lower = absl::AsciiStrToLower(ToAbsl(sql));
  std::vector<std::string> keys;
  for (size_t at = lower.find(kRowData); at != std::string::npos;
       at = lower.find(kRowData, at + 1)) {
    std::string_view rest = sql.substr(at + kRowData.size());
    if (!(ConsumeSql(rest, "->>") || ConsumeSql(rest, "->")) || !ConsumeSql(rest, "'")) {
      return std::nullopt;
    }
    keys.emplace_back(ConsumeUntil(rest, '\''));
    // Anything else might continue the key, cast it or compute another from it.
    const bool ends = ConsumeSql(rest, "->") || rest.empty() ||
                      absl::ascii_isalpha(static_cast<unsigned char>(rest.front())) ||
                      std::string_view("=<>!~),").find(rest.front()) != std::string_view::npos;
    if (!ends) return std::nullopt;
  }
  std::sort(keys.begin(), keys.end());
  keys.erase(std::unique(keys.begin(), keys.end()), keys.end());
  return keys;
}

bool MayReadEvent(std::string_view sql) {
  const std::vector<std::string> tokens = SqlTokens(sql);
  for (size_t i = 0; i < tokens.size(); ++i) {
    const std::string& token = tokens[i];
    const bool row_data =
        i + 2 < tokens.size() && tokens[i + 1] == "." && tokens[i + 2] == "row_data";
    const bool json_key =
        i > 0 && tokens[i - 1] == "'" && i + 1 < tokens.size() && tokens[i + 1] == "'";
    if (token == "e" ? !row_data
                     : !json_key && (token == "id" || token == "topic" || token == "op" ||
                                     token == "row_before" || token == "diff")) {
      return true;
    }
  }
  return false;
}

}  // namespace pgrt::internal
