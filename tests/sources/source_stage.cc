#include "sources/source_stage.h"

#include <algorithm>
#include <map>
#include <set>

#include "support/tracker.h"

namespace pgrt::test {
namespace {

Connection PrepareTracker(Database& db) {
  BuildTracker(db);
  MakeTrackerSubscribable(db);
  db.Run("ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT SELECT ON TABLES TO authenticated");
  return db.Connect("rt");
}

// For the rest of the transaction.
void ActAsUser(Connection& connection, int user) {
  connection.Run(absl::StrCat(
      R"(SET LOCAL ROLE authenticated; SET LOCAL request.jwt.claims = '{"sub": )", user, "}'"));
}

struct Outlook {
  Strings rows;
  // Each is a column and the JSON of a value, with a space between them.
  std::set<std::string> concerned_by;
};

// What each of the tracker's users selects, and what the `concerns` of one read yield for them.
std::map<int, Outlook> OutlooksOn(Connection& connection, const std::string& source,
                                  const std::string& concerns) {
  std::map<int, Outlook> outlooks;
  for (const int user : {1, 2, 3}) {
    ActAsUser(connection, user);
    outlooks[user].rows = connection.JsonRows("TABLE " + source);
    for (const std::string& concern : JsonElements(concerns)) {
      const auto members = JsonMembers(concern);
      for (const std::string& value : connection.Column(JsonUnquote(members.at("sql")))) {
        outlooks[user].concerned_by.insert(JsonUnquote(members.at("column")) + " " + value);
      }
    }
  }
  connection.Run("RESET ROLE");
  return outlooks;
}

bool IsConcerned(const Outlook& outlook, const std::string& row) {
  const auto columns = JsonMembers(row);
  return std::any_of(columns.begin(), columns.end(), [&](const auto& column) {
    return outlook.concerned_by.contains(column.first + " " + column.second);
  });
}

}  // namespace

SourceStage::SourceStage() : device(PrepareTracker(db)) {}

void SourceStage::SetPolicy(const std::string& table, const std::string& condition) {
  db.Run(absl::StrCat("ALTER TABLE ", table, " ENABLE ROW LEVEL SECURITY; ",
                      "SET client_min_messages = warning; DROP POLICY IF EXISTS p ON ", table,
                      "; CREATE POLICY p ON ", table, " TO authenticated USING (", condition, ")"));
}

Answer SourceStage::Hint(const std::string& table, const std::string& concerns) {
  return db.Try("SELECT postg_realtime.make_subscribable($1, concerns => $2)", {table, concerns});
}

std::string SourceStage::Describe(const std::string& source, const std::string& observed) {
  const std::string oid =
      device.Value("SELECT postg_realtime.find_source($1, current_schemas(false))", {source});
  return device.Value("SELECT postg_realtime.describe_source($1, 'authenticated', $2)",
                      {oid, observed});
}

std::string SourceStage::Member(const std::string& source, const std::string& name) {
  return JsonMinify(JsonMembers(Describe(source)).at(name));
}

Strings SourceStage::Reads(const std::string& source, const std::string& member) {
  return db.Column(R"(SELECT concat_ws(' ', replace(read->>'name', 'public.', ''), read->>$2)
                      FROM jsonb_array_elements($1::jsonb) read)",
                   {Member(source, "reads"), member});
}

Strings SourceStage::Concerns(const std::string& source) {
  return db.Column(R"(
    SELECT concat(replace(read->>'name', 'public.', ''), '.', concern->>'column') COLLATE "C"
    FROM jsonb_array_elements($1::jsonb) read, jsonb_array_elements(read->'concerns') concern
    ORDER BY 1)",
                   {Member(source, "reads")});
}

std::string SourceStage::LockedBySelect(const std::string& source) {
  device.Run("BEGIN");
  ActAsUser(device, 1);
  device.Run("TABLE " + source);
  std::string locked = device.Value(R"(
    SELECT array_agg(DISTINCT relation) FROM pg_locks JOIN pg_class ON oid = relation
    WHERE pid = pg_backend_pid() AND oid >= 16384 AND relkind IN ('r', 'p', 'v', 'm'))");
  device.Run("ROLLBACK");
  return locked;
}

SourceStage::Verdict SourceStage::JudgeConcerns(const std::string& source) {
  Verdict verdict;
  Connection& judge = db.superuser();
  for (const std::string& read : JsonElements(Member(source, "reads"))) {
    const std::string table = JsonUnquote(JsonMembers(read).at("name"));
    const std::string concerns = JsonMembers(read).at("concerns");
    if (concerns == "[]") continue;
    // Without foreign keys, one row goes alone.
    judge.Run("BEGIN; SET LOCAL session_replication_role = replica; SAVEPOINT whole");
    const auto with_row = OutlooksOn(judge, source, concerns);
    for (const std::string& row : judge.Column("SELECT to_json(t) FROM " + table + " t")) {
      judge.Run("DELETE FROM " + table + " t WHERE to_jsonb(t) = $1", {row});
      for (const auto& without_row : OutlooksOn(judge, source, concerns)) {
        const Outlook& before = with_row.at(without_row.first);
        if (before.rows == without_row.second.rows) continue;
        ++verdict.changes;
        // Going back is an insert, for which a device knows only the values from before it.
        if (IsConcerned(before, row) && IsConcerned(without_row.second, row)) continue;
        verdict.missed.push_back(absl::StrCat("user ", without_row.first, ": ", table, " ", row));
      }
      judge.Run("ROLLBACK TO whole");
    }
    judge.Run("ROLLBACK");
  }
  return verdict;
}

}  // namespace pgrt::test
