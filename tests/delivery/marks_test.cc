#include <array>
#include <random>
#include <set>

#include "support/stage.h"
#include "support/writers.h"

namespace pgrt::test {
namespace {

// The transactions that have items on both sides of one of the feed's marks.
Strings SplitByMarks(const Feed& feed) {
  std::set<uint64_t> before;
  std::set<uint64_t> since;
  Strings split;
  for (const Batch& batch : feed.batches) {
    if (batch.kind() == BatchKind::kMark) before.merge(std::exchange(since, {}));
    for (const Item item : batch) {
      if (since.insert(item.txid()).second && before.contains(item.txid())) {
        split.push_back(absl::StrCat(item.txid()));
      }
    }
  }
  return split;
}

void WaitForMarkAfter(Consumer& consumer, const Feed& feed, size_t changes) {
  consumer.WaitForChanges(feed, changes);
  consumer.PollUntil("a mark", [&] {
    return !feed.batches.empty() && feed.batches.back().kind() == BatchKind::kMark;
  });
}

// A fixture whose role `viewer` sees the rows of `credits` while `gate` has a row.
struct MarkStage {
  explicit MarkStage(int64_t poll_interval_ms) {
    db.CreateRole("viewer");
    db.superuser().Run("GRANT viewer TO " + db.owner());
    db.CreateSubscribable("debits", "id int PRIMARY KEY");
    db.CreateSubscribable("credits", "id int PRIMARY KEY");
    db.Run(R"(CREATE TABLE gate AS SELECT 0 AS least;
              GRANT SELECT ON credits, gate TO viewer;
              ALTER TABLE credits ENABLE ROW LEVEL SECURITY;
              CREATE POLICY gated ON credits USING (id >= (SELECT g.least FROM gate g)))");
    DeviceOptions options = db.device_options();
    options.subscribable_roles = {"viewer"};
    options.poll_interval_ms = poll_interval_ms;
    device = Must(Device::Open(options));
    db.Run("CREATE POLICY anything ON postg_realtime.subscriptions TO viewer USING (true)");
  }

  void Transfer(int id) {
    db.Run(absl::StrCat("INSERT INTO debits VALUES (", id, "); INSERT INTO credits VALUES (", id,
                        ")"));
  }

  Database db;
  std::unique_ptr<Device> device;
};

TEST_CASE("a mark follows the last page of a transaction, and resumes exactly there") {
  Database db;
  db.CreateSubscribable("notes", "id int PRIMARY KEY");
  const auto device = db.OpenDeviceWithPagesOf(100);
  Consumer consumer(*device);
  const Feed& marked = consumer.Subscribe(R"({"table": "notes", "marks": true})");
  const Feed& plain = consumer.Subscribe(R"({"table": "notes"})");
  const Feed& idle = consumer.Subscribe(R"({"table": "notes", "condition": {"id": 0},
                                            "marks": true})");
  WaitForMarkAfter(consumer, marked, 0);
  db.Run("INSERT INTO notes SELECT generate_series(1, 1000)");
  WaitForMarkAfter(consumer, marked, 1000);
  const std::string at_mark = marked.batches.back().position();
  const std::string halfway = marked.batches.at(6).position();
  db.Run("INSERT INTO notes SELECT generate_series(1001, 1700)");
  WaitForMarkAfter(consumer, marked, 1700);
  consumer.Settle();
  CHECK(marked.Kinds() == Strings{"ready", "mark", "events", "mark", "events", "mark"});
  CHECK(marked.Count(BatchKind::kEvents) >= 17);
  CHECK(plain.Kinds() == Strings{"ready", "events"});
  CHECK(idle.Kinds() == Strings{"ready", "mark"});

  const Feed& rest = consumer.Subscribe({.table = "notes", .after = at_mark, .marks = true});
  WaitForMarkAfter(consumer, rest, 700);
  CHECK(OpsAndIds(rest).front() == "insert 1001");
  CHECK(SplitByMarks(rest) == Strings{});

  // The consumer has had half a transaction, so no mark may come before the other half.
  const Feed& half = consumer.Subscribe({.table = "notes", .after = halfway, .marks = true});
  WaitForMarkAfter(consumer, half, 1200);
  CHECK(half.changes.size() == 1200);
  CHECK(half.Kinds().at(1) == "events");
  CHECK(SplitByMarks(half) == Strings{});
  // And one must come even if the other half has nothing for it.
  const Feed& done = consumer.Subscribe(
      {.table = "notes", .condition = R"({"id": 1})", .after = halfway, .marks = true});
  WaitForMarkAfter(consumer, done, 0);
  CHECK(done.changes.empty());
}

TEST_CASE("marks follow a window's changes to every table, also those that wait for a policy") {
  constexpr int kTransfers = 150;
  // Nobody counts as late, however slow the machine.
  MarkStage stage(/*poll_interval_ms=*/60'000);
  Consumer consumer(*stage.device);
  const std::array feeds = {
      &consumer.Subscribe({.table = "debits", .marks = true}),
      &consumer.Subscribe({.table = "credits", .role = "viewer", .marks = true}),
      &consumer.Subscribe({.table = "credits", .role = "viewer"})};
  WaitForMarkAfter(consumer, *feeds[0], 0);
  WaitForMarkAfter(consumer, *feeds[1], 0);

  // In the stream's order, which the feeds' own records do not keep.
  std::array<size_t, 3> items = {};
  int torn = 0;
  for (Feed* feed : feeds) {
    feed->accept = [&](const Batch& batch) {
      items.at(batch.tag()) += batch.size();
      if (batch.kind() == BatchKind::kMark && (items[0] != items[1] || items[2] < items[0])) ++torn;
      return true;
    };
  }
  for (int id = 1; id <= kTransfers; ++id) {
    stage.Transfer(id);
    if (id % 30 == 0) WaitForMarkAfter(consumer, *feeds[0], id);
  }
  WaitForMarkAfter(consumer, *feeds[1], kTransfers);
  CHECK(feeds[0]->Count(BatchKind::kMark) > 5);
  CHECK(torn == 0);
}

TEST_CASE("a subscriber that is stuck does not keep marks from the others, and gets its own") {
  MarkStage stage(/*poll_interval_ms=*/5);
  Consumer consumer(*stage.device);
  const Feed& stuck = consumer.Subscribe({.table = "credits", .role = "viewer", .marks = true});
  const Feed& same_table = consumer.Subscribe({.table = "credits", .marks = true});
  const Feed& other_table = consumer.Subscribe({.table = "debits", .marks = true});
  stage.Transfer(1);
  WaitForMarkAfter(consumer, stuck, 1);

  Connection locker = stage.db.Connect();
  locker.Run("BEGIN; LOCK TABLE gate");
  for (int id = 2; id <= 4; ++id) {
    stage.Transfer(id);
    WaitForMarkAfter(consumer, same_table, id);
    WaitForMarkAfter(consumer, other_table, id);
  }
  CHECK(stuck.changes.size() == 1);
  locker.Run("COMMIT");
  WaitForMarkAfter(consumer, stuck, 4);
  CHECK(stuck.replica.Differences(stage.db.JsonRows("TABLE credits")) == Strings{});
}

TEST_CASE("no mark divides a transaction, through rejections, pauses and a full queue") {
  Database db;
  CreateStock(db);
  const auto device = db.OpenDeviceWithPagesOf(3);
  Consumer consumer(*device, {.max_queued_items = 40, .retry_min_ms = 1, .retry_max_ms = 2});
  Feed& steady = consumer.Subscribe({.table = "stock", .marks = true});
  Feed& rejecting = consumer.Subscribe({.table = "stock", .marks = true});
  Feed& pausing = consumer.Subscribe({.table = "stock", .marks = true});
  Feed& judged = consumer.Subscribe(
      {.table = "stock", .conditions_sql = "(e.row_data->>'label') ~ '^[a-c]'", .marks = true});
  std::mt19937 random(7);
  rejecting.accept = [&](const Batch& batch) {
    return batch.kind() != BatchKind::kEvents || random() % 10 != 0;
  };

  Writers writers(db.dsn());
  for (size_t round = 1; round <= 6; ++round) {
    Must(round % 2 == 1 ? pausing.subscription.Pause() : pausing.subscription.Resume());
    consumer.WaitForChanges(steady, 80 * round);
  }
  writers.Stop();
  for (const Feed* feed : {&steady, &rejecting, &pausing, &judged}) {
    WaitForMarkAfter(consumer, *feed, StockChanges(db));
    CHECK(SplitByMarks(*feed) == Strings{});
    CHECK(feed->replica.Differences(db.JsonRows("TABLE stock")) == Strings{});
  }
  CHECK(device->statistics().rejections > 0);
}

TEST_CASE("a permanent subscription has marks whenever it attaches with them") {
  Stage stage;
  stage.db.CreateSubscribable("notes", "id int PRIMARY KEY");
  Must(stage.device->CreatePermanent({.table = "notes", .name = "copy"}));
  stage.db.Run("INSERT INTO notes VALUES (1), (2)");
  const Feed& feed = stage.consumer.Subscribe({.table = "notes", .name = "copy", .marks = true});
  WaitForMarkAfter(stage.consumer, feed, 2);

  // It is compiled again for the new column.
  stage.db.Run("ALTER TABLE notes ADD body text; INSERT INTO notes VALUES (3)");
  WaitForMarkAfter(stage.consumer, feed, 3);
  stage.db.Run("INSERT INTO notes VALUES (4)");
  WaitForMarkAfter(stage.consumer, feed, 4);
  CHECK(OpsAndIds(feed) == Strings{"insert 1", "insert 2", "insert 3", "insert 4"});
}

}  // namespace
}  // namespace pgrt::test
