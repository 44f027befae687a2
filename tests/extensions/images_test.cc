// What is captured of PostGIS, hstore, citext and ltree. `scripts/test` installs them.

#include "support/stage.h"

namespace pgrt::test {
namespace {

TEST_CASE_FIXTURE(Stage, "a geometry that has no GeoJSON is written, and delivered as its text") {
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

TEST_CASE("the plain-SQL reader's policies and fields see what a cast leaves out") {
  Database db;
  db.superuser().Run("CREATE EXTENSION postgis; CREATE EXTENSION hstore");
  db.CreateRole("viewer", "ROLE " + db.owner());
  db.CreateSubscribable("plot", "id int PRIMARY KEY, tags hstore, spot geometry");
  std::string policy = "tags @> 'team=>red' AND ST_M(spot) > 0";
  SUBCASE("by columns") {}
  SUBCASE("by the whole row") { policy += " AND plot IS NOT NULL"; }
  db.Run("CREATE POLICY p ON plot USING (" + policy + R"();
      ALTER TABLE plot ENABLE ROW LEVEL SECURITY; GRANT SELECT ON plot TO viewer;
      SELECT postg_realtime.grant_subscriber('viewer');
      SELECT postg_realtime.mark_device_active('d1');
      INSERT INTO postg_realtime.subscriptions (worker_device_id, topic, role, diff_only_fields)
      VALUES ('d1', 'public.plot.*', 'viewer', '{spot}'))");
  // GeoJSON has no measure, so all these points look alike.
  db.Run(R"-(INSERT INTO plot VALUES (1, 'team=>red', 'POINTM(1 0 1)'),
               (2, 'team=>blue', 'POINTM(1 0 1)'), (3, 'team=>red', 'POINTM(1 0 0)');
             UPDATE plot SET spot = 'POINTM(1 0 2)' WHERE id = 1;
             UPDATE plot SET tags = tags || 'a=>b';
             DELETE FROM plot)-");
  CHECK(db.Column(
            "SELECT concat_ws(' ', topic, row_data->'id', row_before->'id', diff->'spot'->>'type') "
            "FROM postg_realtime.get_events_for_subscriptions('d1')") ==
        Strings{"public.plot.INSERT 1", "public.plot.UPDATE 1 1 Point", "public.plot.DELETE 1"});
}

}  // namespace
}  // namespace pgrt::test
