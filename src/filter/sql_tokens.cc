#include "filter/sql_tokens.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "base/status.h"

namespace pgrt::internal {
namespace {

constexpr size_t kUnended = std::string_view::npos;

bool BeginsWord(char c) { return absl::ascii_isalpha(c) || c == '_' || (c & 0x80) != 0; }
bool GoesInTag(char c) { return BeginsWord(c) || absl::ascii_isdigit(c); }
bool GoesInWord(char c) { return GoesInTag(c) || c == '$'; }
bool IsDecimalDigit(char c) { return absl::ascii_isdigit(c); }

// Each of these returns the length of what `sql` begins with.

size_t LengthWhile(std::string_view sql, bool (*belongs)(char)) {
  return std::find_if_not(sql.begin() + 1, sql.end(), belongs) - sql.begin();
}

size_t QuotedLength(std::string_view sql, size_t opening, bool has_escapes) {
  for (size_t at = opening + 1; at < sql.size(); ++at) {
    const bool is_quote = sql[at] == sql[opening];
    if (is_quote && !sql.substr(at + 1).starts_with(sql[opening])) return at + 1;
    if (is_quote || (has_escapes && sql[at] == '\\')) ++at;
  }
  return kUnended;
}

size_t BlockCommentLength(std::string_view sql) {
  for (size_t at = 0, depth = 0; at < sql.size();) {
    const std::string_view pair = sql.substr(at, 2);
    at += pair == "/*" || pair == "*/" ? 2 : 1;
    if (pair == "/*") ++depth;
    if (pair == "*/" && --depth == 0) return at;
  }
  return kUnended;
}

size_t DollarQuotedLength(std::string_view sql) {
  const std::string_view tag = sql.substr(0, LengthWhile(sql, GoesInTag) + 1);
  if (!tag.ends_with('$')) return 1;
  const size_t closing = sql.find(tag, tag.size());
  return closing == kUnended ? kUnended : closing + tag.size();
}

}  // namespace

std::string SqlToken::Name() const {
  if (kind == Kind::kWord) return absl::AsciiStrToLower(ToAbsl(text));
  if (kind != Kind::kQuotedName) return {};
  return absl::StrReplaceAll(ToAbsl(text.substr(1, text.size() - 2)), {{"\"\"", "\""}});
}

absl::StatusOr<std::vector<SqlToken>> SplitSql(std::string_view sql) {
  using enum SqlToken::Kind;
  std::vector<SqlToken> tokens;
  while (!sql.empty()) {
    SqlToken::Kind kind = kOther;
    size_t length = 1;
    const bool is_ignored =
        absl::ascii_isspace(sql[0]) || sql.starts_with("--") || sql.starts_with("/*");
    if (sql.starts_with("--")) {
      length = std::min(sql.find_first_of("\r\n"), sql.size());
    } else if (sql.starts_with("/*")) {
      length = BlockCommentLength(sql);
    } else if (sql.starts_with("e'") || sql.starts_with("E'")) {
      length = QuotedLength(sql, 1, true);
    } else if (sql[0] == '\'' || sql[0] == '"') {
      if (sql[0] == '"') kind = kQuotedName;
      length = QuotedLength(sql, 0, false);
    } else if (BeginsWord(sql[0])) {
      kind = kWord;
      length = LengthWhile(sql, GoesInWord);
    } else if (sql[0] == '$' && sql.size() > 1) {
      if (IsDecimalDigit(sql[1])) kind = kParameter;
      length = kind == kParameter ? LengthWhile(sql, IsDecimalDigit) : DollarQuotedLength(sql);
    }
    if (length == kUnended) return Invalid("a string, a quoted name or a comment does not end");
    if (!is_ignored) tokens.push_back({kind, sql.substr(0, length)});
    sql.remove_prefix(length);
  }
  return tokens;
}

}  // namespace pgrt::internal
