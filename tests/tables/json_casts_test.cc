#include "tables/capture_stage.h"

namespace pgrt::test {
namespace {

constexpr const char* kMood = R"(
  CREATE TYPE mood AS ENUM ('fine', 'bad', 'unsure');
  CREATE FUNCTION mood_json(mood) RETURNS json LANGUAGE plpgsql AS $$
    BEGIN
      IF $1 = 'bad' THEN RAISE 'no JSON for that'; END IF;
      ASSERT $1 <> 'unsure';
      RETURN '{"ok":true}';
    END $$;
  CREATE FUNCTION mood_text(mood) RETURNS text LANGUAGE sql AS $$SELECT 'cast to text'$$;
  CREATE CAST (mood AS text) WITH FUNCTION mood_text)";
constexpr const char* kMoodCast = "CREATE CAST (mood AS json) WITH FUNCTION mood_json";
constexpr const char* kImagesAndExtra = "concat_ws(' ', op, old, new, extra)";

// A table that has no special type yet, and a type that has no cast to json yet.
struct FeltStage : CaptureStage {
  FeltStage() {
    db.Run(kMood);
    db.Run("CREATE TABLE felt (id int PRIMARY KEY)");
  }

  // Also makes the role `writer`, which has no rights on the schema postg_realtime.
  void CaptureInEachWay() {
    db.CreateRole("writer");
    SUBCASE("directly") {}
    SUBCASE("staged, as somebody else owns the table") {
      db.superuser().Run("ALTER TABLE felt OWNER TO writer; GRANT ALL ON felt TO " + db.owner());
    }
    SUBCASE("partitioned") {
      db.Run(R"(DROP TABLE felt; CREATE TABLE felt (id int PRIMARY KEY) PARTITION BY HASH (id);
                CREATE TABLE felt_all PARTITION OF felt FOR VALUES WITH (MODULUS 1, REMAINDER 0))");
    }
    db.superuser().Run("GRANT ALL ON felt TO writer");
    db.Run("SELECT postg_realtime.make_subscribable('felt')");
  }
};

TEST_CASE_FIXTURE(FeltStage,
                  "a raising cast fails no write, before or after its column is noticed") {
  db.Run(kMoodCast);
  CaptureInEachWay();
  Connection writer = db.Connect("writer");
  // So that the writer has plans from before.
  writer.Run("INSERT INTO felt VALUES (0); UPDATE felt SET id = 0; DELETE FROM felt");
  CHECK(TakeLog("extra") == Strings{"NULL", "NULL", "NULL"});
  db.superuser().Run("ALTER TABLE felt ADD a mood, ADD b mood");
  for (const bool noticed : {false, true}) {
    INFO(noticed);
    if (noticed) Notice();
    TakeLog();
    writer.Run(R"(INSERT INTO felt VALUES (1, 'bad', 'fine');
                  UPDATE felt SET a = NULL, b = 'unsure'; DELETE FROM felt)");
    const std::string first = R"({"id":1,"a":"bad","b":{"ok":true}})";
    const std::string second = R"({"id":1,"a":null,"b":"unsure"})";
    CHECK(TakeLog(kImagesAndExtra) ==
          Strings{"I " + first + R"( {"new":{"a":"bad","b":"fine"}})",
                  absl::StrCat("U ", first, " ", second,
                               R"( {"old":{"a":"bad","b":"fine"},"new":{"b":"unsure"}})"),
                  "D " + second + R"( {"old":{"b":"unsure"}})"});
  }

  db.superuser().Run("ALTER TABLE felt DROP a; ALTER TABLE felt RENAME b TO c");
  writer.Run("INSERT INTO felt VALUES (2, 'bad')");
  db.superuser().Run("ALTER TABLE felt ALTER c TYPE int USING 5");
  writer.Run("INSERT INTO felt VALUES (3, 6)");
  CHECK(TakeLog(kImagesAndExtra) ==
        Strings{R"(I {"id":2,"c":"bad"} {"new":{"c":"bad"}})", R"(I {"id":3,"c":6})"});
}

TEST_CASE_FIXTURE(FeltStage, "a cast that is created later fails no write, and gives a gap") {
  CaptureInEachWay();
  db.superuser().Run("ALTER TABLE felt ADD a mood");
  Notice();
  Connection writer = db.Connect("writer");
  writer.Run("INSERT INTO felt VALUES (1, 'fine')");
  CHECK(TakeLog(kImagesAndExtra).back() == R"(I {"id":1,"a":"fine"})");

  db.Run(kMoodCast);
  writer.Run("INSERT INTO felt VALUES (2, 'bad')");
  Notice();
  writer.Run("INSERT INTO felt VALUES (3, 'fine')");
  CHECK(TakeLog(kImagesAndExtra) == Strings{R"(I {"id":2,"a":"bad"})",
                                            R"(G {"changed": ["a"], "dropped": []})",
                                            R"(I {"id":3,"a":{"ok":true}} {"new":{"a":"fine"}})"});
}

TEST_CASE_FIXTURE(FeltStage, "a raising cast fails no writer whose snapshot predates its column") {
  db.Run(kMoodCast);
  db.Run("SELECT postg_realtime.make_subscribable('felt')");
  Connection writer = db.Connect();
  writer.Run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
  db.Run("ALTER TABLE felt ADD a mood");
  writer.Run("INSERT INTO felt VALUES (1, 'bad'); COMMIT");
  CHECK(TakeLog() == Strings{R"(I {"id":1,"a":"bad"})"});
}

TEST_CASE_FIXTURE(FeltStage, "a column list also bounds the texts of values that have a cast") {
  db.Run(kMoodCast);
  db.Run(R"(ALTER TABLE felt ADD a mood, ADD n int, ADD secret mood;
            SELECT postg_realtime.make_subscribable('felt', columns => '{id,a,n}');
            INSERT INTO felt VALUES (1, 'bad', 1, 'bad');
            ALTER TABLE felt DROP n;
            INSERT INTO felt VALUES (2, 'fine', 'bad');
            ALTER TABLE felt ADD late mood;
            INSERT INTO felt VALUES (3, 'bad', 'fine', 'bad');
            SELECT postg_realtime.make_subscribable('felt', columns => '{id}');
            INSERT INTO felt VALUES (4, 'bad', 'bad', 'bad'))");
  CHECK(db.Column(
            "SELECT concat_ws(' ', json_strip_nulls(new::json), extra) FROM postg_realtime.events "
            "WHERE op = 'I' ORDER BY id") ==
        Strings{R"({"id":1,"a":"bad","n":1} {"new":{"a":"bad"}})",
                R"({"id":2,"a":{"ok":true}} {"new":{"a":"fine"}})",
                R"({"id":3,"a":"bad"} {"new":{"a":"bad"}})", R"({"id":4})"});
}

TEST_CASE_FIXTURE(FeltStage, "a raising cast costs a row none of its generated columns" *
                                 doctest::test_suite("versions")) {
  db.Run(kMoodCast);
  // Without STORED a column is virtual, which is new in version 18.
  db.Run(std::string("ALTER TABLE felt ADD a mood, ADD twice int GENERATED ALWAYS AS (id * 2) ") +
         (db.cluster().major_version() >= 18 ? "" : "STORED"));
  db.Run("SELECT postg_realtime.make_subscribable('felt'); INSERT INTO felt VALUES (4, 'bad')");
  CHECK(TakeLog() == Strings{R"(I {"id":4,"a":"bad","twice":8})"});
}

}  // namespace
}  // namespace pgrt::test
