#ifndef PGRT_TESTS_TABLES_CAPTURE_STAGE_H_
#define PGRT_TESTS_TABLES_CAPTURE_STAGE_H_

#include <string>

#include "support/testing.h"

namespace pgrt::test {

// A fixture without a device, so that a table's changes are noticed only when the test says so.
struct CaptureStage {
  // Does what a device does at a heartbeat.
  static void Notice(Connection& connection) {
    for (const std::string& table : connection.Column("SELECT postg_realtime.stale_tables()")) {
      connection.Run("SELECT postg_realtime.sync_table($1)", {table});
    }
  }
  void Notice() { Notice(db); }

  // The log's entries since the last call, each as the expression gives it.
  Strings TakeLog(const std::string& expression = "concat_ws(' ', op, old, new)") {
    const Strings entries = db.Column(
        "SELECT " + expression + " FROM postg_realtime.events WHERE id > $1 ORDER BY id", {taken});
    taken = db.Value("SELECT coalesce(max(id), 0) FROM postg_realtime.events");
    return entries;
  }

  std::string Problems() const {
    return absl::StrJoin(Must(ReadStatus(db.device_options())).problems, "\n");
  }

  Database db;
  std::string taken = "0";
};

// Runs SQL as `pg_dump` writes it, which only psql can.
inline void ReplayDump(const std::string& dsn, const std::string& file) {
  RunCommand({PostgresProgram("psql"), "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", "--file",
              file, dsn});
}

// Restores a whole database into an empty one. All of its OIDs change.
inline void CopyDatabase(const Database& from, const Database& to) {
  const std::string file = NewScratchFolder() / "dump.sql";
  RunCommand({PostgresProgram("pg_dump"), "--file", file, from.dsn("postgres")});
  ReplayDump(to.dsn("postgres"), file);
}

}  // namespace pgrt::test

#endif  // PGRT_TESTS_TABLES_CAPTURE_STAGE_H_
