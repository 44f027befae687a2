#include "match/sql_text.h"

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

std::vector<SqlEquality> LeadingEqualities(std::string_view sql) {
  std::vector<SqlEquality> equalities;
  if (!IsConjunction(sql)) return equalities;
  while (ConsumeSql(sql, "e.row_data") && ConsumeSql(sql, "->>") && ConsumeSql(sql, "'")) {
    const std::string_view column = ConsumeUntil(sql, '\'');
    size_t number = 0;
    if (column.find('\\') != std::string_view::npos || !ConsumeSql(sql, "=") ||
        !ConsumeSql(sql, "s.conditions_params[") ||
        !absl::SimpleAtoi(ToAbsl(ConsumeUntil(sql, ']')), &number) || number == 0 ||
        !(ConsumeSql(sql, "and") || sql.empty())) {
      break;
    }
    equalities.push_back({std::string(column), number - 1});
  }
  return equalities;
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
