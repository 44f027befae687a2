// The shortcuts that the text of `conditions_sql` allows change nothing but the speed.

#include <vector>

#include "support/stage.h"

namespace pgrt::test {
namespace {

struct SampleStage : Stage {
  SampleStage() {
    db.CreateSubscribable("samples",
                          "id int PRIMARY KEY, a text, ab text, padded char(3), amount numeric, "
                          "flag bool, doc jsonb");
  }

  Feed& WhereSql(const std::string& sql, const Strings& params) {
    return consumer.SubscribeAsync({.table = "samples",
                                    .conditions_sql = sql,
                                    .conditions_params = params,
                                    .columns = {"id"}});
  }
};

TEST_CASE_FIXTURE(SampleStage, "conditions_sql matches what Postgres matches, however it is read") {
  const Strings texts = {
      "e.row_data->>'a' = s.conditions_params[1]",
      "e.row_data->>'a' LIKE s.conditions_params[1]",
      "e.row_data->>'padded' = s.conditions_params[1]",
      "e.row_data->>'padded' like s.conditions_params[1]",
      "e.row_data->>'amount' = s.conditions_params[1]",
      "e.row_data->>'amount' LIKE s.conditions_params[1]",
      "e.row_data->>'flag' = s.conditions_params[1]",
      "e.row_data->>'doc' = s.conditions_params[1]",
      "e.row_data->>'a' = s.conditions_params[1] AND e.row_data->>'ab' LIKE s.conditions_params[2]",
      "e.row_data->>'a' = s.conditions_params[1] AND e.row_data->>'ab' = s.conditions_params[3]",
      "e.row_data->>'a' = s.conditions_params[1] AND e.row_data->'doc'->>'k' = '1'",
      "e.row_data->>'a' = s.conditions_params[1] OR e.row_data->>'ab' = 'y'",
      "e.row_data->>'a' = s.conditions_params[1] IS NOT TRUE",
      "e.row_data->>'a' LIKE s.conditions_params[1] ESCAPE '_'",
      "e.row_data->>'a' = s.conditions_params[1] || 'y'",
      "e.row_data->>'a'\n'b' = s.conditions_params[1]",
      "e.row_data->>'ab'::char(1) = s.conditions_params[1]",
      "e.row_data->>'a' = s.conditions_params[1] AND e.row_data ? 'flag'",
      "e.row_data->>'nowhere' IS NULL AND ROW_DATA->>'ab' = s.conditions_params[1]",
  };
  const Strings values = {"x",   "x  ",  "x%",   "_y",   "x\\%",     "",
                          "1.5", "1.50", "1.5%", "true", "\"é\\\\\""};
  struct Case {
    const Feed* feed;
    std::string sql;
    std::string value;
  };
  std::vector<Case> cases;
  for (const std::string& sql : texts) {
    for (const std::string& value : values)
      cases.push_back({&WhereSql(sql, {value, "%y"}), sql, value});
  }
  for (const Case& each : cases) consumer.WaitFor(*each.feed, BatchKind::kReady);
  db.Run(R"(INSERT INTO samples VALUES
      (1, 'x', 'y', 'x', 1.5, true, '{"k": 1}'), (2, 'xy', 'x', 'xy', 1.50, false, '"x"'),
      (3, 'x%', 'xy', '', 'NaN', NULL, '1.50'), (4, '', '', NULL, 15, true, 'null'),
      (5, NULL, NULL, 'x  ', NULL, NULL, NULL), (6, '"é\"', 'y', 'é', -1.5, false, 'true'),
      (7, 'x', 'z', '%', 0, true, '{"k": 2}'))");
  consumer.Settle();

  size_t matches = 0;
  for (const Case& each : cases) {
    INFO(each.sql, " with ", each.value);
    const Strings wanted = db.Column(
        "SELECT 'insert ' || id FROM (SELECT id, to_jsonb(samples) AS row_data FROM samples) e, "
        "(SELECT ARRAY[$1, '%y'] AS conditions_params) s WHERE " +
            each.sql + " ORDER BY id",
        {each.value});
    CHECK(OpsAndIds(*each.feed) == wanted);
    matches += wanted.size();
  }
  CHECK(matches > 100);
}

TEST_CASE_FIXTURE(SampleStage,
                  "conditions_sql that only compares columns is not sent to Postgres") {
  Feed& feed = WhereSql(
      "e.row_data->>'a' = s.conditions_params[1] AND e.row_data->>'ab' LIKE s.conditions_params[2]",
      {"x", "y%"});
  consumer.WaitFor(feed, BatchKind::kReady);
  CHECK(Must(feed.subscription.match_mode()) == MatchMode::kIndexed);
  db.Run("INSERT INTO samples VALUES (1, 'x', 'yz'), (2, 'x', 'z')");
  CHECK(consumer.Take(feed, 1) == Strings{R"(insert {"id":1})"});
  CHECK(device->statistics().condition_queries == 0);
}

TEST_CASE_FIXTURE(SampleStage, "a LIKE pattern that raises in Postgres ends its subscription") {
  const Feed& feed = WhereSql("e.row_data->>'a' LIKE s.conditions_params[1]", {"x\\"});
  consumer.WaitFor(feed, BatchKind::kReady);
  db.Run("INSERT INTO samples VALUES (1, 'xy')");
  CHECK(SqlState(consumer.WaitForError(feed)) == "22025");
}

}  // namespace
}  // namespace pgrt::test
