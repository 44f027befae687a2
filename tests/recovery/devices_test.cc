#include <csignal>
#include <random>

#include "recovery/fixtures.h"
#include "support/proxy.h"

namespace pgrt::test {
namespace {

std::unique_ptr<Process> StartWatch(const Database& db, const std::string& spec) {
  return std::make_unique<Process>(Strings{CliPath(), "watch", "--dsn", db.dsn(), "--device",
                                           "watcher", "--heartbeat_interval_ms=100", spec});
}

std::string NextLine(Process& process) {
  std::optional<std::string> line = process.ReadLine(kPatience);
  if (!line) Fail("pgrt printed nothing: " + process.errors());
  return *line;
}

// Applies one of `pgrt watch`'s lines as an application would, deduplicating by id. Returns how
// many changes were new.
size_t ApplyLine(const std::string& line, Replica& replica) {
  auto batch = JsonMembers(line);
  if (batch["kind"] == R"("ready")") return 0;
  if (batch["kind"] != R"("events")") Fail("unexpected batch " + line);
  size_t applied = 0;
  for (const std::string& item : JsonElements(batch["items"])) {
    const Change change = Change::FromJson(item);
    if (replica.HasApplied(change.id)) continue;
    replica.Apply(change);
    ++applied;
  }
  return applied;
}

TEST_CASE("kill -9 of the consumer at random moments loses nothing") {
  Database db;
  CreateStock(db);
  const SubscriptionSpec spec = {.table = "stock", .name = "copy"};
  Must(db.OpenDevice()->CreatePermanent(spec, "watcher"));
  Writers writers(db.dsn());
  Replica replica;
  size_t received = 0;
  std::mt19937 random(7);
  const std::string stored =
      "SELECT seen FROM postg_realtime.permanent_subscriptions('watcher', NULL)";
  for (int round = 0; round < 8; ++round) {
    const std::string before = db.Value(stored);
    const std::unique_ptr<Process> watch = StartWatch(db, spec.ToJson());
    // Some rounds live to store a position, and the others end at any stage before that.
    while (round % 4 == 1 && db.Value(stored) == before)
      received += ApplyLine(NextLine(*watch), replica);
    writers.WaitForCommits(static_cast<int64_t>(random() % 60));
    watch->Signal(SIGKILL);
    REQUIRE(watch->Wait() == 128 + SIGKILL);
    while (const std::optional<std::string> line = watch->ReadLine(0ms))
      received += ApplyLine(*line, replica);
  }
  writers.Stop();

  const std::unique_ptr<Process> watch = StartWatch(db, spec.ToJson());
  const size_t written = StockChanges(db);
  while (received < written) received += ApplyLine(NextLine(*watch), replica);
  CHECK(replica.Differences(db.JsonRows("SELECT * FROM stock")) == Strings{});
}

TEST_CASE("a second process that claims a device id fences the first") {
  PingDatabase db;
  const std::string spec = R"({"table": "ping", "name": "hook"})";
  const std::unique_ptr<Process> first = StartWatch(db, spec);
  CHECK(JsonMembers(NextLine(*first))["kind"] == R"("ready")");
  const std::unique_ptr<Process> second = StartWatch(db, spec);
  CHECK(JsonMembers(NextLine(*second))["kind"] == R"("ready")");
  db.Insert(1);

  CHECK(JsonMembers(NextLine(*first))["code"] == R"("aborted")");
  CHECK(first->Wait() != 0);
  CHECK(Contains(NextLine(*second), R"("row":{"id":1})"));
}

TEST_CASE("a fenced device ends, and cannot touch its successor's state" *
          doctest::test_suite("concurrent")) {
  PingDatabase db;
  auto first = db.OpenDevice();
  auto stream = Must(first->OpenStream());
  const Subscription temporary = Must(stream->Subscribe({.table = "ping"}));
  const Subscription permanent = Must(stream->Subscribe({.table = "ping", .name = "hook"}));
  db.Insert(1);
  WaitUntil("the change to be queued", [&] { return first->statistics().queued_batches == 4; });

  auto second = db.OpenDevice();
  Consumer consumer(*second);
  Feed& successor = consumer.Subscribe(R"({"table": "ping"})");
  int errors = 0;
  absl::Status end;
  while (end.ok()) {
    end = stream
              ->Poll([&](const Batch& batch) {
                errors += absl::IsAborted(batch.error()) ? 1 : 0;
                return absl::OkStatus();
              })
              .status();
  }
  CHECK(end == Error{Code::kAborted});
  CHECK(errors == 2);
  CHECK(stream->SubscribeAsync({.table = "ping"}).status() == Error{Code::kAborted});
  CHECK(first->DeletePermanent("hook") == Error{Code::kAborted});
  first.reset();

  CHECK(db.Column("SELECT id FROM postg_realtime.subscriptions WHERE is_temporary") ==
        Strings{successor.subscription.id()});
  CHECK(db.Value("SELECT state FROM postg_realtime.active_devices") == "active");
  db.Insert(2);
  CHECK(consumer.Take(successor) == Pings(2, 2));
  CHECK(consumer.Take(consumer.Subscribe({.table = "ping", .name = "hook"}), 2) == Pings(1, 2));
}

TEST_CASE("a killed device's temporary subscriptions go, and its permanent ones stay") {
  PingDatabase db;
  const std::unique_ptr<Process> watch = StartWatch(db, "ping");
  NextLine(*watch);
  watch->Signal(SIGKILL);
  watch->Wait();
  auto survivor = db.OpenDevice();
  Must(survivor->CreatePermanent({.table = "ping", .name = "hook"}, "watcher"));
  const std::string temporary =
      "SELECT count(*) FROM postg_realtime.subscriptions WHERE is_temporary";
  REQUIRE(db.Number(temporary) == 1);

  SUBCASE("when its id starts again") { survivor = db.OpenDevice("watcher"); }
  SUBCASE("when it stays silent") {
    db.Run("UPDATE postg_realtime.config SET device_timeout = '300 ms'");
  }
  WaitUntil("the removal", [&] { return db.Number(temporary) == 0; });
  CHECK(db.Column("SELECT name FROM postg_realtime.subscriptions") == Strings{"hook"});
}

TEST_CASE("a device that was given up for dead says so, and can subscribe again") {
  PingDatabase db;
  Proxy proxy(db.cluster().port());
  auto device = Must(Device::Open(db.DeviceOptionsAt(proxy.port())));
  Consumer consumer(*device);
  const Feed& temporary = consumer.Subscribe(R"({"table": "ping"})");
  Feed& permanent = consumer.Subscribe({.table = "ping", .name = "hook"});

  proxy.Stall();
  proxy.Cut();
  db.Run("UPDATE postg_realtime.config SET device_timeout = '100 ms'");
  WaitUntil("the device to expire", [&] {
    Must(Maintain(db.device_options()));
    return db.Number("SELECT count(*) FROM postg_realtime.subscriptions") == 1;
  });
  db.Run("UPDATE postg_realtime.config SET device_timeout = DEFAULT");
  db.Insert(1);
  proxy.Flow();

  CHECK(consumer.WaitForError(temporary) == Error{Code::kAborted});
  CHECK(consumer.Take(permanent, 1) == Pings(1, 1));
}

TEST_CASE("devices without an id do not fence each other") {
  PingDatabase db;
  auto first = db.OpenDevice("");
  Consumer consumer(*first);
  Feed& feed = consumer.Subscribe(R"({"table": "ping"})");
  auto second = db.OpenDevice("");
  CHECK(first->id() != second->id());
  second.reset();
  db.Insert(1);
  CHECK(consumer.Take(feed) == Pings(1, 1));
}

}  // namespace
}  // namespace pgrt::test
