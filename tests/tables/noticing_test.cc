#include <algorithm>

#include "tables/capture_stage.h"

namespace pgrt::test {
namespace {

TEST_CASE_FIXTURE(CaptureStage, "status names a listed column that is gone, until it is settled") {
  db.Run(R"(CREATE TABLE file (id int PRIMARY KEY, size int, kind text, body text);
            SELECT postg_realtime.make_subscribable('file', columns => '{id,size,kind}');
            ALTER TABLE file RENAME kind TO sort; ALTER TABLE file DROP body)");
  CHECK(Problems().empty());

  db.Run("ALTER TABLE file DROP size; ALTER TABLE file ADD size bigint");
  const std::string problem = "table public.file is captured without size,";
  CHECK(Contains(Problems(), problem));
  Notice();
  db.Run("ALTER TABLE file ADD unrelated int");
  Notice();
  CHECK(Contains(Problems(), problem));

  db.Run("SELECT postg_realtime.make_subscribable('file', columns => '{id,sort}')");
  CHECK(Problems().empty());
}

struct AttachStage : CaptureStage {
  AttachStage() {
    db.Run(R"(CREATE TABLE visit (id int PRIMARY KEY) PARTITION BY RANGE (id);
              SELECT postg_realtime.make_subscribable('visit'))");
  }

  // How many gaps a new partition causes. In the SQL, `part` is that partition.
  int64_t GapsFor(const std::string& before_attaching, const std::string& after_attaching) {
    db.Run("CREATE TABLE part (LIKE visit INCLUDING ALL)");
    db.Run(before_attaching);
    // VACUUM cannot share a query.
    if (Contains(before_attaching, "DELETE")) db.Run("VACUUM part");
    db.Run("ALTER TABLE visit ATTACH PARTITION part FOR VALUES FROM (0) TO (1000)");
    db.Run(after_attaching);
    Notice();
    const int64_t gaps = std::ranges::count(TakeLog(), "G");
    db.Run("DROP TABLE part");
    Notice();
    TakeLog();
    return gaps;
  }
};

TEST_CASE_FIXTURE(AttachStage, "attaching a partition gives a gap only if it brings rows") {
  const std::string nothing = "SELECT";
  const std::string fill = "INSERT INTO part SELECT generate_series(1, 500);";
  const std::string write = "INSERT INTO visit VALUES (0), (999);";
  CHECK(GapsFor(nothing, nothing) == 0);
  CHECK(GapsFor(nothing, write + "DELETE FROM visit WHERE id = 0") == 0);
  CHECK(GapsFor(fill + "COMMIT; TRUNCATE part", write) == 0);

  CHECK(GapsFor(fill, nothing) == 1);
  CHECK(GapsFor(fill, write + "UPDATE visit SET id = id") == 1);
  CHECK(GapsFor(fill + "DELETE FROM part WHERE id = 1 OR id > 5", write) == 1);
  CHECK(GapsFor(fill, "TRUNCATE part;" + write) == 1);
  CHECK(GapsFor(nothing, write + "TRUNCATE part") == 1);
  CHECK(GapsFor(nothing, write + R"(ALTER TABLE visit DETACH PARTITION part;
      INSERT INTO part VALUES (5);
      ALTER TABLE visit ATTACH PARTITION part FOR VALUES FROM (0) TO (1000))") == 1);
}

TEST_CASE_FIXTURE(CaptureStage,
                  "among many idle tables a stored look serves, and hides no change") {
  db.Run(R"(
    CREATE TYPE hue AS ENUM ('red'); CREATE SCHEMA far;
    CREATE FUNCTION hue_json(hue) RETURNS json LANGUAGE sql AS $$SELECT '1'::json$$;
    CREATE TABLE far.gear (id int PRIMARY KEY, hue hue, size int);
    CREATE TABLE heir (LIKE far.gear); CREATE TABLE plain ();
    SELECT postg_realtime.make_subscribable('far.gear');
    DO $$BEGIN FOR n IN 1..60 LOOP
      EXECUTE format('CREATE TABLE idle_%s ()', n);
      PERFORM postg_realtime.make_subscribable(('idle_' || n)::regclass);
    END LOOP; END$$)");
  const std::string stale = "SELECT t::regclass FROM postg_realtime.stale_tables() t WHERE t <> 0";
  const auto lookups = [&] {
    const std::string count =
        "SELECT pg_stat_get_xact_numscans(indexrelid) FROM pg_index "
        "WHERE indexrelid = 'pg_trigger_tgrelid_tgname_index'::regclass";
    db.Run("BEGIN READ ONLY");
    const int64_t before = db.Number(count);
    db.Run(stale);
    const int64_t made = db.Number(count) - before;
    db.Run("ROLLBACK");
    return made;
  };
  CHECK(lookups() > 0);
  Notice();
  CHECK(lookups() == 0);

  for (const std::string change :
       {"ALTER TABLE far.gear RENAME size TO width", "ALTER TABLE far.gear DROP width",
        "ALTER TABLE far.gear DISABLE TRIGGER USER", "ALTER TABLE far.gear ENABLE TRIGGER USER",
        "ALTER TABLE far.gear DROP CONSTRAINT gear_pkey",
        "ALTER TYPE hue RENAME VALUE 'red' TO 'r'",
        "CREATE CAST (hue AS json) WITH FUNCTION hue_json", "DROP CAST (hue AS json)",
        "ALTER SCHEMA far RENAME TO near", "ALTER TABLE near.gear RENAME TO cog",
        "COMMENT ON TABLE plain IS '@behaviour +subscribable'", "ALTER TABLE heir INHERIT idle_1",
        "DROP TABLE idle_2"}) {
    INFO(change);
    db.Run(change);
    CHECK(db.Column(stale).size() == 1);
    // New triggers are a change too, which takes a second look.
    Notice();
    Notice();
    db.Run("SELECT postg_realtime.sync_table(0)");
    CHECK(db.Column(stale) == Strings{});
  }
}

}  // namespace
}  // namespace pgrt::test
