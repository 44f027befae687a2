#include "access/access_stage.h"

namespace pgrt::test {
namespace {

TEST_CASE_FIXTURE(OpenStage, "a column that the role cannot read is left out everywhere") {
  db.Run("INSERT INTO doc VALUES (1, 'red', 'a', 5)");
  SubscriptionSpec spec = Viewer("red");
  spec.initial = true;
  Feed& feed = consumer.Subscribe(spec);
  consumer.WaitFor(feed, BatchKind::kReady);
  db.Run(R"(UPDATE doc SET title = 'b', cost = 6;
            ALTER TABLE doc ADD cost_too int;
            INSERT INTO doc VALUES (2, 'red', 'c', 7, 7);
            UPDATE doc SET team = 'blue' WHERE id = 2;
            DELETE FROM doc)");
  consumer.Take(feed, 5);
  REQUIRE(OpsAndIds(feed) == Strings{"initial 1", "update 1", "insert 2", "leave 2", "delete 1"});
  CHECK(feed.changes[1].patch == R"({"title":"b"})");
  CHECK(!EverShowed(feed, "cost"));
  for (const Batch& batch : feed.batches) {
    for (const Item item : batch) {
      for (const char* column : {"cost", "cost_too"}) {
        CHECK(!item.value(column).has_value());
        CHECK(!item.old_value(column).has_value());
      }
    }
  }
}

TEST_CASE_FIXTURE(OpenStage, "a spec that names a column the role cannot read is refused") {
  for (const std::string naming :
       {R"("condition": {"cost": 5})", R"("condition": {"cost": null})",
        R"("condition": {"_or": [{"id": 1}, {"_not": {"cost": {"_gt": 5}}}]})",
        R"("condition": {"cost": {"_in": []}})", R"("fields": ["cost"])",
        R"("columns": ["cost"])"}) {
    INFO(naming);
    CHECK(consumer.Refusal(R"({"table": "doc", "role": "viewer", )" + naming + "}") ==
          Error{absl::StatusCode::kPermissionDenied, {"cost"}});
  }
}

TEST_CASE_FIXTURE(OpenStage,
                  "a row filter on a hidden column filters changes, and refuses a load") {
  Must(device->MakeSubscribable("doc", {.row_filter = "cost > 0"}));
  Feed& feed = consumer.Subscribe(Viewer("red"));
  db.Run("INSERT INTO doc VALUES (1, 'red', 'a', 0), (2, 'red', 'b', 5)");
  CHECK(consumer.Take(feed, 1) == Strings{R"(insert {"id":2,"team":"red","title":"b"})"});

  SubscriptionSpec spec = Viewer("red");
  spec.initial = true;
  CHECK(consumer.WaitForError(consumer.SubscribeAsync(spec)) ==
        Error{absl::StatusCode::kPermissionDenied});
}

TEST_CASE_FIXTURE(OpenStage, "a key that the role cannot read is not shown") {
  db.CreateSubscribable("person",
                        "passport text, country text, name text, "
                        "PRIMARY KEY (passport, country)");
  db.Run("GRANT SELECT (country, name) ON person TO viewer");
  db.Run("INSERT INTO person VALUES ('classified 1', 'no', 'Al')");
  Feed& feed = consumer.Subscribe(
      SubscriptionSpec{.table = "person", .columns = {"name"}, .initial = true, .role = "viewer"});
  consumer.WaitFor(feed, BatchKind::kReady);
  db.Run("UPDATE person SET passport = 'classified 2', name = 'Bo'; DELETE FROM person");
  CHECK(consumer.Take(feed, 3).size() == 3);
  CHECK(!EverShowed(feed, "classified"));
  for (const Change& change : feed.changes) CHECK(change.key == "null");
}

TEST_CASE_FIXTURE(OpenStage, "a hidden column stays hidden when it takes a readable one's name") {
  Feed& feed = consumer.Subscribe(Viewer("red"));
  db.Run("INSERT INTO doc VALUES (1, 'red', 'a', 55555555)");
  consumer.WaitForChanges(feed, 1);
  db.Run(R"(ALTER TABLE doc RENAME title TO spare; ALTER TABLE doc RENAME cost TO title;
            ALTER TABLE doc RENAME spare TO cost; INSERT INTO doc VALUES (2, 'red', 'b', 55555555))");
  consumer.WaitFor(feed, BatchKind::kGap);
  // Until the renaming is recorded, rows give gaps. The call gives up while the device is at it.
  WaitUntil("the renaming to be recorded",
            [&] { return db.Try("SELECT postg_realtime.sync_table('doc'::regclass)").ok(); });
  db.Run("INSERT INTO doc VALUES (3, 'red', 'last', 55555555)");
  consumer.PollUntil("the last row", [&] { return EverShowed(feed, "last"); });
  CHECK(!EverShowed(feed, "55555555"));
}

TEST_CASE_FIXTURE(OpenStage, "a replay does not show hidden values under a name that was reused") {
  int id = 0;
  for (const std::string reuse :
       {"ALTER TABLE doc DROP cost; ALTER TABLE doc ADD cost text; "
        "GRANT SELECT (cost) ON doc TO viewer",
        "ALTER TABLE doc DROP pay; SELECT postg_realtime.sync_table('doc'::regclass); "
        "ALTER TABLE doc RENAME title TO pay"}) {
    INFO(reuse);
    db.Run("ALTER TABLE doc ADD IF NOT EXISTS pay int");
    Feed& earlier = consumer.Subscribe(SubscriptionSpec{.table = "doc"});
    consumer.WaitFor(earlier, BatchKind::kReady);
    const std::string hidden = ++id == 1 ? "cost" : "pay";
    db.Run(absl::StrCat("INSERT INTO doc (id, team, ", hidden, ") VALUES (", id,
                        ", 'red', 55555555)"));
    db.Run(reuse);

    SubscriptionSpec spec = Viewer("red");
    spec.after = earlier.batches.front().position();
    Feed& replay = consumer.Subscribe(spec);
    db.Run(absl::StrCat("INSERT INTO doc (id, team) VALUES (", id + 10, ", 'red')"));
    consumer.WaitForChanges(replay, 1);
    CHECK(replay.untaken.front() == "gap schema");
    CHECK(!EverShowed(replay, "55555555"));
  }
}

TEST_CASE_FIXTURE(OpenStage, "a replay does not show a hidden column that has since been dropped") {
  Feed& earlier = consumer.Subscribe(SubscriptionSpec{.table = "doc"});
  consumer.WaitFor(earlier, BatchKind::kReady);
  db.Run("INSERT INTO doc VALUES (1, 'red', 'a', 55555555); ALTER TABLE doc DROP cost");
  SubscriptionSpec spec = Viewer("red");
  spec.after = earlier.batches.front().position();
  Feed& replay = consumer.Subscribe(spec);
  consumer.Take(replay, 1);
  CHECK(!EverShowed(replay, "55555555"));
}

}  // namespace
}  // namespace pgrt::test
