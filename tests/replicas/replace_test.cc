#include "recovery/fixtures.h"
#include "replicas/fleet.h"

namespace pgrt::test {
namespace {

SubscriptionSpec Replacing(SubscriptionSpec spec, const std::string& condition = "") {
  spec.condition = condition;
  spec.replace = true;
  return spec;
}

TEST_CASE_FIXTURE(PingStage, "replace keeps a device's own subscription where it was") {
  SubscriptionSpec hook{
      .table = "ping", .condition = R"({"id": 1})", .initial = true, .name = "hook"};
  Feed& first = consumer.Subscribe(hook);
  consumer.WaitFor(first, BatchKind::kReady);
  db.Insert(1, 2);
  CHECK(consumer.Take(first, 1) == Pings(1, 1));
  first.subscription = {};
  db.Insert(3, 4);

  hook.condition = R"({"id": {"_neq": 3}})";
  CHECK(consumer.Refusal(hook) == Error{Code::kAlreadyExists, {"hook", "replace"}});
  CHECK(consumer.Refusal(Replacing(hook, R"({"absent": 1})")).code() == Code::kNotFound);
  hook.replace = true;
  Feed& second = consumer.Subscribe(hook);
  CHECK(consumer.Take(second, 1) == Pings(4, 4));

  // The same spec replaces nothing.
  second.subscription = {};
  const std::string row = db.Value("SELECT id FROM postg_realtime.subscriptions");
  Must(device->CreatePermanent(hook));
  CHECK(db.Value("SELECT id FROM postg_realtime.subscriptions") == row);
}

TEST_CASE("a new spec takes over from running replicas, which are told") {
  PingDatabase db;
  Fleet fleet(db);
  SubscriptionSpec negative = Work(4);
  negative.condition = R"({"id": {"_lt": 0}})";
  const auto old = fleet.StartEvenly(negative, 2);
  db.Insert(-10, 10);
  CHECK(fleet.Take(10) == Sorted(Pings(-10, -1)));

  int64_t partitions = 0;
  SUBCASE("with as many partitions") { partitions = 4; }
  SUBCASE("with more") { partitions = 6; }
  Must(db.OpenDevice("deployer")->CreatePermanent(Replacing(Work(partitions))));
  db.Insert(11, 30);
  fleet.StartEvenly(Work(partitions), 2);
  CHECK(fleet.Take(20) == Pings(11, 30));
  for (const Fleet::Pod* pod : old) {
    CHECK(pod->feed->error() == Error{Code::kAborted, {"work", "replaced"}});
  }
  CHECK(Consumer(*old[0]->device).Refusal(negative) ==
        Error{Code::kAlreadyExists, {"another spec"}});
}

TEST_CASE("what an outdated replica passes over stays for the new spec") {
  PingDatabase db;
  Fleet fleet(db);
  // It does not look at its leases again before it closes.
  fleet.options.heartbeat_interval_ms = kEndlessLeaseMs;
  Fleet::Pod& old = *fleet.StartEvenly(Replacing(Work(1), R"({"id": {"_lt": 3}})"), 1).front();
  db.Insert(1);
  CHECK(fleet.Take(1) == Pings(1, 1));
  fleet.Start(Replacing(Work(1), R"({"id": {"_neq": 2}})"));
  db.Insert(2, 4);
  CHECK(fleet.Take(1) == Pings(2, 2));
  Must(old.device->Close());
  CHECK(fleet.Take(2) == Pings(3, 4));
}

TEST_CASE_FIXTURE(PingStage, "replace makes a device's own subscription a shared one") {
  Must(device->CreatePermanent({.table = "ping", .name = "work"}));
  db.Insert(1, 5);
  CHECK(consumer.Take(consumer.Subscribe(Replacing(Work(2))), 5) == Pings(1, 5));
  const std::vector<SubscriptionSpec> listed = Must(device->ListPermanent());
  REQUIRE(listed.size() == 1);
  CHECK(listed[0].shared);
}

TEST_CASE("a subscribable role can share and replace, but only what is its own") {
  PingDatabase db;
  db.CreateRole("tenant");
  db.CreateRole("worker");
  db.superuser().Run("GRANT tenant TO worker");
  db.Run(R"(
      GRANT SELECT ON ping TO tenant;
      SELECT postg_realtime.grant_subscriber('tenant'), postg_realtime.grant_device('worker');
      CREATE POLICY anybody ON postg_realtime.subscriptions TO tenant USING (true))");
  const auto work_for = [](const std::string& org, const std::string& condition) {
    SubscriptionSpec spec = Replacing(Work(2), condition);
    spec.role = "tenant";
    spec.settings = {{"app.org", org}};
    return spec;
  };
  Fleet fleet(db);
  fleet.options.dsn = db.dsn("worker");
  Fleet::Pod& first = *fleet.StartEvenly(work_for("acme", R"({"id": 1})"), 1).front();
  CHECK(first.device->CreatePermanent(work_for("globex", "")) ==
        Error{Code::kPermissionDenied, {"may not replace", "work"}});
  db.Insert(1, 2);
  CHECK(fleet.Take(1) == Pings(1, 1));
  fleet.Start(work_for("acme", ""));
  db.Insert(3);
  CHECK(fleet.Take(1) == Pings(3, 3));
}

}  // namespace
}  // namespace pgrt::test
