#include <algorithm>
#include <vector>

#include "support/ping.h"
#include "support/stage.h"
#include "support/writers.h"

namespace pgrt::test {
namespace {

TEST_CASE("an open transaction delays only itself, and its late commit is not skipped") {
  const auto cluster = Cluster::Private("max_prepared_transactions = 1");
  PingDatabase db({.cluster = cluster.get()});
  const auto device = db.OpenDevice();
  Consumer consumer(*device);
  Feed& feed = consumer.Subscribe(R"({"table": "ping"})");
  Connection committer = db.Connect();
  Connection quitter = db.Connect();
  committer.Run("BEGIN; INSERT INTO ping VALUES (1)");
  quitter.Run("BEGIN; INSERT INTO ping VALUES (2)");
  db.Run("BEGIN; INSERT INTO ping VALUES (3); PREPARE TRANSACTION 'late'");
  db.Run("INSERT INTO ping VALUES (4)");
  CHECK(consumer.Take(feed) == Strings{R"(insert {"id":4})"});

  db.Run("COMMIT PREPARED 'late'");
  CHECK(consumer.Take(feed) == Strings{R"(insert {"id":3})"});
  quitter.Run("ROLLBACK");
  CHECK(consumer.Take(feed) == Strings{});
  committer.Run("INSERT INTO ping VALUES (5); COMMIT");
  CHECK(consumer.Take(feed) == Strings{R"(insert {"id":1})", R"(insert {"id":5})"});
}

TEST_CASE_FIXTURE(PingStage,
                  "a transaction that was open when the subscription began is delivered whole") {
  db.CreateRole("stranger");
  db.superuser().Run(
      "ALTER ROLE stranger SET track_activities = off; GRANT INSERT ON ping TO stranger");
  Connection writer = db.Connect("stranger");
  writer.Run(R"(BEGIN;
      DO $$BEGIN FOR i IN 1..100 LOOP
        BEGIN INSERT INTO ping VALUES (i); PERFORM 1 / (i % 2); EXCEPTION WHEN division_by_zero THEN END;
      END LOOP; END$$)");
  db.Run("INSERT INTO ping VALUES (-1)");
  const Feed& feed = consumer.Subscribe(R"({"table": "ping"})");
  consumer.Settle();
  writer.Run("COMMIT");
  CHECK(consumer.Compare(feed, db.JsonRows("SELECT * FROM ping WHERE id > 0")) == Strings{});
  CHECK(feed.changes.size() == 50);
}

TEST_CASE_FIXTURE(Stage,
                  "a row's changes come in their order, not in the order of transaction ids") {
  db.CreateSubscribable("dial", "id int PRIMARY KEY, v int");
  db.Run("INSERT INTO dial VALUES (1, 0)");
  Feed& feed = consumer.Subscribe(R"({"table": "dial"})");
  Must(feed.subscription.Pause());
  Connection lower = db.Connect();
  lower.Run("BEGIN; SELECT pg_current_xact_id()");
  db.Run("UPDATE dial SET v = 1");
  lower.Run("UPDATE dial SET v = 2; COMMIT");
  Must(feed.subscription.Resume());
  CHECK(consumer.Take(feed, 2) == Strings{R"(update {"id":1,"v":1})", R"(update {"id":1,"v":2})"});
}

TEST_CASE("pages cut through a transaction, and every batch's position resumes exactly") {
  Database db;
  db.CreateSubscribable("tick", "id int PRIMARY KEY");
  auto device = db.OpenDeviceWithPagesOf(2);
  Consumer consumer(*device);
  Feed& feed = consumer.Subscribe(R"({"table": "tick"})");
  db.Run("INSERT INTO tick SELECT generate_series(1, 7)");
  Strings rest = consumer.Take(feed, 7);
  REQUIRE(rest.size() == 7);

  for (const Batch& batch : feed.batches) {
    CHECK(batch.size() <= 2);
    rest.erase(rest.begin(), rest.begin() + static_cast<ptrdiff_t>(batch.size()));
    Feed& resumed = consumer.Subscribe({.table = "tick", .after = batch.position()});
    CHECK(consumer.Take(resumed, rest.size()) == rest);
  }
}

TEST_CASE("a page ends at the byte limit, and holds one row however large") {
  Database db;
  db.CreateSubscribable("blob", "id int PRIMARY KEY, body text");
  DeviceOptions options = db.device_options();
  options.read_chunk_bytes = 10000;
  auto device = Must(Device::Open(options));
  Consumer consumer(*device);
  const Feed& live = consumer.Subscribe(R"({"table": "blob"})");
  db.Run(R"(INSERT INTO blob SELECT g, repeat('z', CASE g WHEN 10 THEN 200000 ELSE 3000 END)
            FROM generate_series(1, 40) g)");
  const Feed& loaded = consumer.Subscribe(R"({"table": "blob", "initial": true})");
  for (const Feed* feed : {&live, &loaded}) {
    CHECK(consumer.Compare(*feed, db.JsonRows("SELECT * FROM blob")) == Strings{});
    for (const Batch& batch : feed->batches) CHECK(batch.size() <= 4);
  }
}

TEST_CASE("a huge transaction passes through a queue of bounded size") {
  Database db;
  db.Run(
      R"(CREATE TABLE bulk AS SELECT g AS id, repeat('z', 200) AS pad FROM generate_series(1, 30000) g;
            ALTER TABLE bulk ADD PRIMARY KEY (id);
            SELECT postg_realtime.make_subscribable('bulk'))");
  auto device = db.OpenDeviceWithPagesOf(500);
  Consumer consumer(*device);
  Feed& one =
      consumer.Subscribe(R"({"table": "bulk", "condition": {"id": 29977}, "columns": ["id"]})");
  auto stream = Must(device->OpenStream({.max_queued_items = 1000}));
  const Subscription all = Must(stream->Subscribe({.table = "bulk"}));
  db.Run("DELETE FROM bulk");
  CHECK(consumer.Take(one, 1) == Strings{R"(delete {"id":29977})"});

  int64_t deleted = 0;
  int64_t in_order = 0;
  int64_t most_queued = 0;
  WaitUntil("all deletes", [&] {
    most_queued = std::max(most_queued, device->statistics().queued_items);
    Must(stream->Poll(
        [&](const Batch& batch) {
          for (const Item item : batch)
            in_order += item.value("id") == absl::StrCat(++deleted) ? 1 : 0;
          return absl::OkStatus();
        },
        100ms));
    return deleted >= 30000;
  });
  CHECK(in_order == 30000);
  CHECK(most_queued <= 1000 + 500 + 2);
}

TEST_CASE("a long transaction's few changes are found among very many others") {
  PingDatabase db;
  auto device = db.OpenDeviceWithPagesOf(2);
  Consumer consumer(*device);
  const Feed& feed = consumer.Subscribe(R"({"table": "ping"})");
  db.Run("BEGIN");
  for (int id = 0; id < 5; ++id) {
    db.Run(absl::StrCat("INSERT INTO ping VALUES (", id, ")"));
    // As if others had written that many events meanwhile.
    db.Run(
        "SELECT setval('postg_realtime.event_ids', nextval('postg_realtime.event_ids') + 700000)");
  }
  db.Run("COMMIT");
  CHECK(consumer.Compare(feed, db.JsonRows("SELECT * FROM ping")) == Strings{});
}

TEST_CASE("with eight writers, each subscription's map equals its SELECT" *
          doctest::test_suite("concurrent")) {
  Database db;
  CreateStock(db);
  DeviceOptions options = db.device_options();
  SUBCASE("in large pages") {}
  SUBCASE("in pages of seven rows") { options.read_chunk_size = 7; }
  auto device = Must(Device::Open(options));
  Consumer consumer(*device);
  const auto where = [&](const std::string& condition) {
    return &consumer.Subscribe({.table = "stock", .condition = condition});
  };
  const std::vector<std::pair<const Feed*, std::string>> feeds = {
      {where(""), "true"},
      {where(R"({"shelf": 1})"), "shelf = 1"},
      {where(R"({"shelf": null})"), "shelf IS NULL"},
      {where(R"({"shelf": {"_in": [0, 2]}, "label": {"_like": "a%"}})"),
       "shelf IN (0, 2) AND label LIKE 'a%'"},
      {where(R"({"_or": [{"shelf": {"_neq": 3}}, {"id": {"_lt": 300}}]})"),
       "shelf <> 3 OR id < 300"},
      {where(R"({"label": {"_ilike": "B%"}})"), "label ILIKE 'B%'"},
      {&consumer.Subscribe({.table = "stock",
                            .conditions_sql = "e.row_data->>'shelf' = s.conditions_params[1]",
                            .conditions_params = {"2"}}),
       "shelf = 2"},
  };

  Connection slow = db.Connect();
  slow.Run("BEGIN; INSERT INTO stock VALUES (5000, 1, 'a1'), (5001, 2, 'b1')");
  Writers writers(db.dsn(), {.count = 8});
  consumer.PollUntil("writes",
                     [&] { return writers.commits() > 300 && !feeds[0].first->changes.empty(); });
  slow.Run("UPDATE stock SET shelf = 2, version = DEFAULT WHERE id = 5000; COMMIT");
  writers.WaitForCommits(200);
  writers.Stop();

  for (const auto& feed : feeds) {
    CAPTURE(feed.second);
    CHECK(consumer.Compare(*feed.first, db.JsonRows("SELECT * FROM stock WHERE " + feed.second)) ==
          Strings{});
  }
  CHECK(feeds[0].first->changes.size() == StockChanges(db));
}

}  // namespace
}  // namespace pgrt::test
