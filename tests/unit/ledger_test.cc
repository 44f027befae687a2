#include "deliver/ledger.h"

#include <deque>

#include "unit/samples.h"

namespace pgrt::internal {
namespace {

using Rejection = Ledger::Rejection;

// The first transaction that it has not acknowledged.
uint64_t Unacknowledged(const Ledger& ledger, const PositionRef& cursor = nullptr) {
  return ledger.Acknowledged(cursor)->base.xmax;
}

Ledger ReadyBefore(uint64_t xid) {
  Ledger ledger;
  ledger.SendReady(Before(xid));
  return ledger;
}

TEST_CASE("a ledger moves with its cursor only while nothing is outstanding") {
  Ledger ledger = ReadyBefore(5);
  CHECK(Unacknowledged(ledger, Before(3)) == 5);
  CHECK(Unacknowledged(ledger, Before(7)) == 7);
  const uint64_t batch = ledger.SendChanges(Before(7));
  CHECK(Unacknowledged(ledger, Before(20)) == 7);
  ledger.Acknowledge(batch, Before(8));
  CHECK(Unacknowledged(ledger, Before(7)) == 8);
  CHECK(Unacknowledged(ledger, Before(20)) == 20);
}

TEST_CASE("a ledger's oldest change moves on with acknowledgements, and ignores marks") {
  Ledger ledger = ReadyBefore(5);
  const auto queue = [&](int64_t changed_at) {
    const uint64_t batch = ledger.SendChanges(Before(5));
    ledger.NoteQueued(changed_at);
    return batch;
  };
  const uint64_t first = queue(1000);
  const uint64_t second = queue(2000);
  const uint64_t third = queue(3000);
  queue(0);
  CHECK(ledger.oldest_change() == 1000);
  ledger.Acknowledge(first, nullptr, 1000);
  ledger.NoteTaken(second, 2000);
  ledger.NoteTaken(third, 3000);
  CHECK(ledger.oldest_change() == 2000);
  ledger.Acknowledge(third, nullptr, 3000);
  CHECK(ledger.oldest_change() == 0);

  ledger.NoteNoRoom(4000);
  ledger.Acknowledge(third + 1, nullptr);
  CHECK(ledger.oldest_change() == 4000);
  ledger.NoteServedAgain();
  CHECK(ledger.oldest_change() == 0);
}

TEST_CASE("initial rows leave no position until ready is acknowledged, and cannot be rejected") {
  Ledger ledger;
  const uint64_t rows = ledger.SendInitialRows();
  const uint64_t ready = ledger.SendReady(Before(5));
  CHECK(ledger.Acknowledged(nullptr) == nullptr);
  CHECK(ledger.Reject(rows, BatchKind::kEvents, nullptr) == Rejection::kOfInitialRows);
  CHECK(ledger.Reject(ready, BatchKind::kReady, Before(5)) == Rejection::kOfInitialRows);
  ledger.Acknowledge(rows, nullptr);
  CHECK(ledger.Reject(ready, BatchKind::kReady, Before(5)) == Rejection::kIgnored);
  CHECK(Unacknowledged(ledger) == 5);
}

TEST_CASE("a gap that is not in the log is owed again if a rejection drops it") {
  Ledger ledger = ReadyBefore(5);
  const uint64_t changes = ledger.SendChanges(Before(5));
  ledger.Leave(Before(6));
  SUBCASE("sent before the rejection") {
    CHECK(ledger.SendGap(nullptr) != 0);
    ledger.Reject(changes, BatchKind::kEvents, Before(6));
  }
  SUBCASE("due while it rewinds") {
    ledger.Reject(changes, BatchKind::kEvents, Before(6));
    CHECK(ledger.SendGap(nullptr) == 0);
  }
  ledger.Rewind();
  CHECK(ledger.owes_gap());
  ledger.Acknowledge(ledger.SendGap(nullptr), Before(5));
  CHECK_FALSE(ledger.owes_gap());
}

TEST_CASE("a rejection after the end keeps the position, and leaves only the last batch") {
  Ledger ledger = ReadyBefore(5);
  const uint64_t first = ledger.SendChanges(Before(5));
  const uint64_t second = ledger.SendChanges(Before(6));
  const uint64_t last = ledger.SendLast(Before(9), false);
  CHECK(ledger.Reject(first, BatchKind::kEvents, Before(6)) == Rejection::kAfterEnd);
  CHECK(ledger.IsDropped(second));
  CHECK_FALSE(ledger.IsDropped(last));
  ledger.Acknowledge(last, nullptr);
  CHECK(Unacknowledged(ledger) == 5);
}

// Every third transaction has a change for the subscriber.
TEST_CASE("under any acknowledgements and rejections, a ledger skips and repeats nothing") {
  ForEachSeed(100, [](Dice& dice) {
    struct Sent {
      uint64_t batch;
      uint64_t xid;
    };
    Ledger ledger = ReadyBefore(1);
    std::deque<Sent> outstanding;
    uint64_t cursor = 1;
    uint64_t next_due = 3;
    uint64_t reported = 1;
    for (int step = 0; step < 200; ++step) {
      if (dice.OneIn(20)) {
        // It changes to a cursor that is further behind.
        ledger.Leave(Before(cursor));
        cursor -= dice.Below(std::min<uint64_t>(cursor, 8));
      } else if (outstanding.empty() || !dice.OneIn(3)) {
        const PositionRef& skip = ledger.skip_through();
        if (cursor % 3 == 0 && !(skip && skip->Has(cursor, 1))) {
          outstanding.push_back({ledger.SendChanges(Before(cursor)), cursor});
        }
        ++cursor;
      } else if (const Sent oldest = outstanding.front(); dice.OneIn(4)) {
        REQUIRE(ledger.Reject(oldest.batch, BatchKind::kEvents, Before(oldest.xid + 1)) ==
                Rejection::kRewinding);
        REQUIRE(ledger.IsDropped(outstanding.back().batch));
        outstanding.clear();
        ledger.Leave(Before(cursor));
        ledger.Rewind();
        cursor = ledger.skip_through()->base.xmax;
      } else {
        REQUIRE(oldest.xid == next_due);
        ledger.Acknowledge(oldest.batch, Before(oldest.xid + 1));
        outstanding.pop_front();
        next_due += 3;
      }
      const uint64_t position = Unacknowledged(ledger, Before(cursor));
      REQUIRE(ledger.unacknowledged() == outstanding.size());
      REQUIRE(position <= next_due);
      REQUIRE(position > next_due - 3);
      REQUIRE(position >= std::exchange(reported, position));
    }
    REQUIRE(next_due > 3);
  });
}

}  // namespace
}  // namespace pgrt::internal
