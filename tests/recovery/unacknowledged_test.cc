#include "support/ping.h"

namespace pgrt::test {
namespace {

constexpr int64_t kHourMs = 3'600'000;

int64_t AgeOf(const Feed& feed) { return feed.subscription.statistics().oldest_unacknowledged_ms; }

// Inserts a row whose change seems to have been written so many hours ago.
void InsertHoursAgo(Connection& db, int id, int hours) {
  db.Run(absl::StrCat("INSERT INTO ping VALUES (", id,
                      "); UPDATE postg_realtime.events_0 SET time = time - interval '", hours,
                      " h' WHERE xid = pg_current_xact_id()"));
}

TEST_CASE_FIXTURE(PingStage,
                  "a hung consumer shows as the age of its oldest change, as in the status") {
  const Feed& hung = consumer.Subscribe({.table = "ping", .name = "hook"});
  const Feed& idle = consumer.Subscribe({.table = "ping", .condition = R"({"id": 0})"});
  const auto device_age = [&] { return device->statistics().oldest_unacknowledged_ms; };
  consumer.Settle();
  CHECK(device_age() == 0);

  InsertHoursAgo(db, 1, 3);
  const Batch first = NextBatch(consumer.stream());
  InsertHoursAgo(db, 2, 2);
  WaitUntil("a second batch", [&] { return device->statistics().queued_batches == 1; });
  CHECK(AgeOf(hung) / kHourMs == 3);
  CHECK(AgeOf(idle) == 0);
  CHECK(device_age() / kHourMs == 3);
  CHECK(device->statistics().lag_ms < kHourMs);
  CHECK(Must(ReadStatus(db.device_options())).devices.at(0).lag_ms / kHourMs == 3);
  CHECK(Contains(device->ToPrometheus(), R"({device="test",subscription="hook"} 108)"));

  Must(consumer.stream().Ack(first));
  const Batch second = NextBatch(consumer.stream());
  CHECK(AgeOf(hung) / kHourMs == 2);
  Must(consumer.stream().Reject(second));
  CHECK(AgeOf(hung) / kHourMs == 2);
  Must(consumer.stream().Ack(NextBatch(consumer.stream())));
  CHECK(AgeOf(hung) == 0);
  WaitUntil("the device to agree", [&] { return device_age() == 0; });
}

TEST_CASE_FIXTURE(PingStage, "a change counts while it finds no room, and a mark never does") {
  Consumer narrow(*device, {.max_queued_items = 1});
  SubscriptionSpec spec{.table = "ping", .condition = R"({"id": 2})"};
  SUBCASE("a feed") {}
  SUBCASE("a live query") { spec.live = true; }
  Feed& waiting = narrow.Subscribe(spec);
  narrow.WaitFor(waiting, BatchKind::kReady);
  const Feed& filling = narrow.Subscribe({.table = "ping", .condition = R"({"id": 1})"});
  narrow.WaitFor(filling, BatchKind::kReady);
  db.Insert(1);
  WaitUntil("a full queue", [&] { return AgeOf(filling) > 0; });
  db.Insert(2);
  WaitUntil("the other's age", [&] { return AgeOf(waiting) > 0; });
  CHECK(waiting.subscription.statistics().unacknowledged_batches == 0);

  narrow.WaitForChanges(waiting, 1);
  Must(waiting.subscription.Mark());
  CHECK(NextBatch(narrow.stream()).kind() == BatchKind::kMark);
  CHECK(AgeOf(waiting) + AgeOf(filling) == 0);
}

}  // namespace
}  // namespace pgrt::test
