#include "support/stage.h"

namespace pgrt::test {
namespace {

struct PartitionStage : Stage {
  PartitionStage() {
    db.Run(R"(
      CREATE TABLE trip (id int, zone int, fare int, PRIMARY KEY (id, zone)) PARTITION BY LIST (zone);
      CREATE TABLE trip_1 PARTITION OF trip FOR VALUES IN (1);
      CREATE TABLE trip_3 PARTITION OF trip FOR VALUES IN (3);
      SELECT postg_realtime.make_subscribable('trip'))");
  }
};

TEST_CASE_FIXTURE(PartitionStage, "writes to any partition, later ones too, bear the root's name") {
  Feed& all = Where("trip", "");
  Feed& second = Where("trip", R"({"zone": 2})");
  db.Run(R"(CREATE TABLE trip_2 PARTITION OF trip FOR VALUES IN (2) PARTITION BY HASH (id);
            CREATE TABLE trip_2_all PARTITION OF trip_2 FOR VALUES WITH (MODULUS 1, REMAINDER 0);
            INSERT INTO trip VALUES (1, 1);
            INSERT INTO trip_2_all VALUES (2, 2);
            UPDATE trip SET zone = 2 WHERE id = 1;
            UPDATE trip_2 SET fare = 5;
            UPDATE trip SET zone = 3 WHERE id = 2)");
  CHECK(Differences(all, "TABLE trip") == Strings{});
  CHECK(Differences(second, "TABLE trip_2") == Strings{});
  for (const Batch& batch : all.batches) {
    for (const Item item : batch) CHECK(std::string(item.table()) == "public.trip");
  }
}

TEST_CASE_FIXTURE(PartitionStage, "a partition's own column order does not confuse matching") {
  db.Run(R"(CREATE TABLE trip_2 (junk int, fare int, zone int NOT NULL, id int NOT NULL);
            ALTER TABLE trip_2 DROP junk;
            ALTER TABLE trip ATTACH PARTITION trip_2 FOR VALUES IN (2);
            SELECT postg_realtime.make_subscribable('trip', 'fare > 0', '{id,zone,fare}'))");
  Feed& feed = Where("trip", R"({"fare": {"_gte": 7}})");
  db.Run(
      "INSERT INTO trip VALUES (1, 2, 7), (7, 2, 1), (8, 2, 0); UPDATE trip SET fare = fare * 2");
  consumer.Take(feed, 2);
  REQUIRE(OpsAndIds(feed) == Strings{"insert 1", "update 1"});
  CHECK(JsonMembers(feed.changes[1].key) == JsonMembers(R"({"id":1,"zone":2})"));
  CHECK(feed.changes[1].patch == R"({"fare":14})");
}

TEST_CASE_FIXTURE(PartitionStage, "rows that MERGE or a skipping trigger moves stay in step" *
                                      doctest::test_suite("versions")) {
  Feed& feed = Where("trip", "");
  db.Run(R"(CREATE FUNCTION skip_even() RETURNS trigger LANGUAGE plpgsql AS
              $$BEGIN RETURN CASE WHEN NEW.id % 2 = 1 THEN NEW END; END$$;
            CREATE TRIGGER skip_even BEFORE INSERT ON trip_3 FOR EACH ROW EXECUTE FUNCTION skip_even();
            INSERT INTO trip SELECT n, 1, n FROM generate_series(1, 8) n;
            UPDATE trip SET zone = 3 WHERE id <= 4)");
  // MERGE is new in version 15.
  if (db.cluster().major_version() >= 15) {
    db.Run(R"(MERGE INTO trip USING (VALUES (5), (7)) s (id) ON trip.id = s.id
                WHEN MATCHED THEN UPDATE SET zone = 3;
              MERGE INTO trip USING (VALUES (1), (8), (9)) s (id) ON trip.id = s.id
                WHEN MATCHED AND zone = 1 THEN DELETE
                WHEN MATCHED THEN UPDATE SET zone = 1
                WHEN NOT MATCHED THEN INSERT VALUES (s.id, 1, 0))");
  }
  CHECK(Differences(feed, "TABLE trip") == Strings{});
}

TEST_CASE_FIXTURE(PartitionStage, "truncating the root is one truncate, and a partition a gap") {
  Feed& feed = Where("trip", "");
  db.Run("TRUNCATE trip");
  CHECK(consumer.Take(feed, 1) == Strings{"truncate"});
  db.Run("INSERT INTO trip VALUES (1, 1), (3, 3)");
  consumer.Take(feed, 2);
  db.Run("TRUNCATE trip_1");
  CHECK(consumer.Take(feed, 1) == Strings{"gap schema"});
}

TEST_CASE_FIXTURE(PartitionStage, "truncating a partition that was only just made gives a gap") {
  Feed& feed = Where("trip", "");
  db.Run(R"(CREATE TABLE trip_2 PARTITION OF trip FOR VALUES IN (2);
            INSERT INTO trip VALUES (2, 2))");
  consumer.WaitForChanges(feed, 1);
  db.Run("TRUNCATE trip_2");
  consumer.WaitFor(feed, BatchKind::kGap);
  CHECK(OpsAndIds(feed) == Strings{"insert 2"});
}

TEST_CASE_FIXTURE(PartitionStage,
                  "truncating a new partition while it is being noticed gives a gap") {
  const SubscriptionSpec kept = {.table = "trip", .name = "kept"};
  Must(device->CreatePermanent(kept));
  Must(device->Close());
  db.Run("CREATE TABLE trip_2 PARTITION OF trip FOR VALUES IN (2); INSERT INTO trip VALUES (2, 2)");
  Connection truncating = db.Connect();
  truncating.Run("BEGIN; TRUNCATE trip_2");
  db.Run("SELECT postg_realtime.sync_table('trip'::regclass)");
  truncating.Run("COMMIT");

  const std::unique_ptr<Device> restarted = db.OpenDevice();
  Consumer later(*restarted);
  CHECK(later.Take(later.Subscribe(kept), 2) ==
        Strings{R"(insert {"id":2,"zone":2,"fare":null})", "gap schema"});
}

TEST_CASE_FIXTURE(PartitionStage, "attaching, detaching or dropping a partition gives a gap") {
  db.Run("CREATE TABLE trip_2 (LIKE trip); INSERT INTO trip_2 VALUES (2, 2)");
  db.Run("INSERT INTO trip VALUES (1, 1), (3, 3)");
  Feed& feed = Where("trip", "");
  for (const std::string change :
       {"ALTER TABLE trip ATTACH PARTITION trip_2 FOR VALUES IN (2)",
        "ALTER TABLE trip DETACH PARTITION trip_1", "DROP TABLE trip_3"}) {
    INFO(change);
    db.Run(change);
    CHECK(consumer.Take(feed, 1) == Strings{"gap schema"});
  }
  db.Run("INSERT INTO trip_1 VALUES (4, 1); TRUNCATE trip_1; INSERT INTO trip_2 VALUES (5, 2)");
  CHECK(consumer.Take(feed, 1) == Strings{R"(insert {"id":5,"zone":2,"fare":null})"});
}

TEST_CASE_FIXTURE(PartitionStage, "rows changed by DDL alone, inside one transaction, give a gap") {
  db.Run("INSERT INTO trip VALUES (1, 1, 1)");
  Feed& feed = Where("trip", "");
  for (const std::string change :
       {"ALTER TABLE trip ALTER fare TYPE int USING fare * 10",
        "ALTER TABLE trip DETACH PARTITION trip_1; INSERT INTO trip_1 VALUES (2, 1);"
        "ALTER TABLE trip ATTACH PARTITION trip_1 FOR VALUES IN (1)",
        "ALTER TABLE trip_1 DISABLE TRIGGER USER; DELETE FROM trip_1;"
        "ALTER TABLE trip_1 ENABLE TRIGGER USER"}) {
    INFO(change);
    db.Run(change);
    CHECK(consumer.Take(feed, 1) == Strings{"gap schema"});
  }
}

TEST_CASE_FIXTURE(PartitionStage, "a partition and its root can both be subscribed to") {
  Must(device->MakeSubscribable("trip_1"));
  Feed& root = Where("trip", "");
  Feed& leaf = Where("trip_1", "");
  db.Run("INSERT INTO trip VALUES (1, 1), (2, 1), (3, 3); UPDATE trip SET zone = 3 WHERE id = 1");
  CHECK(Differences(root, "TABLE trip") == Strings{});
  CHECK(Differences(leaf, "TABLE trip_1") == Strings{});
}

}  // namespace
}  // namespace pgrt::test
