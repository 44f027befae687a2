#include <algorithm>
#include <vector>

#include "recovery/fixtures.h"

namespace pgrt::test {
namespace {

constexpr const char* kReadPings =
    "SELECT row_data->>'id' FROM postg_realtime.get_events_for_subscriptions('d1', 2)";

std::string SubscribeBySql(Connection& db, const std::string& topic, const std::string& sql = {}) {
  db.Run("SELECT postg_realtime.mark_device_active('d1')");
  return db.Value(
      R"(INSERT INTO postg_realtime.subscriptions (worker_device_id, topic, conditions_sql)
                     VALUES ('d1', $1, nullif($2, '')) RETURNING id)",
      {topic, sql});
}

TEST_CASE("a device written in plain SQL gets its matching changes") {
  Database db;
  db.Run("CREATE SCHEMA app");
  db.CreateSubscribable("app.contacts", "id int PRIMARY KEY, org_id text, name text, phone text");
  db.Run("INSERT INTO app.contacts VALUES (1, 'acme', 'Bo', '1'), (2, 'other', 'Al', '2')");
  db.Run("SELECT postg_realtime.mark_device_active('d1')");
  db.Run("UPDATE app.contacts SET name = 'before subscribing'");
  const std::string id = db.Value(R"(
      INSERT INTO postg_realtime.subscriptions (worker_device_id, topic, conditions_sql, conditions_params, diff_only_fields)
      VALUES ('d1', 'app.contacts.UPDATE', $$e.row_data->>'org_id' = s.conditions_params[1]$$, '{acme}', '{name}')
      RETURNING id)");
  db.Run(
      "UPDATE app.contacts SET phone = NULL; UPDATE app.contacts SET name = NULL; DELETE FROM "
      "app.contacts");

  const std::string read = R"(SELECT id, topic, row_data, row_before, diff, subscription_ids
                              FROM postg_realtime.get_events_for_subscriptions('d1', 1000))";
  const std::vector<Strings> rows = db.Run(read);
  REQUIRE(rows.size() == 1);
  CHECK(rows[0][1] == "app.contacts.UPDATE");
  CHECK(JsonMembers(rows[0][2])["name"] == "null");
  CHECK(JsonMembers(rows[0][3])["name"] == R"("before subscribing")");
  CHECK(rows[0][4] == R"({"name": null})");
  CHECK(rows[0][5] == "{" + id + "}");
  CHECK(db.Run(read).empty());
  db.Run("SELECT postg_realtime.remove_temp_subscriptions('d1')");
  CHECK(db.Number("SELECT count(*) FROM postg_realtime.subscriptions") == 0);
}

TEST_CASE("the plain-SQL reader pages, and advances only when its transaction commits") {
  PingDatabase db;
  SubscribeBySql(db, "public.ping.*");
  Connection late = db.Connect();
  late.Run("BEGIN; INSERT INTO ping VALUES (0)");
  db.Insert(1, 3);
  db.Run("BEGIN");
  CHECK(db.Column(kReadPings) == Strings{"1", "2"});
  db.Run("ROLLBACK");
  CHECK(db.Column(kReadPings) == Strings{"1", "2"});
  late.Run("COMMIT");
  CHECK(db.Column(kReadPings) == Strings{"3"});
  CHECK(db.Column(kReadPings) == Strings{"0"});
  CHECK(db.Column(kReadPings) == Strings{});

  INFO("what the reading transaction itself writes");
  db.Run("BEGIN; INSERT INTO ping VALUES (4)");
  late.Run("SELECT pg_current_xact_id()");
  CHECK(db.Column(kReadPings) == Strings{});
  db.Run("INSERT INTO ping VALUES (5); COMMIT");
  CHECK(db.Column(kReadPings) == Strings{"4", "5"});
}

TEST_CASE("the plain-SQL reader raises if changes were missed, until that is accepted") {
  PingDatabase db;
  SubscribeBySql(db, "public.ping.INSERT");
  db.Insert(1);
  CHECK(db.Column(kReadPings) == Strings{"1"});
  ExpireLog(db);
  CHECK(db.Column(kReadPings) == Strings{});

  db.Insert(2);
  ExpireLog(db);
  db.Insert(3);
  CHECK(Contains(db.Try(kReadPings).error, "skip_missed_events"));
  CHECK(Contains(db.Try(kReadPings).error, "missed changes"));
  db.Run("SELECT postg_realtime.skip_missed_events('d1')");
  CHECK(db.Column(kReadPings) == Strings{"3"});
}

TEST_CASE("a plain-SQL condition that raises ends only its own subscription") {
  PingDatabase db;
  const std::string good = SubscribeBySql(db, "public.ping.INSERT");
  const std::string bad =
      SubscribeBySql(db, "public.ping.INSERT", "1 / (e.row_data->>'id')::int > 0");
  db.Insert(0);
  CHECK(db.Column(R"(SELECT topic || subscription_ids::text
                     FROM postg_realtime.get_events_for_subscriptions('d1', 9) ORDER BY 1)") ==
        Strings{"public.ping.ERROR{" + bad + "}", "public.ping.INSERT{" + good + "}"});
  CHECK(db.Column("SELECT id FROM postg_realtime.subscriptions") == Strings{good});
}

TEST_CASE("the plain-SQL reader names what is wrong with a call") {
  PingDatabase db;
  CHECK(Contains(db.Try(kReadPings).error, "mark_device_active"));
  CHECK(Contains(db.Try(R"(INSERT INTO postg_realtime.subscriptions (worker_device_id, topic)
                           VALUES ('d1', 'public.pnig.INSERT'))")
                     .error,
                 "pnig"));
  auto device = db.OpenDevice("d1");
  CHECK(Contains(db.Try(kReadPings).error, "libpgrt"));
}

TEST_CASE("the plain-SQL reader gets every change once, in row order, beside writers") {
  Database db;
  CreateStock(db);
  SubscribeBySql(db, "public.stock.*");
  Replica replica;
  size_t received = 0;
  const auto read = [&] {
    for (const Strings& row : db.Run(R"(
        SELECT id, lower(split_part(topic, '.', 3)),
               json_build_object('id', coalesce(row_before, row_data)->'id'), row_data, row_before
        FROM postg_realtime.get_events_for_subscriptions('d1', 17))")) {
      replica.Apply({row[0], row[1], row[2], row[3], row[4]});
      ++received;
    }
  };
  Writers writers(db.dsn(), {.count = 4});
  WaitUntil("changes", [&] {
    read();
    return received > 300;
  });
  writers.Stop();
  WaitUntil("the rest", [&] {
    read();
    return received >= StockChanges(db);
  });
  Strings truth = db.Column("SELECT to_jsonb(stock) FROM stock");
  for (std::string& row : truth) row = JsonMinify(row);
  std::sort(truth.begin(), truth.end());
  CHECK(replica.Differences(truth) == Strings{});
}

TEST_CASE("a plain-SQL device takes over a library's id only once that has fallen silent") {
  PingDatabase db;
  db.Run(
      "SELECT postg_realtime.claim_device('d1', false), postg_realtime.mark_device_active('d1')");
  CHECK(Contains(db.Try(kReadPings).error, "libpgrt"));
  db.Run("UPDATE postg_realtime.active_devices SET last_activity_at = now() - interval '1 hour'");
  SubscribeBySql(db, "public.ping.INSERT");
  db.Insert(1);
  CHECK(db.Column(kReadPings) == Strings{"1"});
}

}  // namespace
}  // namespace pgrt::test
