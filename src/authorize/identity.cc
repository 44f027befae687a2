#include "authorize/identity.h"

#include <utility>

#include "base/text.h"

namespace pgrt::internal {

Statement ActAs(const Identity& identity, Millis timeout, const char* date_order) {
  static constexpr std::pair<const char*, const char*> kFixed[] = {
      {"TimeZone", "UTC"},     {"IntervalStyle", "postgres"}, {"extra_float_digits", "1"},
      {"bytea_output", "hex"}, {"lc_monetary", "C"},          {"quote_all_identifiers", "off"},
      {"jit", "off"},
  };
  // "$user" must not come to mean the role's own schema, where it could define a better fit for an
  // operator or function in a policy.
  Statement statement{
      "SELECT pg_catalog.set_config('search_path', pg_catalog.regexp_replace("
      "pg_catalog.current_setting('search_path'), '\"?[$]user\"?', "
      "pg_catalog.quote_ident(current_user::text), 'gi'), true)"};
  const auto set = [&](std::string name, std::string value) {
    const size_t first = statement.params.size() + 1;
    Append(statement.sql, ", pg_catalog.set_config($", first, ", $", first + 1, ", true)");
    statement.params.emplace_back(std::move(name));
    statement.params.emplace_back(std::move(value));
  };
  // The role comes first, so that its rights apply to the settings.
  set("role", identity.role);
  set("statement_timeout", Cat(timeout.count()));
  set("DateStyle", Cat("ISO, ", date_order));
  for (const auto& setting : kFixed) set(setting.first, setting.second);
  for (const auto& setting : identity.settings) set(setting.first, setting.second);
  return statement;
}

}  // namespace pgrt::internal
