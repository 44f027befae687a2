#include "live/history.h"

#include "absl/strings/str_replace.h"

namespace pgrt::test::live {
namespace {

constexpr const char* kHistoryLog = R"(
  CREATE TABLE twin.history (
    tbl text, version text COLLATE "C", sign int, xid xid8 DEFAULT pg_current_xact_id());
  CREATE FUNCTION twin.note() RETURNS trigger LANGUAGE plpgsql AS $$
  BEGIN
    IF TG_OP = 'TRUNCATE' THEN
      EXECUTE format('INSERT INTO twin.history SELECT $1, t::text, -1 FROM %s t', TG_RELID::regclass)
      USING TG_ARGV[0];
    END IF;
    IF TG_OP IN ('UPDATE', 'DELETE') THEN
      INSERT INTO twin.history VALUES (TG_ARGV[0], OLD::text, -1);
    END IF;
    IF TG_OP IN ('UPDATE', 'INSERT') THEN
      INSERT INTO twin.history VALUES (TG_ARGV[0], NEW::text, 1);
    END IF;
    RETURN NULL;
  END $$)";

constexpr const char* kHistoryTriggers = R"(
  CREATE TRIGGER note_rows AFTER INSERT OR UPDATE OR DELETE ON {schema}.{table}
  FOR EACH ROW EXECUTE FUNCTION twin.note('{table}');
  CREATE TRIGGER note_truncation BEFORE TRUNCATE ON {schema}.{table}
  EXECUTE FUNCTION twin.note('{table}'))";

constexpr const char* kRebuildOneTable = R"(
  wanted := ARRAY(
    SELECT version FROM twin.history WHERE tbl = '{table}' AND pg_visible_in_snapshot(xid, seen)
    GROUP BY version HAVING sum(sign) > 0);
  DELETE FROM twin.{table} t WHERE t::text <> ALL (wanted);
  INSERT INTO twin.{table}
  SELECT (version::twin.{table}).* FROM unnest(wanted) version
  WHERE version NOT IN (SELECT t::text FROM twin.{table} t);)";

}  // namespace

void RecordHistory(Connection& db, const World& world, const std::string& schema) {
  db.Run(world.Definition(kTwinSchema));
  db.Run(kHistoryLog);
  std::string steps;
  for (const Table& table : world.tables()) {
    db.Run(absl::StrReplaceAll(kHistoryTriggers, {{"{schema}", schema}, {"{table}", table.name}}));
    steps += absl::StrReplaceAll(kRebuildOneTable, {{"{table}", table.name}});
  }
  db.Run(
      "CREATE FUNCTION twin.rebuild(seen pg_snapshot) RETURNS void LANGUAGE plpgsql AS $$ "
      "DECLARE wanted text[]; BEGIN" +
      steps + " END $$");
}

void RebuildTwin(Connection& db, const internal::Snapshot& snapshot) {
  db.Run("SELECT twin.rebuild($1)", {snapshot.ToText()});
}

Strings WritesBetween(Connection& db, const internal::Snapshot& earlier,
                      const internal::Snapshot& later) {
  return db.Column(
      "SELECT concat_ws(' ', xid, tbl, CASE sign WHEN 1 THEN '+' ELSE '-' END, version) "
      "FROM twin.history "
      "WHERE pg_visible_in_snapshot(xid, $2) AND NOT pg_visible_in_snapshot(xid, $1) LIMIT 40",
      {earlier.ToText(), later.ToText()});
}

}  // namespace pgrt::test::live
