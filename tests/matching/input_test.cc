#include <map>
#include <vector>

#include "support/stage.h"

namespace pgrt::test {
namespace {

// Checks that each of a column's `spellings` matches the row that `insert` adds with id 1, alone.
void CheckSpellings(Stage& stage, const std::map<std::string, Strings>& spellings,
                    const std::string& insert) {
  std::map<std::string, const Feed*> feeds;
  for (const auto& entry : spellings) {
    for (const std::string& spelling : entry.second) {
      const std::string condition = absl::StrCat("{\"", entry.first, "\": ", spelling, "}");
      INFO(condition);
      feeds[condition] = &stage.Where("typed", condition);
    }
  }
  stage.db.Run(insert);
  stage.consumer.Settle();
  for (const auto& entry : feeds) {
    INFO(entry.first);
    CHECK(OpsAndIds(*entry.second) == Strings{"insert 1"});
  }
}

TEST_CASE("a spec with a BOM, CRLF, blank lines or capitals means the same as the clean one") {
  const std::string clean = Spec(R"({"table":"t","ops":["insert","delete"]})").ToJson();
  for (const char* typed : {"\xEF\xBB\xBF{\"table\":\"t\",\"ops\":[\"insert\",\"delete\"]}",
                            "\r\n\r\n{\r\n\t\"table\": \"t\",\r\n\r\n\"ops\": "
                            "[\"insert\", \"delete\"]\r\n}\r\n\r\n",
                            R"({"ops": ["INSERT", "Delete"], "table": "t"})"}) {
    CHECK(Spec(typed).ToJson() == clean);
  }
}

TEST_CASE_FIXTURE(Stage, "numbers, booleans and text may be given with or without quotes") {
  db.CreateSubscribable("typed", "id int PRIMARY KEY, n int, x numeric, flag boolean, code text");
  CheckSpellings(*this,
                 {{"n", {"42", R"("42")", R"(" 42 ")", R"("+042")", R"({"_in": ["42", 7]})"}},
                  {"x", {"1.5", "1.50", "15e-1", R"("1.5")", R"({"_gte": "1.50"})"}},
                  {"flag", {"true", R"("true")", R"("T")", R"("yes")"}},
                  {"code", {R"("12")", "12", R"("\u0031\u0032")"}}},
                 "INSERT INTO typed VALUES (1, 42, 1.5, true, '12'), (2, 4, 1, false, '1')");
}

TEST_CASE_FIXTURE(Stage, "a date may be spelled in any way that Postgres reads unambiguously") {
  db.CreateSubscribable("typed", "id int PRIMARY KEY, day date, at timestamptz, span interval");
  CheckSpellings(
      *this,
      {{"day",
        {R"("2024-02-01")", R"("20240201")", R"("2024/02/01")", R"("2024-2-1")",
         R"("February 1, 2024")", R"("1 Feb 2024")", R"("01-Feb-2024")", R"("2024.032")",
         R"("J2460342")"}},
       {"at",
        {R"("2024-02-01T10:00:00Z")", R"("2024-02-01 10:00")", R"("2024-02-01 11:00+01")",
         R"("Thu, 01 Feb 2024 10:00:00 GMT")", R"("Feb 1 2024 5:00 AM America/New_York")"}},
       {"span", {R"("90 minutes")", R"("1:30")", R"("PT1H30M")"}}},
      "INSERT INTO typed VALUES (1, '2024-02-01', '2024-02-01 10:00Z', '1.5 hours'),"
      "                         (2, '2024-01-02', '2024-01-02 10:00Z', '90 seconds')");
}

TEST_CASE_FIXTURE(Stage, "a date whose meaning depends on DateStyle is refused") {
  db.Run("CREATE DOMAIN birthday AS date");
  db.CreateSubscribable("typed",
                        "id int PRIMARY KEY, day date, at timestamptz, local timestamp, "
                        "born birthday, days date[], stay daterange");
  for (const char* condition :
       {R"({"day": "01/02/2024"})", R"({"day": {"_in": ["2024-03-03", "01/02/2024"]}})",
        R"({"at": {"_gt": "01/02/2024 10:00"}})", R"({"local": "01/02/2024 10:00"})",
        R"({"born": "01/02/2024"})", R"({"days": {"_contains": ["01/02/2024"]}})",
        R"-({"stay": "[01/02/2024,)"})-"}) {
    INFO(std::string(condition));
    CHECK(RefusalOf("typed", condition) ==
          Error{absl::StatusCode::kInvalidArgument, {"01/02/2024"}});
  }
}

TEST_CASE("values mean the same whatever the settings of the device's sessions") {
  Database db;
  db.CreateSubscribable("typed",
                        "id int PRIMARY KEY, at timestamptz, span interval, x float8, "
                        "raw bytea, stay daterange, name text");
  for (const char* setting :
       {"TimeZone = 'Asia/Kathmandu'", "DateStyle = 'SQL, DMY'", "IntervalStyle = sql_standard",
        "extra_float_digits = -5", "bytea_output = escape", "standard_conforming_strings = off",
        "array_nulls = off", "client_encoding = LATIN1", "transform_null_equals = on",
        "default_transaction_isolation = serializable", "quote_all_identifiers = on"}) {
    db.Run("ALTER DATABASE " + db.name() + " SET " + setting);
  }
  const std::string insert =
      R"(, '2024-02-01 10:00Z', '-1 day +2 hours', 0.30000000000000004, '\x00ff',
           '[2024-02-01,2024-03-01)', 'é\日本'))";
  db.Run("INSERT INTO typed VALUES (1" + insert);

  const std::unique_ptr<Device> device = db.OpenDevice();
  Consumer consumer(*device);
  Feed& feed = consumer.Subscribe(R"-({"table": "typed", "initial": true, "condition": {
      "at": "2024-02-01 10:00", "span": "-1 day 2:00:00", "x": 0.30000000000000004,
      "raw": "\\x00ff", "stay": "[2024-02-01,2024-03-01)",
      "name": {"_eq": "é\\日本", "_ilike": "É\\\\%"}}})-");
  consumer.WaitFor(feed, BatchKind::kReady);
  db.Run("INSERT INTO typed VALUES (2" + insert);
  CHECK(consumer.Compare(feed, db.JsonRows("SELECT * FROM typed")) == Strings{});
}

}  // namespace
}  // namespace pgrt::test
