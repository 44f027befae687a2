#include "support/stage.h"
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

TEST_CASE_FIXTURE(Stage, "a geometry that has no GeoJSON is written, and delivered as its text") {
  const bool available =
      db.Number("SELECT count(*) FROM pg_available_extensions WHERE name = 'postgis'") == 1;
  // Debian has PostGIS for its own server only.
  if (!available && !Contains(db.Value("SELECT version()"), "(Debian")) return;
  REQUIRE_MESSAGE(available, "install Debian's PostGIS, as scripts/test does");
  db.superuser().Run("CREATE EXTENSION postgis");
  db.Run("CREATE DOMAIN area AS geometry; CREATE TYPE site AS (name text, shape geometry)");
  db.CreateSubscribable("plot",
                        "id int PRIMARY KEY, centre geometry, shape geometry, shapes geometry[], "
                        "area area, site site, spot geography");
  Feed& feed = Where("plot", "");
  db.Run(R"-(INSERT INTO plot SELECT id, 'POINT(1 2)', g, ARRAY[g], g, ('x', g)::site, 'POINT(3 4)'
             FROM (VALUES (1, 'MULTISURFACE(((0 0,4 0,4 4,0 0)))'::geometry),
                          (2, 'SRID=4326;LINESTRING(0 0,1 1)')) v (id, g))-");
  CHECK(Differences(feed, R"(
      SELECT id, to_json(centre) centre, to_json(concat(shape)) shape,
             to_json(concat(shapes)) shapes, to_json(concat(area)) area, to_json(concat(site)) site,
             spot FROM plot WHERE id = 1
      UNION ALL
      SELECT id, to_json(centre), to_json(shape), to_json(shapes), to_json(area), to_json(site),
             spot FROM plot WHERE id = 2)") == Strings{});
  CHECK(db.Number(R"(
      SELECT count(*) FROM plot p JOIN postg_realtime.events e ON (new::json->>'id')::int = p.id,
        json_to_record(extra::json->'new') x (centre text, shape text, shapes text, area text, site text)
      WHERE (x.centre, x.shape, x.shapes, x.area, x.site)
        = (concat(p.centre), concat(p.shape), concat(p.shapes), concat(p.area), concat(p.site)))") ==
        2);
  db.Run("UPDATE plot SET id = id + 2; DELETE FROM plot");
  CHECK(Differences(feed, "TABLE plot") == Strings{});
  CHECK(feed.changes.size() == 6);
}

TEST_CASE_FIXTURE(Stage, "extension types keep their JSON, and those with a cast log their text") {
  db.Run(R"(CREATE EXTENSION hstore; CREATE EXTENSION citext; CREATE EXTENSION ltree;
            CREATE DOMAIN labels AS hstore; CREATE DOMAIN email AS citext;
            CREATE TYPE timed AS (tags hstore, at timestamptz, life interval);
            CREATE TYPE filed AS (path ltree, name citext))");
  db.CreateSubscribable("rich", R"(id int PRIMARY KEY, tags hstore, many hstore[], "a""b" labels,
      timed timed, blank timed, absent hstore, name citext, names email[], path ltree, filed filed)");
  db.CreateSubscribable("castless", "id int PRIMARY KEY, name citext, paths ltree[], filed filed");
  Feed& rich = Where("rich", "");
  Feed& castless = Where("castless", "");
  db.Connect().Run(R"-(SET timezone = 'Asia/Tokyo'; SET datestyle = 'SQL, DMY';
      SET intervalstyle = iso_8601;
      INSERT INTO rich VALUES (1, 'a=>1,b=>NULL', '{"c=>2",NULL}', '', '(d=>3,2026-01-02Z,1 day)',
                               '(,,)', NULL, 'Ann', '{A@b}', 'x.y', '(x.z,Bo)');
      INSERT INTO castless VALUES (1, 'Ann', '{x.y}', '(x.z,Bo)');
      UPDATE rich SET tags = NULL, absent = 'e=>4'; UPDATE castless SET name = 'Bo')-");
  db.Run("SET timezone = 'UTC'");
  CHECK(Differences(rich, "TABLE rich") == Strings{});
  CHECK(Differences(castless, "TABLE castless") == Strings{});

  const std::string same = db.Value(R"(SELECT jsonb_build_object(
      'many', many::text, 'a"b', '', 'timed', timed::text, 'blank', '(,,)') FROM rich)");
  const std::string before = db.Value(R"(SELECT $1::jsonb || jsonb_build_object(
      'tags', 'a=>1,b=>NULL'::hstore::text))",
                                      {same});
  const std::string after = db.Value(R"(SELECT $1::jsonb || jsonb_build_object(
      'absent', absent::text) FROM rich)",
                                     {same});
  db.Run("DELETE FROM rich");
  CHECK(db.Column("SELECT extra::jsonb FROM postg_realtime.events WHERE extra <> '' ORDER BY id") ==
        Strings{R"({"new": )" + before + "}", R"({"new": )" + after + R"(, "old": )" + before + "}",
                R"({"old": )" + after + "}"});
}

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

TEST_CASE_FIXTURE(FeltStage, "a raising cast costs a row none of its generated columns") {
  db.Run(kMoodCast);
  // Without STORED a column is virtual, which is new in version 18.
  db.Run(std::string("ALTER TABLE felt ADD a mood, ADD twice int GENERATED ALWAYS AS (id * 2) ") +
         (db.cluster().major_version() >= 18 ? "" : "STORED"));
  db.Run("SELECT postg_realtime.make_subscribable('felt'); INSERT INTO felt VALUES (4, 'bad')");
  CHECK(TakeLog() == Strings{R"(I {"id":4,"a":"bad","twice":8})"});
}

}  // namespace
}  // namespace pgrt::test
