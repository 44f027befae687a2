#include "filter/sql_tokens.h"

#include "unit/samples.h"

namespace pgrt::internal {
namespace {

std::string TokensOf(std::string_view sql) {
  const auto tokens = SplitSql(sql);
  return tokens.ok() ? Join(*tokens, " ", [](const SqlToken& token) { return token.text; })
                     : "error";
}

TEST_CASE("SQL is split where Postgres splits it") {
  CHECK(TokensOf("a$1.b>=$12") == "a$1 . b > = $12");
  CHECK(TokensOf(R"('it''s $1'||e'\'$1'||'\'||"$1""")") ==
        R"('it''s $1' | | e'\'$1' | | '\' | | "$1""")");
  CHECK(TokensOf("$$'$1$$=$é1$ $$ $é1$ $") == "$$'$1$$ = $é1$ $$ $é1$ $");
  CHECK(TokensOf("a--'$1\n/* /*'*/ $2 */b--") == "a b");
  for (const char* unended : {"'a", "'a''", "e'a\\'", "\"a", "$a$ $b$", "/* /* */", "/*/"}) {
    CHECK(TokensOf(unended) == "error");
  }
}

TEST_CASE("a name is folded unless it is quoted") {
  const auto tokens = SplitSql(R"(OrgÉ "Org""Id" 'a')");
  CHECK(Join(*tokens, "|", std::mem_fn(&SqlToken::Name)) == "orgÉ|Org\"Id|");
}

}  // namespace
}  // namespace pgrt::internal
