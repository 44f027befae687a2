#include "support/stage.h"

namespace pgrt::test {
namespace {

TEST_CASE("a window of any size, spread and width arrives whole, in order and in bounded pages") {
  constexpr int64_t kPageRows = 600;
  constexpr int64_t kPageBytes = 200'000;
  constexpr int64_t kWidest = 30'000;
  Database db;
  db.CreateSubscribable("notes", "id int PRIMARY KEY, body text");
  DeviceOptions options = db.device_options();
  options.read_chunk_size = kPageRows;
  options.read_chunk_bytes = kPageBytes;
  auto device = Must(Device::Open(options));
  Consumer consumer(*device);
  const Feed& feed = consumer.Subscribe(R"({"table": "notes"})");

  int64_t written = 0;
  const auto insert = [&](int64_t count, const std::string& width) {
    db.Run(absl::StrCat("INSERT INTO notes SELECT id, repeat('x', ", width,
                        ") FROM generate_series(", written + 1, ", ", written + count, ") id"));
    written += count;
  };
  // As if others had written that many events meanwhile.
  const auto skip = [&](int64_t ids) {
    db.Run(absl::StrCat(
        "SELECT setval('postg_realtime.event_ids', nextval('postg_realtime.event_ids') + ", ids,
        ")"));
  };
  const auto window = [&](const auto& write) {
    db.Run("BEGIN");
    write();
    db.Run("COMMIT");
    consumer.WaitForChanges(feed, static_cast<size_t>(written));
  };
  const std::string wide = absl::StrCat(kWidest);
  for (const int64_t count : {1, 500, 501, 600, 601, 1800}) window([&] { insert(count, "1"); });
  window([&] { insert(1, wide); });
  window([&] { insert(30, wide); });
  window([&] { insert(3000, "CASE WHEN id % 1500 < 10 THEN " + wide + " ELSE 1 END"); });
  for (const int64_t apart : {210'000, 9'000'000}) {
    window([&] {
      insert(4000, "1");
      skip(apart);
      insert(20, wide);
      insert(3000, "1");
    });
  }
  consumer.Settle();

  int64_t seen = 0;
  int64_t in_order = 0;
  for (const Batch& batch : feed.batches) {
    int64_t bytes = 0;
    for (const Item item : batch) {
      in_order += item.value("id") == absl::StrCat(++seen) ? 1 : 0;
      bytes += std::ssize(item.row());
    }
    CHECK(std::ssize(batch) <= kPageRows);
    CHECK(bytes < kPageBytes + kWidest + 100);
  }
  CHECK(seen == written);
  CHECK(in_order == written);
  CHECK(feed.Kinds() == Strings{"ready", "events"});
}

}  // namespace
}  // namespace pgrt::test
