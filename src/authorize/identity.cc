#include "authorize/identity.h"

#include <vector>

#include "base/text.h"

namespace pgrt::internal {

Statement ActAs(const Identity& identity, Millis timeout, const char* date_order) {
  const std::string timeout_ms = Cat(timeout.count());
  const std::string date_style = Cat("ISO, ", date_order);
  // Names and values in turn. The role comes first, so its rights apply to the settings.
  std::vector<std::string_view> pairs = {
      "role",
      identity.role,
      "statement_timeout",
      timeout_ms,
      "DateStyle",
      date_style,
      "TimeZone",
      "UTC",
      "IntervalStyle",
      "postgres",
      "extra_float_digits",
      "1",
      "bytea_output",
      "hex",
      "lc_monetary",
      "C",
      "quote_all_identifiers",
      "off",
      "jit",
      "off",
  };
  for (const auto& setting : identity.settings) {
    pairs.emplace_back(setting.first);
    pairs.emplace_back(setting.second);
  }
  return {
      "SELECT pg_catalog.count(pg_catalog.set_config(($1::text[])[n], ($1::text[])[n + 1], "
 "true)) "
      "FROM pg_catalog.generate_series(1, pg_catalog.cardinality($1::text[]), 2) n",
      {Param::TextArray(pairs)}};
}

}  // namespace pgrt::internal
