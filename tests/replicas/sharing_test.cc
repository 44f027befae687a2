#include "recovery/fixtures.h"
#include "replicas/fleet.h"

namespace pgrt::test {
namespace {

Strings UnservedIn(const Database& db) {
  Strings names;
  const DatabaseStatus status = Must(ReadStatus(db.device_options()));
  for (const auto& row : status.unserved_subscriptions)
    names.push_back(row.device + "/" + row.name);
  return names;
}

TEST_CASE("one replica serves, the others stand by, and a clean end hands over without a repeat") {
  PingDatabase db;
  Fleet fleet(db);
  // The next heartbeat is too far off to be what notices the handover.
  fleet.options.heartbeat_interval_ms = kEndlessLeaseMs;
  Fleet::Pod& first = *fleet.StartEvenly(Work(1), 1).front();
  Fleet::Pod& second = fleet.Start(Work());
  second.consumer.WaitFor(*second.feed, BatchKind::kReady);
  db.Insert(1, 2);
  CHECK(fleet.Take(2) == Pings(1, 2));
  CHECK(second.feed->Kinds() == Strings{"ready"});
  CHECK(second.feed->subscription.statistics().state == "standby");
  CHECK(second.device->statistics().subscriptions_behind == 0);

  // What is only queued is for the next one alone.
  db.Insert(3);
  WaitUntil("a queued batch", [&] { return first.device->statistics().queued_batches > 0; });
  SUBCASE("by closing the device") { Must(first.device->Close()); }
  SUBCASE("by dropping the handle") { first.feed->subscription = {}; }
  db.Insert(4);
  CHECK(fleet.Take(2) == Pings(3, 4));
  CHECK(first.feed->Kinds() == Strings{"ready", "events", "closed"});
  CHECK(second.feed->Kinds() == Strings{"ready", "events"});
  CHECK(second.partitions() == std::vector<int64_t>{0});
}

TEST_CASE("the log waits for a shared subscription, and a replica of any name gets the backlog") {
  PingDatabase db;
  Fleet fleet(db);
  Must(db.OpenDevice("creator")->CreatePermanent(Work(4)));
  db.Insert(1, 20);
  TryToExpireLog(db);
  Fleet::Pod& first = fleet.Start(Work(4));
  CHECK(fleet.Take(20) == Sorted(Pings(1, 20)));
  Must(first.device->Close());
  // It is the partitions' positions that hold the log from now on.
  TryToExpireLog(db);
  CHECK(db.Number("SELECT count(*) FROM postg_realtime.events WHERE op = 'I'") == 0);
  db.Insert(21, 40);
  TryToExpireLog(db);
  Fleet::Pod& second = fleet.Start(Work(4));
  CHECK(fleet.Take(20) == Sorted(Pings(21, 40)));
  CHECK(second.feed->Kinds() == Strings{"ready", "events"});

  Must(second.device->Close());
  db.Insert(41);
  db.Run("UPDATE postg_realtime.config SET max_retention = '0'");
  TryToExpireLog(db);
  Fleet::Pod& late = fleet.Start(Work(4));
  late.consumer.WaitFor(*late.feed, BatchKind::kGap);
  CHECK(late.feed->Kinds() == Strings{"ready", "gap expired"});
}

TEST_CASE("every device lists a shared subscription, and deleting it closes all its replicas") {
  PingDatabase db;
  Fleet fleet(db);
  const auto pods = fleet.StartEvenly(Work(2), 2);
  auto other = db.OpenDevice("other");
  const std::vector<SubscriptionSpec> listed = Must(other->ListPermanent());
  REQUIRE(listed.size() == 1);
  CHECK((listed[0].shared && listed[0].partitions == 2));
  Must(other->CreatePermanent(listed[0]));

  SUBCASE("by name") { Must(other->DeletePermanent("work")); }
  SUBCASE("by cancelling") { Must(pods[0]->feed->subscription.Cancel()); }
  fleet.PollUntil("both to end", [&] { return pods[0]->feed->ended() && pods[1]->feed->ended(); });
  for (const Fleet::Pod* pod : pods) CHECK(pod->feed->Kinds() == Strings{"ready", "closed"});

  db.Insert(1);
  fleet.Start(Work(2));
  db.Insert(2);
  CHECK(fleet.Take(1) == Pings(2, 2));
  Must(Maintain(db.device_options()));
  CHECK(db.Number("SELECT count(*) FROM postg_realtime.leases") == 2);
}

TEST_CASE("one replica loads the initial rows, and the next starts over if they are not taken") {
  PingDatabase db;
  db.Insert(1, 10);
  Fleet fleet(db);
  SubscriptionSpec spec = Work(4);
  spec.initial = true;
  Fleet::Pod& first = fleet.Start(spec);
  first.hangs = true;
  CHECK(NextBatch(first.consumer.stream()).size() == 10);
  Fleet::Pod& second = fleet.Start(spec);
  Fleet::Pod& third = fleet.Start(spec);
  fleet.PollUntil("the others to say why they wait", [&] {
    return Contains(second.feed->subscription.statistics().delay, "initial rows");
  });
  CHECK(second.feed->batches.empty());

  Must(first.device->Close());
  fleet.PollUntil("equal shares", [&] { return Holdings(db) == "2 2"; });
  db.Insert(11, 30);
  CHECK(fleet.Take(30) == Sorted(Concat(Pings(1, 10, "initial"), Pings(11, 30))));
  for (const Fleet::Pod* pod : {&second, &third}) CHECK(pod->feed->Count(BatchKind::kReady) == 1);
}

TEST_CASE_FIXTURE(PingStage, "bad values for sharing are refused with their cause") {
  const auto refusal = [&](const std::string& keys) {
    return consumer.Refusal(R"({"table": "ping", )" + keys + "}");
  };
  const auto invalid = [](const std::string& words) {
    return Error{Code::kInvalidArgument, {words}};
  };
  const std::string shared = R"("name": "a", "shared": true, )";
  CHECK(refusal(R"("shared": true)") == invalid("shared needs a name"));
  CHECK(refusal(R"("replace": true)") == invalid("replace needs a name"));
  CHECK(refusal(R"("name": "a", "shared": "yes")") == invalid("shared must be true or false"));
  CHECK(refusal(R"("name": "a", "partitions": 2)") == invalid("partitions needs shared"));
  for (const char* count : {"0", "-1", "1.5", "\"2\"", "257", "99999999999999999999"}) {
    CHECK(refusal(shared + "\"partitions\": " + count) == invalid("partitions must be a whole"));
  }
  CHECK(consumer.Refusal(Work(-1)) == invalid("from 1 to 256"));
  CHECK(refusal(shared + R"("partitions": 2, "marks": true)") == invalid("marks and partitions"));
  CHECK(refusal(shared + R"("live": true)") == invalid("name"));
  CHECK(device->CreatePermanent(Work(), "other") == invalid("belongs to no device"));
  CHECK(DeviceOptions().Set("lease_timeout_ms", "99") == invalid("from 100 to"));
  CHECK(Device::Open({.lease_timeout_ms = 0}).status() == invalid("lease_timeout_ms"));

  db.CreateSubscribable("keyless", "id int");
  CHECK(consumer.Refusal(Work(2, "keyless")) == Error{Code::kFailedPrecondition, {"primary key"}});
  CHECK(Must(device->ListPermanent()).empty());
  consumer.Subscribe(Work(1, "keyless"));
  CHECK(consumer.Refusal(Work(1, "keyless")) == Error{Code::kAlreadyExists, {"attached already"}});
}

TEST_CASE_FIXTURE(PingStage, "the status reports permanent subscriptions that nobody serves") {
  const auto problems = [&] { return Must(ReadStatus(db.device_options())).problems; };
  Must(device->CreatePermanent({.table = "ping", .name = "hook"}, "absent"));
  Must(device->CreatePermanent({.table = "ping", .name = "forgotten"}));
  Must(device->CreatePermanent(Work(2)));
  Feed& served = consumer.Subscribe({.table = "ping", .name = "served"});
  const auto await_unserved = [&](const Strings& names) {
    WaitUntil(absl::StrJoin(names, " "), [&] { return UnservedIn(db) == names; });
  };
  await_unserved({"absent/hook", "test/forgotten", "/work"});
  CHECK(problems() == Strings{"nobody serves the shared subscription 'work'; attach a replica, or "
                              "delete it"});

  Feed& replica = consumer.Subscribe(Work(2));
  consumer.WaitFor(replica, BatchKind::kReady);
  served.subscription = {};
  await_unserved({"absent/hook", "test/forgotten", "test/served"});
  const DatabaseStatus status = Must(ReadStatus(db.device_options()));
  CHECK(status.problems == Strings{});
  REQUIRE(status.shared_subscriptions.size() == 1);
  CHECK(status.shared_subscriptions[0].devices == Strings{"test"});
  CHECK(status.shared_subscriptions[0].partitions == 2);
  const std::string text = RunCommand({CliPath(), "status", "--dsn", db.dsn()});
  CHECK((Contains(text, "\nwork    2 ") && Contains(text, "\nforgotten  test ")));

  db.Run("UPDATE postg_realtime.subscriptions SET created_at = now() - interval '1 hour'");
  REQUIRE(problems().size() == 1);
  CHECK(Contains(problems()[0], "1 permanent subscription(s) of device 'absent', such as 'hook'"));
}

}  // namespace
}  // namespace pgrt::test
