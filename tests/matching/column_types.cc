#include "matching/column_types.h"

#include <initializer_list>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace pgrt::test {
namespace {

using Spellings = std::initializer_list<const char*>;

std::string SampleLiteral(const char* text) {
  return absl::StrCat("'", absl::StrReplaceAll(text, {{"'", "''"}}), "'");
}

// Values that a condition gives as JSON strings.
std::vector<Sample> Quoted(Spellings texts) {
  std::vector<Sample> samples;
  for (const char* text : texts) {
    const std::string escaped = absl::StrReplaceAll(
        text, {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}, {"\t", "\\t"}, {"\x01", "\\u0001"}});
    samples.push_back({SampleLiteral(text), absl::StrCat("\"", escaped, "\"")});
  }
  return samples;
}

// Values whose JSON and SQL spellings are the same, followed by some that need quotes.
std::vector<Sample> Bare(Spellings texts, Spellings quoted = {}) {
  std::vector<Sample> samples = Quoted(quoted);
  for (const char* text : texts) samples.push_back({SampleLiteral(text), text});
  return samples;
}

// Arrays as JSON spells them, followed by some as Postgres does. No element holds a bracket.
std::vector<Sample> Arrays(Spellings texts, Spellings quoted = {}) {
  std::vector<Sample> samples = Quoted(quoted);
  for (const char* text : texts) {
    const std::string braced = absl::StrReplaceAll(text, {{"[", "{"}, {"]", "}"}});
    samples.push_back({SampleLiteral(braced.c_str()), text});
  }
  return samples;
}

std::vector<ColumnType> NumberTypes() {
  const auto integers =
      Bare({"0", "1", "-1", "7", "10", "2147483647", "-2147483648"}, {"+7", "010"});
  const auto numerics = Bare({"0", "0.00", "-0.0", "1", "1.0", "1e2", "100", "99.999", "-0.5",
                              "-10", "-9", "0.1", "0.10000000000000000001", "1e400", "1e-400",
                              "123456789012345678901234567890", "123456789012345678901234567891"},
                             {"NaN", "Infinity", "-Infinity", " 1.000 "});
  return {
      {"smallint", Bare({"0", "1", "-1", "7", "32767", "-32768"}, {"7", " 1 "})},
      {"integer", integers},
      {"bigint", Bare({"0", "-1", "9007199254740992", "9007199254740993", "9223372036854775807",
                       "9223372036854775806", "-9223372036854775808"},
                      {"9007199254740993"})},
      {"numeric", numerics},
      {"numeric(6, 2)", Bare({"0", "1", "1.005", "1.01", "1.010", "-1.005", "9999.99"}, {"NaN"})},
      {"real", Bare({"0", "-0.0", "0.1", "1.5", "-1.5", "16777216", "16777217", "1e-45", "1e10",
                     "3.4028235e38"},
                    {"NaN", "nan", "Infinity", "-inf"})},
      {"double precision",
       Bare({"0", "-0.0", "0.1", "0.3", "0.30000000000000004", "-2", "9007199254740992",
             "9007199254740993", "5e-324", "1e22", "1.7976931348623157e308"},
            {"NaN", "Infinity", "-Infinity"})},
      {"oid", Bare({"0", "9", "10", "4294967295"})},
      {"money", Quoted({"0", "9.00", "10", "-1.50", "1000.25"})},
      {"small_count", Bare({"0", "1", "9", "10", "99"})},
      {"nested_count", Bare({"0", "1", "9", "10", "99"})},
      {"price", Bare({"0", "1.005", "1.01", "10", "9"})},
  };
}

std::vector<ColumnType> TextTypes() {
  const auto words = Quoted({"",     " ",   "a",    "A",       "a ",   "ab",   "Ab",   "aB",
                             "b",    "B",   "é",    "e\u0301", "É",    "ß",    "ss",   "İ",
                             "a%b",  "a_b", "a\\b", "a\"b",    "a'b",  "a\nb", "a\tb", "a\x01",
                             "日本", "😀",  "a😀b", "\uFFFD",  "null", "10",   "9",    "a/b"});
  return {
      {"text", words, true},
      {R"(text COLLATE "C")", words, true},
      {"text COLLATE english", words, true},
      {"text COLLATE turkish", words, true},
      {"text COLLATE ignore_case", words},
      {"varchar(4)", words, true},
      {"char(4)", words, true},
      {"char(4) COLLATE english", words, true},
      {"name", words, true},
      {"citext", words, true},
      {"english_word", words, true},
      {"caseless_word", words},
      {"email", words, true},
      {R"("char")", Quoted({"a", "A", "b", "1"})},
  };
}

std::vector<ColumnType> TimeTypes() {
  const auto stamps =
      Quoted({"2024-02-29 12:00:00", "2024-02-29T12:00:00.000", "2024-02-29 12:00:00.5",
              "2024-02-29 12:00:00.499999", "2024-02-29 12:00:01", "2024-02-29",
              "1969-12-31 23:59:59.999999", "0044-03-15 00:00:00 BC", "0100-01-01 00:00:00 BC",
              "10000-01-01 00:00:00", "infinity", "-infinity", "epoch"});
  std::vector<Sample> zoned = stamps;
  for (Sample& sample : Quoted({"2024-02-29T12:00:00Z", "2024-02-29 17:30:00+05:30",
                                "2024-02-29 07:00:00 America/New_York"})) {
    zoned.push_back(std::move(sample));
  }
  return {
      {"date", Quoted({"2024-02-29", "20240229", "Feb 29, 2024", "2024-03-01", "1999-12-31",
                       "0044-03-15 BC", "0100-01-01 BC", "0044-03-15", "10000-01-01", "infinity",
                       "-infinity"})},
      {"timestamp", stamps},
      {"timestamp(0)", stamps},
      {"timestamptz", zoned},
      {"time", Quoted({"00:00", "24:00:00", "09:00", "9:00 AM", "10:00", "10:00:00.5",
                       "10:00:00.05", "23:59:59.999999"})},
      {"timetz", Quoted({"10:00+00", "11:00+01", "09:30-01", "10:00:00.5+00", "00:00+14"})},
      {"interval", Quoted({"0", "1 day", "24 hours", "P1D", "1 mon", "30 days", "-1 day +2 hours",
                           "-1 day -2 hours", "9 hours", "10 hours", "0.000001 seconds"})},
  };
}

std::vector<ColumnType> ContainerTypes() {
  std::vector<ColumnType> types = {
      {"integer[]",
       Arrays({"[]", "[1]", "[1,2]", "[2,1]", "[1,1]", "[10]", "[9]", "[1,null]", "[[1,2],[3,4]]"},
              {"{1, 2}"})},
      {"numeric[]", Arrays({"[]", "[1]", "[1.0]", "[1.00,2]", "[9007199254740993]"}, {"{NaN}"})},
      {"text[]", Arrays({"[]", R"(["a"])", R"(["A"])", R"(["a","b"])", R"(["a,b"])", R"([""])",
                         R"(["NULL"])", "[null]", R"(["a\"b"])"},
                        {"{a,b}"})},
      {"varchar(9)[]", Quoted({"{}", R"({"a b","{",""})", R"({"a\\b"})", "{null}", R"({"null"})",
                               "{a,é}", "{é}", R"({"a b"})", R"({"{"})"})},
      {"small_count[]", Arrays({"[]", "[1]", "[1,2]", "[2,null]"})},
      {"double precision[]", Quoted({"{0}", "{-0}", "{NaN,1e22}", "{NaN}", "{1e22,Infinity}"})},
      {"char(2)[]", Quoted({"{a}", R"({"a "})", "{a,bc}", "{bc}"})},
      {"bytea[]", Quoted({"{a}", R"({"\\x61"})", R"({"\\x00",a})", "{}"})},
      {"boolean[]", Quoted({"{t}", "{true,false}", "{f}"})},
      {"citext[]", Arrays({"[]", R"(["a"])", R"(["A"])", R"(["A","b"])"})},
      {"mood[]", Arrays({"[]", R"(["sad"])", R"(["happy"])", R"(["sad","happy"])"})},
      {"jsonb", Bare({"{}",
                      "[]",
                      "1",
                      "1.0",
                      "true",
                      "[1]",
                      "[1, 2]",
                      "[2, 1]",
                      "[null]",
                      R"({"a": 1})",
                      R"({"a": 1.0})",
                      R"({"a": 1, "b": 2})",
                      R"({"b": 2, "a": 1})",
                      R"({"a": null})",
                      R"({"a": {"b": ["é", 9007199254740993]}})",
                      R"({"a": {"b": ["é"]}})",
                      R"({"_eq": 1})",
                      R"("word")",
                      R"("1")",
                      R"([{"a": 1, "b": 2}, {"a": [3]}])",
                      R"([{"a": [3]}])",
                      R"(["word", 1e1])",
                      "[10]"})},
      {"jsonb[]", Quoted({"{}", "{1}", "{1.0,true}", R"({"{}"})"})},
      {"int4range",
       Quoted({"empty", "[1,1)", "[1,3)", "[1,2]", "(0,3)", "[2,3)", "[1,10)", "(,)"})},
      {"numrange", Quoted({"empty", "[1,2]", "[1.0,2.00]", "[1,2)", "[1.5,1.5]", "[10,)", "(2,10)",
                           "[2,10]", "(,1)", "[-Infinity,1]", "(9,NaN]"})},
      {"daterange",
       Quoted({"[2024-01-02,2024-02-01)", "[2024-01-02,2024-01-31]", "[2024-01-05,2024-01-06)",
               "(,2024-01-02)", "[2024-01-31,infinity)", "[0044-03-15 BC,2024-01-05)"})},
      {"tstzrange", Quoted({"[2024-01-02 00:00Z,2024-02-01 00:00Z)",
                            "[2024-01-02 01:00+01,2024-02-01 00:00Z)", "[2024-01-05,2024-01-06)",
                            "(2024-01-06,2024-01-06 00:00:00.5]", "[2024-01-06 00:00:00.5,)"})},
      {"int4multirange", Quoted({"{}", "{[1,3)}", "{[1,2),[2,3)}", "{[1,3),[5,7)}"})},
  };
  for (ColumnType& type : types) type.has_contains = true;
  return types;
}

std::vector<ColumnType> OtherTypes() {
  return {
      {"boolean", Bare({"true", "false"}, {"t", "no", "TRUE"})},
      {"uuid",
       Quoted({"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11",
               "{a0eebc999c0b4ef8bb6d6bb9bd380a11}", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a12",
               "00000000-0000-0000-0000-000000000000", "ffffffff-ffff-ffff-ffff-ffffffffffff"})},
      {"mood", Quoted({"sad", "ok", "happy", "Happy", "it's \"fine\""})},
      {"bytea", Quoted({"", "\\x00", "\\x61", "a", "\\x6100", "\\xFF", "\\xff", "\\377", "\\x7f"})},
      {"inet", Quoted({"10.0.0.1", "10.0.0.1/32", "10.0.0.1/8", "9.0.0.1", "::1", "0::1"})},
      {"macaddr", Quoted({"08:00:2b:01:02:03", "0800.2B01.0203", "ff:00:2b:01:02:03"})},
      {"bit varying(4)", Quoted({"", "0", "00", "1", "101", "xA"})},
  };
}

}  // namespace

std::string ColumnTypesSql() {
  return R"(
    CREATE EXTENSION citext;
    DO $$ BEGIN
      CREATE COLLATION english (provider = icu, locale = 'en');
      CREATE COLLATION turkish (provider = icu, locale = 'tr');
      CREATE COLLATION ignore_case (provider = icu, locale = '@colStrength=secondary',
                                    deterministic = false);
    EXCEPTION WHEN feature_not_supported THEN
      -- A server that was built without ICU has no collation more exotic than this.
      CREATE COLLATION english (locale = 'C.UTF-8');
      CREATE COLLATION turkish FROM english;
      CREATE COLLATION ignore_case FROM english;
    END $$;
    CREATE TYPE mood AS ENUM ('sad', 'ok', 'happy', 'Happy', 'it''s "fine"');
    CREATE DOMAIN small_count AS integer CHECK (VALUE BETWEEN 0 AND 99);
    CREATE DOMAIN nested_count AS small_count;
    CREATE DOMAIN price AS numeric(6, 2);
    CREATE DOMAIN english_word AS text COLLATE english;
    CREATE DOMAIN caseless_word AS text COLLATE ignore_case;
    CREATE DOMAIN email AS citext;
  )";
}

const std::vector<ColumnType>& ColumnTypes() {
  static const std::vector<ColumnType> kTypes = [] {
    std::vector<ColumnType> all;
    for (const auto& group :
         {NumberTypes(), TextTypes(), TimeTypes(), ContainerTypes(), OtherTypes()}) {
      all.insert(all.end(), group.begin(), group.end());
    }
    return all;
  }();
  return kTypes;
}

const std::vector<Sample>& LikePatterns() {
  static const std::vector<Sample> kPatterns = Quoted(
      {"",     "%",   "_",     "__",    "____",  "a",      "a%",   "A%",    "%b",    "%B", "a_",
       "a_b",  "a%b", "%_%_%", "a\\%b", "a\\_b", "a\\\\b", "\\a%", "é",     "É%",    "e_", "i%",
       "%😀%", "_本", "% ",    "%\n%",  "%\"%",  "%'%",    "%%a",  "%a%b%", "%\\\\%"});
  return kPatterns;
}

const std::vector<Sample>& RegexPatterns() {
  static const std::vector<Sample> kPatterns =
      Quoted({"", "a", "^a", "B$", "^.$", "a.b", "^a $", "\\d", "\\\\", "[[:upper:]]", "é|ß", "^i",
              "(.)\\1", "😀", "'|\""});
  return kPatterns;
}

const std::vector<Sample>& Keys() {
  static const std::vector<Sample> kKeys = Quoted({"a", "b", "A", "", "word", "1", "_eq"});
  return kKeys;
}

const std::vector<Sample>& KeyLists() {
  static const std::vector<Sample> kLists = Arrays(
      {"[]", R"(["a"])", R"(["b","a"])", R"(["a","a"])", R"(["word","a,b"])", R"(["NULL"])"});
  return kLists;
}

const std::vector<Sample>& Paths() {
  static const std::vector<Sample> kPaths =
      Arrays({R"(["a"])", R"(["a"])", R"(["b"])", "[0]", "[-1]", R"(["a","b"])", R"(["a","b",1])",
              R"(["a","b","0"])", R"(["_eq"])"});
  return kPaths;
}

}  // namespace pgrt::test
