#include <vector>

#include "recovery/fixtures.h"

namespace pgrt::test {
namespace {

SubscriptionSpec Hook(const std::string& name = "hook") { return {.table = "ping", .name = name}; }

Strings PermanentNames(Device& device) {
  Strings names;
  for (const SubscriptionSpec& spec : Must(device.ListPermanent())) names.push_back(spec.name);
  return names;
}

TEST_CASE("after a restart, an unacknowledged batch returns and an acknowledged one does not") {
  PingDatabase db;
  {
    auto device = db.OpenDevice();
    auto stream = Must(device->OpenStream());
    const Subscription subscription = Must(stream->Subscribe(Hook()));
    CHECK(subscription.id() == "hook");
    for (int id = 0; id <= 2; ++id) {
      if (id > 0) db.Insert(id);
      const Batch batch = NextBatch(*stream);
      if (id < 2) Must(stream->Ack(batch));
    }
    Must(device->Close());
  }
  db.Insert(3);
  auto device = db.OpenDevice();
  Consumer consumer(*device);
  Feed& feed = consumer.Subscribe(Hook());
  CHECK(consumer.Take(feed, 2) == Pings(2, 3));
  CHECK(feed.Kinds() == Strings{"ready", "events"});
}

TEST_CASE("a subscription that is not attached keeps its place while its device moves on") {
  PingDatabase db;
  for (int run = 0; run < 3; ++run) {
    auto device = db.OpenDevice();
    Consumer consumer(*device);
    Feed& always = consumer.Subscribe(Hook("always"));
    if (run == 0) {
      consumer.Subscribe(Hook("first run"));
      Feed& dropped = consumer.Subscribe(Hook("dropped"));
      consumer.Settle();
      db.WaitFor("SELECT count(*) = 3 FROM postg_realtime.subscriptions WHERE NOT is_temporary");
      dropped.subscription = {};
      consumer.WaitFor(dropped, BatchKind::kClosed);
    }
    db.Insert(run);
    CHECK(consumer.Take(always, 1) == Pings(run, run));
    Must(device->Close());
  }
  auto device = db.OpenDevice();
  Consumer consumer(*device);
  CHECK(consumer.Take(consumer.Subscribe(Hook("dropped")), 3) == Pings(0, 2));
  CHECK(consumer.Take(consumer.Subscribe(Hook("first run")), 2) == Pings(1, 2));
}

TEST_CASE_FIXTURE(PingStage,
                  "a name is attached once at a time, under one spec, and belongs to its device") {
  Feed& feed = consumer.Subscribe(
      R"({"table": "ping", "name": "hook", "condition": {"id": {"_gt": 0, "_lt": 9}}})");
  const std::string same =
      R"({"name": "hook", "table": "public.ping", "condition": {"id": {"_lt":9, "_gt":0}}})";
  CHECK(consumer.Refusal(same) == Error{Code::kAlreadyExists, {"hook"}});
  feed.subscription = {};
  consumer.WaitFor(feed, BatchKind::kClosed);
  CHECK(consumer.Refusal(Hook()) == Error{Code::kAlreadyExists, {"hook"}});
  CHECK(device->CreatePermanent(Hook()) == Error{Code::kAlreadyExists, {"hook"}});

  auto other_device = db.OpenDevice("other");
  Consumer other(*other_device);
  Feed& namesake = other.Subscribe(Hook());
  db.Insert(0, 1);
  CHECK(consumer.Take(consumer.Subscribe(same), 1) == Pings(1, 1));
  CHECK(other.Take(namesake) == Pings(0, 1));
}

TEST_CASE("a process finds and serves what others created for its device") {
  PingDatabase db;
  auto creator = db.OpenDevice("creator");
  const SubscriptionSpec spec = {.table = "public.ping",
                                 .ops = {Op::kInsert},
                                 .condition = R"({"id": {"_lt": 3}})",
                                 .columns = {"id"},
                                 .name = "by api",
                                 .type = "webhook",
                                 .additional_data = R"({"url": "a"})"};
  db.Insert(0);
  Must(creator->CreatePermanent(spec, "sender"));
  db.Run(R"(INSERT INTO postg_realtime.subscriptions (worker_device_id, id, topic, is_temporary)
            VALUES ('sender', 'by sql', 'public.ping.INSERT', false))");
  db.Insert(1, 3);
  Must(creator->CreatePermanent(spec, "sender"));
  CHECK(creator->CreatePermanent({.table = "ping"}) == Error{Code::kInvalidArgument, {"name"}});
  CHECK(PermanentNames(*creator) == Strings{});

  auto sender = db.OpenDevice("sender");
  const std::vector<SubscriptionSpec> listed = Must(sender->ListPermanent());
  REQUIRE(PermanentNames(*sender) == Strings{"by api", "by sql"});
  CHECK(listed[0].type == "webhook");
  CHECK(JsonMinify(listed[0].additional_data) == R"({"url":"a"})");
  Consumer consumer(*sender);
  CHECK(consumer.Take(consumer.Subscribe(listed[0]), 2) == Pings(1, 2));
  CHECK(consumer.Take(consumer.Subscribe(listed[1]), 3) == Pings(1, 3));
}

TEST_CASE_FIXTURE(PingStage,
                  "a permanent subscription ends when it is cancelled, deleted or its row goes") {
  Feed& cancelled = consumer.Subscribe(Hook("cancelled"));
  const Feed& deleted = consumer.Subscribe(Hook("deleted"));
  const Feed& by_sql = consumer.Subscribe(Hook("by sql"));
  Feed& kept = consumer.Subscribe(Hook("kept"));
  Must(device->CreatePermanent(Hook("unattached")));

  Must(cancelled.subscription.Cancel());
  Must(device->DeletePermanent("deleted"));
  Must(device->DeletePermanent("unattached"));
  db.Run("DELETE FROM postg_realtime.subscriptions WHERE name = 'by sql'");
  CHECK(device->DeletePermanent("unknown") == Error{Code::kNotFound, {"unknown"}});
  consumer.WaitFor(cancelled, BatchKind::kClosed);
  consumer.WaitFor(deleted, BatchKind::kClosed);
  consumer.WaitFor(by_sql, BatchKind::kClosed);
  WaitUntil("one to remain", [&] { return PermanentNames(*device) == Strings{"kept"}; });
  db.Insert(1);
  CHECK(consumer.Take(kept) == Pings(1, 1));
}

TEST_CASE_FIXTURE(PingStage,
                  "a name can be used again at once after cancelling or dropping its handle") {
  Feed* feed = &consumer.Subscribe(Hook());
  for (int id = 0; id < 10; ++id) {
    const bool cancel = id % 2 == 0;
    if (cancel) Must(feed->subscription.Cancel());
    feed->subscription = {};
    feed = &consumer.Subscribe(Hook());
    db.Insert(id);
    CHECK(consumer.Take(*feed, 1) == Pings(id, id));
    CHECK(PermanentNames(*device) == Strings{"hook"});
  }
  Must(feed->subscription.Cancel());
  Must(device->Close());
  CHECK(db.Number("SELECT count(*) FROM postg_realtime.subscriptions") == 0);
}

TEST_CASE("a permanent subscription's initial rows come until ready is acknowledged") {
  PingDatabase db;
  db.Insert(1, 2);
  const SubscriptionSpec spec = {.table = "ping", .initial = true, .name = "copy"};
  {
    auto device = db.OpenDevice();
    auto stream = Must(device->OpenStream());
    const Subscription subscription = Must(stream->Subscribe(spec));
    Must(stream->Ack(NextBatch(*stream)));
    CHECK(NextBatch(*stream).kind() == BatchKind::kReady);
  }
  db.Insert(3);
  {
    auto device = db.OpenDevice();
    Consumer consumer(*device);
    Feed& feed = consumer.Subscribe(spec);
    consumer.WaitFor(feed, BatchKind::kReady);
    CHECK(feed.untaken == Pings(1, 3, "initial"));
  }
  db.Insert(4);
  auto device = db.OpenDevice();
  Consumer consumer(*device);
  CHECK(consumer.Take(consumer.Subscribe(spec), 1) == Pings(4, 4));
}

TEST_CASE_FIXTURE(PingStage, "permanent subscriptions that are caught up cost no writes") {
  for (int i = 0; i < 20; ++i) {
    consumer.Subscribe({.table = "ping", .condition = R"({"id": -1})", .name = absl::StrCat(i)});
  }
  int id = 0;
  const auto versions_after_traffic = [&] {
    const std::string xid = db.Value(
        absl::StrCat("INSERT INTO ping VALUES (", ++id, ") RETURNING pg_current_xact_id()"));
    consumer.Settle();
    db.WaitFor("SELECT pg_visible_in_snapshot('" + xid +
               "', seen) FROM postg_realtime.active_devices");
    return db.Column(
        "SELECT xmin FROM postg_realtime.subscriptions WHERE NOT is_temporary ORDER BY id");
  };
  versions_after_traffic();
  const Strings before = versions_after_traffic();
  CHECK(versions_after_traffic() == before);
}

TEST_CASE("clean restarts beside writers deliver each change once" *
          doctest::test_suite("concurrent")) {
  Database db;
  CreateStock(db);
  const SubscriptionSpec spec = {.table = "stock", .name = "copy"};
  Must(db.OpenDevice()->CreatePermanent(spec));
  DeviceOptions options = db.device_options();
  options.read_chunk_size = 8;
  Replica replica;
  size_t received = 0;
  const auto run = [&](size_t changes) {
    auto device = Must(Device::Open(options));
    Consumer consumer(*device, {.max_queued_items = 16});
    const Feed& feed = consumer.Subscribe(spec);
    consumer.WaitForChanges(feed, changes);
    for (const Change& change : feed.changes) replica.Apply(change);
    received += feed.changes.size();
    Must(device->Close());
  };
  Writers writers(db.dsn(), {.count = 3});
  for (size_t round = 0; round < 8; ++round) run(1 + 15 * round);
  writers.Stop();
  run(StockChanges(db) - received);
  CHECK(replica.Differences(db.JsonRows("SELECT * FROM stock")) == Strings{});
  CHECK(received == StockChanges(db));
}

}  // namespace
}  // namespace pgrt::test
