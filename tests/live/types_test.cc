// A shortcut that compares values in process is right only for some types, so each type is tried
// as a key, an order, a group, a join and a policy's column.

#include "absl/strings/substitute.h"
#include "live/live_stage.h"
#include "matching/column_types.h"
#include "support/dice.h"

namespace pgrt::test::live {
namespace {

std::string TypedTable(size_t type) { return absl::StrCat("typed_", type); }

// Whether equal values are always printed alike, so that a group has only one right spelling.
bool PrintsEqualsAlike(Connection& db, const ColumnType& type) {
  Strings values;
  for (const Sample& sample : type.samples) {
    values.push_back(absl::StrCat("(", sample.sql, "::", type.declaration, ")"));
  }
  return db.Value(R"(SELECT count(DISTINCT v) = count(DISTINCT to_json(v)::text COLLATE "C") )"
                  "FROM (VALUES " +
                  absl::StrJoin(values, ", ") + ") samples(v)") == "t";
}

std::string TypedWrites(Dice& dice, size_t type) {
  const auto value = [&] { return dice.Pick(ColumnTypes()[type].samples).sql; };
  const std::string table = TypedTable(type);
  std::string sql = absl::Substitute("DELETE FROM $0 WHERE k = $1;", table, value());
  for (int count = 0; count < 3; ++count) {
    const std::string key = value();
    absl::SubstituteAndAppend(&sql,
                              "INSERT INTO $0 VALUES ($1, $2) ON CONFLICT (k) DO UPDATE SET k = "
                              "excluded.k, v = excluded.v;",
                              table, key, dice.OneIn(8) ? "NULL" : value());
  }
  return sql;
}

TEST_CASE_FIXTURE(LiveStage, "live queries are exact for every type of column") {
  db.superuser().Run(ColumnTypesSql());
  Dice dice(FirstSeed());
  const size_t types = ColumnTypes().size();
  for (size_t type = 0; type < types; ++type) {
    const std::string table = TypedTable(type);
    const ColumnType& column = ColumnTypes()[type];
    db.CreateSubscribable(table, absl::Substitute("k $0 PRIMARY KEY, v $0", column.declaration));
    db.Run(
        absl::Substitute(R"(GRANT SELECT ON $0 TO viewer; ALTER TABLE $0 ENABLE ROW LEVEL SECURITY;
                               CREATE POLICY guard ON $0 USING (v >= $1); $2)",
                         table, dice.Pick(column.samples).sql, TypedWrites(dice, type)));
  }
  for (size_t type = 0; type < types; ++type) {
    const std::string table = TypedTable(type);
    const auto watch = [&](const char* members, const char* select, const char* role = "") {
      SubscriptionSpec spec =
          Spec(absl::Substitute(absl::StrCat(R"({"table": "$0", )", members, "}"), table));
      spec.role = role;
      dashboard().Watch(spec, absl::Substitute(select, table));
    };
    watch(R"("order_by": [{"v": "desc"}], "limit": 4)",
          "SELECT * FROM $0 ORDER BY v DESC, k LIMIT 4");
    watch(R"("live": true)", "TABLE $0", "viewer");
    watch(R"("condition": {"_exists": {"table": "$0", "on": {"k": "v"}}},
             "include": {"other": {"table": "$0", "on": {"v": "k"}}})",
          R"(SELECT *, (SELECT o FROM $0 o WHERE o.k = t.v) AS other FROM $0 t
             WHERE EXISTS (SELECT FROM $0 o WHERE o.v = t.k))");
    if (PrintsEqualsAlike(db, ColumnTypes()[type])) {
      watch(R"("aggregate": {"group_by": ["v"], "count": true})",
            "SELECT v, count(*) FROM $0 GROUP BY v");
    }
  }
  REQUIRE(Problems() == Strings{});
  for (int round = 0; round < 6; ++round) {
    std::string writes;
    for (size_t type = 0; type < types; ++type) writes += TypedWrites(dice, type);
    db.Run(writes);
    REQUIRE(Problems() == Strings{});
  }
  CHECK(device->statistics().live_lookups > 0);
  CHECK(device->statistics().live_decisions > 0);
}

TEST_CASE_FIXTURE(LiveStage,
                  "JSON's null is not taken for SQL's, nor an array for one with other bounds") {
  db.CreateSubscribable("docs", "id int PRIMARY KEY, doc jsonb, list int[]");
  db.Run("INSERT INTO docs VALUES (1, NULL, '{1}')");
  Watch(R"({"table": "docs", "live": true, "condition": {"doc": null}})",
        "SELECT * FROM docs WHERE doc IS NULL");
  Watch(R"({"table": "docs", "live": true, "condition": {"list": {"_eq": [1]}}})",
        "SELECT * FROM docs WHERE list = '{1}'");
  Watch(
      R"({"table": "docs", "aggregate": {"count": true}, "condition": {"doc": {"_is_null": false}}})",
      "SELECT count(doc) FROM docs");
  for (const char* write : {
           "UPDATE docs SET doc = 'null'",
           "UPDATE docs SET list = '[0:0]={1}'",
           "INSERT INTO docs VALUES (2, 'null', '[2:2]={1}')",
           "DELETE FROM docs WHERE id = 2; INSERT INTO docs VALUES (2, NULL, '{1}')",
       }) {
    INFO(write);
    CHECK(ProblemsAfter(write) == Strings{});
  }
}

TEST_CASE_FIXTURE(LiveStage, "rows that the writer's own triggers rewrite come out right") {
  db.Run(R"(
    CREATE FUNCTION bump_others() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
      UPDATE tasks SET rank = rank + 100, state = 'bumped' WHERE id = NEW.id + 1;
      RETURN NULL;
    END $$;
    CREATE TRIGGER bump AFTER INSERT OR UPDATE OF list_id ON tasks
    FOR EACH ROW EXECUTE FUNCTION bump_others())");
  Watch(kAllTasks, "TABLE tasks");
  Watch(kFirstTwoTasks, kSelectFirstTwoTasks);
  Watch(R"({"table": "tasks", "aggregate": {"group_by": ["state"], "count": true}})",
        "SELECT state, count(*) FROM tasks GROUP BY 1");
  CHECK(ProblemsAfter("INSERT INTO tasks VALUES (5, 1, 'todo', 1), (6, 1, 'todo', 2)") ==
        Strings{});
  CHECK(ProblemsAfter("UPDATE tasks SET list_id = 2") == Strings{});
}

TEST_CASE_FIXTURE(LiveStage,
                  "a live query is exact, or else refused, where capture leaves something out") {
  db.Run(
      R"(SELECT postg_realtime.make_subscribable('tasks', columns => '{id, list_id, rank}', check_rls => false),
                   postg_realtime.make_subscribable('notes', row_filter => 'id > 1'))");
  GuardTasks(kInMyLists);
  WatchAs(1, kAllTasks, "SELECT id, list_id, rank FROM tasks");
  CHECK(ProblemsAfter("INSERT INTO tasks VALUES (5, 1, 'todo', 1), (6, 2, 'todo', 1)") ==
        Strings{});
  CHECK(RefusalOf(R"({"table": "tasks", "order_by": [{"state": "asc"}]})") ==
        Error{Code::kFailedPrecondition, {"state", "captured"}});
  CHECK(RefusalOf(R"({"table": "notes", "live": true})") ==
        Error{Code::kFailedPrecondition, {"row_filter", "make_subscribable"}});
  GuardTasks("state = 'todo'");
  CHECK(Contains(RefusalOf(SpecOf(2, kAllTasks)).ToString(), "captured"));
}

}  // namespace
}  // namespace pgrt::test::live
