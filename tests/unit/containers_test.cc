#include "catalog/containers.h"

#include "unit/samples.h"

namespace pgrt::internal {
namespace {

TEST_CASE("order keys rise with the values") {
  const std::pair<ValueKind, std::vector<std::string_view>> rising[] = {
      {ValueKind::kInteger, {"-9223372036854775808", "-1", "0", "9", "10", "9223372036854775807"}},
      {ValueKind::kNumeric, {"-Infinity", "-10", "-0.5", "0.00", "0.1", "9", "Infinity", "NaN"}},
      {ValueKind::kTime,
       {"1999-12-31T23:59:59+00:00", "2000-01-01T00:00:00+00:00", "2000-01-01T00:00:00.05+00:00",
        "2000-01-01 00:00:00.5+00", "9999-12-31T23:59:59.999999"}},
      {ValueKind::kText, {"", "A", "a", "ab", "é"}}};
  for (const auto& values : rising) {
    for (size_t next = 1; next < values.second.size(); ++next) {
      const std::optional<uint64_t> lower = OrderKey(values.first, values.second[next - 1]);
      INFO(values.second[next]);
      REQUIRE(lower.has_value());
      CHECK((lower < OrderKey(values.first, values.second[next])));
    }
  }
  CHECK_FALSE(OrderKey(ValueKind::kTime, "0044-03-15 BC").has_value());
  CHECK_FALSE(OrderKey(ValueKind::kInteger, "1.5").has_value());
}

TEST_CASE("an array has the same elements as Postgres prints it and as an image holds it") {
  const Elements printed =
      Elements::OfLiteral(ValueKind::kText, R"([0:1][1:3]={{a,"b,\"}",NULL},{"NULL","",a}})")
          .value_or(Elements());
  const Elements held =
      Elements::OfJson(ValueKind::kText, R"([["a","b,\"}",null],["NULL","","a"]])")
          .value_or(Elements());
  CHECK((printed.keys == std::vector<std::string>{"", "NULL", "a", "b,\"}"}));
  CHECK((held.keys == printed.keys));
  CHECK((printed.has_null && held.has_null));
  CHECK_FALSE(held.Contains(printed));
  CHECK(held.Overlaps(printed));
}

TEST_CASE("any text can be read as an array or a range") {
  ForEachSeed(20, [](Dice& dice) {
    constexpr std::string_view kCharacters = "{}[](),\"\\1a";
    for (int left = 200; left > 0; --left) {
      std::string text;
      while (!dice.OneIn(8)) text += kCharacters[dice.Below(kCharacters.size())];
      CHECK(Elements::OfLiteral(ValueKind::kText, text).has_value() ==
            (text.find('{') != std::string::npos));
      if (Range::OfLiteral(ValueKind::kInteger, text)) CHECK(text.find(',') != std::string::npos);
    }
  });
}

}  // namespace
}  // namespace pgrt::internal
