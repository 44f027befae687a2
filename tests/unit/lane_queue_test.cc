#include "schedule/lane_queue.h"

#include "unit/samples.h"

namespace pgrt::internal {
namespace {

struct LaneQueueStage {
  LaneQueueStage() { live.SetPosition(Before(5)); }

  uint64_t NextXid() const { return queue.position()->base.xmax; }
  std::shared_ptr<const Slice> MatchUpTo(uint32_t end) {
    auto slice = queue.Hold(end, 1);
    queue.Pass(*slice, end);
    return slice;
  }

  const std::vector<std::string> rows = {R"({"a":1})", R"({"a":2})", R"({"a":3})"};
  Cursor live{nullptr};
  LaneQueue queue{live, Before(5)};
};

TEST_CASE_FIXTURE(LaneQueueStage,
                  "an attached lane is where the live cursor is, unless it has work") {
  queue.Attach();
  live.SetPosition(Before(7));
  CHECK(NextXid() == 7);
  queue.Feed(Inserting(7, rows), Clock::now());
  live.SetPosition(Before(12));
  CHECK(NextXid() == 7);
  MatchUpTo(3);
  CHECK(NextXid() == 12);
  CHECK(queue.queued_bytes() == 0);
}

TEST_CASE_FIXTURE(LaneQueueStage, "a detached lane gets no further than it has been fed") {
  queue.Attach();
  queue.Feed(Inserting(5, rows), Clock::now());
  queue.Detach(Before(6));
  live.SetPosition(Before(20));
  queue.Feed(Inserting(6, {}), Clock::now());
  CHECK(NextXid() == 5);
  MatchUpTo(3);
  CHECK(NextXid() == 7);
  queue.Feed(Inserting(7, {}), Clock::now());
  CHECK(NextXid() == 8);
}

TEST_CASE_FIXTURE(LaneQueueStage, "a lane's position can be in the middle of a transaction") {
  queue.Feed(Inserting(5, rows), Clock::now());
  const auto first = MatchUpTo(2);
  CHECK(queue.next_event() == 2);
  CHECK(queue.position()->Has(5, 501));
  CHECK_FALSE(queue.position()->Has(5, 502));
  const auto second = MatchUpTo(3);
  CHECK((*second->from == *first->to));
  CHECK((*second->to == *Before(6)));
}

TEST_CASE_FIXTURE(LaneQueueStage, "a slice counts as held, and as lag, until it is let go") {
  const Clock::time_point early = Clock::now();
  const Clock::time_point late = early + Millis(1);
  queue.Feed(Inserting(5, rows), early);
  queue.Feed(Inserting(6, rows), late);
  auto first = MatchUpTo(3);
  auto second = MatchUpTo(3);
  CHECK(queue.held_slices() == 2);
  CHECK(queue.held_bytes() > 2 * first->stretch->page->bytes());
  CHECK((queue.complete_at() == early));
  first.reset();
  CHECK((queue.complete_at() == late));
  second.reset();
  CHECK(queue.held_bytes() == 0);
  CHECK((queue.complete_at() == kNever));
}

TEST_CASE_FIXTURE(LaneQueueStage, "rows with other columns show that the table has changed") {
  uint64_t xid = 5;
  const auto shows_change = [&](const std::string& row) {
    queue.Feed(Inserting(xid++, {row}), Clock::now());
    const bool shown = queue.front_shows_table_change();
    MatchUpTo(1);
    return shown;
  };
  CHECK(shows_change(R"({"a":1})"));
  CHECK_FALSE(shows_change(R"({"a":2})"));
  CHECK(shows_change(R"({"a":1,"b":1})"));
}

}  // namespace
}  // namespace pgrt::internal
