#include <future>

#include "support/ping.h"

namespace pgrt::test {
namespace {

TEST_CASE("a comment makes a table subscribable, before or after the device opens") {
  Database db;
  db.Run(R"(CREATE SCHEMA app;
            CREATE TABLE app.early (id int PRIMARY KEY);
            CREATE TABLE app.late (id int PRIMARY KEY);
            CREATE TABLE app.opted_out (id int PRIMARY KEY);
            CREATE TABLE app.prose (id int PRIMARY KEY);
            COMMENT ON TABLE app.early IS '@behaviour +subscribable';
            COMMENT ON TABLE app.opted_out IS '@behaviour -subscribable';
            COMMENT ON TABLE app.prose IS 'Not yet subscribable.')");
  auto device = db.OpenDevice();
  Consumer consumer(*device);
  Feed& early = consumer.Subscribe(R"({"table": "app.early"})");

  db.Run(R"(COMMENT ON TABLE app.late IS E'@name later\n@behavior -insert +subscribable\nLate.')");
  db.WaitFor("SELECT count(*) > 0 FROM pg_trigger WHERE tgrelid = 'app.late'::regclass");
  Feed& late = consumer.Subscribe(R"({"table": "app.late"})");
  db.Run("INSERT INTO app.early VALUES (1); INSERT INTO app.late VALUES (2)");
  CHECK(consumer.Take(early) == Strings{R"(insert {"id":1})"});
  CHECK(consumer.Take(late) == Strings{R"(insert {"id":2})"});
  CHECK(consumer.Refusal(R"({"table": "app.opted_out"})") == Error{Code::kFailedPrecondition});
  CHECK(consumer.Refusal(R"({"table": "app.prose"})") == Error{Code::kFailedPrecondition});
}

TEST_CASE("a table can be subscribed to as soon as it is commented") {
  Database db;
  DeviceOptions options = db.device_options();
  options.heartbeat_interval_ms = 10000;
  auto device = Must(Device::Open(options));
  Consumer consumer(*device);
  db.Run(
      "CREATE TABLE ping (id int PRIMARY KEY); COMMENT ON TABLE ping IS '@behaviour "
      "+subscribable'");
  Feed& feed = consumer.Subscribe(R"({"table": "ping"})");
  db.Run("INSERT INTO ping VALUES (1)");
  CHECK(consumer.Take(feed) == Strings{R"(insert {"id":1})"});
}

TEST_CASE_FIXTURE(PingStage,
                  "making a table subscribable again changes nothing and waits for nobody") {
  Feed& feed = consumer.Subscribe(R"({"table": "ping"})");
  Connection writer = db.Connect();
  writer.Run("BEGIN; INSERT INTO ping VALUES (1)");
  Must(device->MakeSubscribable("public.ping"));
  writer.Run("COMMIT");
  CHECK(consumer.Take(feed) == Strings{R"(insert {"id":1})"});
}

TEST_CASE_FIXTURE(
    PingStage, "waiting to make a busy table subscribable holds up no writer and no subscriber") {
  db.Run("CREATE TABLE busy (id int PRIMARY KEY)");
  Feed& feed = consumer.Subscribe(R"({"table": "ping"})");
  Connection holder = db.Connect();
  holder.Run("BEGIN; INSERT INTO busy VALUES (1)");

  auto made = std::async(std::launch::async, [&] { return device->MakeSubscribable("busy"); });
  db.WaitFor(R"(SELECT count(*) > 0 FROM pg_stat_activity
                WHERE datname = current_database() AND wait_event IN ('PgSleep', 'relation'))");
  db.Run("INSERT INTO busy VALUES (2); INSERT INTO ping VALUES (1)");
  consumer.WaitForChanges(feed, 1);
  holder.Run("COMMIT");
  CHECK(made.get() == absl::OkStatus());
}

TEST_CASE_FIXTURE(
    PingStage, "removing a table ends its subscriptions after their changes, and stops capture") {
  db.CreateSubscribable("pong", "id int PRIMARY KEY");
  Feed& ping = consumer.Subscribe(R"({"table": "ping"})");
  Feed& pong = consumer.Subscribe(R"({"table": "pong"})");
  db.Run("INSERT INTO ping VALUES (1)");
  consumer.WaitForChanges(ping, 1);

  Must(device->RemoveSubscribable("ping"));
  db.Run("INSERT INTO ping VALUES (2); INSERT INTO pong VALUES (3)");
  CHECK(consumer.WaitForError(ping) == Error{Code::kFailedPrecondition, {"ping"}});
  CHECK(ping.changes.size() == 1);
  CHECK(consumer.Take(pong) == Strings{R"(insert {"id":3})"});
  CHECK(db.Number(R"(SELECT count(*) FROM postg_realtime.events WHERE new::text = '{"id":2}')") ==
        0);
  CHECK(consumer.Refusal(R"({"table": "ping"})") == Error{Code::kFailedPrecondition});

  Must(device->MakeSubscribable("ping"));
  Feed& again = consumer.Subscribe(R"({"table": "ping"})");
  db.Run("INSERT INTO ping VALUES (4)");
  CHECK(consumer.Take(again) == Strings{R"(insert {"id":4})"});
}

TEST_CASE_FIXTURE(PingStage, "resuming across a time without capture gives a gap") {
  Feed& first = consumer.Subscribe(R"({"table": "ping"})");
  consumer.WaitFor(first, BatchKind::kReady);
  Must(device->RemoveSubscribable("ping"));
  db.Run("INSERT INTO ping VALUES (1)");
  Must(device->MakeSubscribable("ping"));
  db.Run("INSERT INTO ping VALUES (2)");

  Feed& resumed = consumer.Subscribe({.table = "ping", .after = first.batches[0].position()});
  consumer.WaitForChanges(resumed, 1);
  CHECK(resumed.untaken.front() == "gap schema");
  CHECK(resumed.untaken.back() == R"(insert {"id":2})");
}

TEST_CASE("removing a commented table holds even if its capture had not begun") {
  Database db;
  db.Run(R"(CREATE TABLE ping (id int PRIMARY KEY);
            COMMENT ON TABLE ping IS '@behaviour +subscribable';
            SELECT postg_realtime.remove_subscribable('ping'))");
  auto device = db.OpenDevice();
  Consumer consumer(*device);
  CHECK(consumer.Refusal(R"({"table": "ping"})") == Error{Code::kFailedPrecondition});
  db.Run("COMMENT ON TABLE ping IS '@behaviour +subscribable'");
  Feed& feed = consumer.Subscribe(R"({"table": "ping"})");
  db.Run("INSERT INTO ping VALUES (1)");
  CHECK(consumer.Take(feed) == Pings(1, 1));
}

}  // namespace
}  // namespace pgrt::test
