#include "log/position.h"

#include <bitset>

#include "unit/samples.h"

namespace pgrt::internal {
namespace {

constexpr uint64_t kSampledXids = 16;
constexpr int64_t kSampledIds = 6;
using EventSet = std::bitset<kSampledXids * kSampledIds>;

// A position as the plain set that it stands for.
EventSet EventsIn(const Position& position) {
  EventSet events;
  for (size_t bit = 0; bit < events.size(); ++bit) {
    events[bit] = position.Has(bit / kSampledIds + 1, static_cast<int64_t>(bit % kSampledIds) + 1);
  }
  return events;
}

// Positions that readers of one history could be at.
std::vector<Position> RandomPositions(Dice& dice) {
  std::vector<Snapshot> snapshots;
  for (History history; history.now().xmax <= kSampledXids; history.Step(dice)) {
    snapshots.push_back(history.now());
  }
  std::vector<Position> positions(8);
  for (Position& position : positions) {
    position.base = dice.Pick(snapshots);
    for (size_t steps = dice.Below(3); steps > 0; --steps) {
      position.Add(Step{dice.Pick(snapshots), static_cast<int64_t>(dice.Below(kSampledIds)) + 1});
    }
  }
  return positions;
}

TEST_CASE("a snapshot sees what had ended, and reads and writes as Postgres's does") {
  const Snapshot snapshot = Must(Snapshot::Parse("5:9:5,7"));
  CHECK(snapshot.ToText() == "5:9:5,7");
  for (const uint64_t xid : {4, 6, 8}) CHECK(snapshot.Sees(xid));
  for (const uint64_t xid : {5, 7, 9}) CHECK_FALSE(snapshot.Sees(xid));
  CHECK(Must(Snapshot::Parse("9:9:")).Covers(snapshot));
  CHECK_FALSE(Must(Snapshot::Parse("6:12:6")).Covers(snapshot));
  for (const char* bad : {"", "1:2", "1:x:", "1:5:2,y"}) CHECK_FALSE(Snapshot::Parse(bad).ok());
}

TEST_CASE("the union of positions has what either has, and covering never errs") {
  ForEachSeed(40, [](Dice& dice) {
    const std::vector<Position> positions = RandomPositions(dice);
    for (const Position& a : positions) {
      const EventSet of_a = EventsIn(a);
      for (const Position& b : positions) {
        const EventSet either = of_a | EventsIn(b);
        const PositionRef both = Union(Share(a), Share(b));
        REQUIRE(EventsIn(*both) == either);
        REQUIRE((both->Covers(a) && both->Covers(b)));
        REQUIRE(std::ranges::is_sorted(both->steps, std::greater(), &Step::last_id));
        if (!a.Covers(b)) continue;
        REQUIRE(of_a == either);
        REQUIRE_FALSE(a.Precedes(b));
      }
    }
  });
}

TEST_CASE("no position covers one of another epoch") {
  const Position later{.epoch = 2, .base = {.xmax = 9}};
  CHECK_FALSE(later.Covers(*Before(3)));
}

TEST_CASE("a token gives its position back, and a damaged one is refused") {
  ForEachSeed(40, [](Dice& dice) {
    for (const Position& position : RandomPositions(dice)) {
      std::string token = position.Encode();
      REQUIRE((Must(Position::Decode(token)) == position));
      REQUIRE_FALSE(Position::Decode(token.substr(0, dice.Below(token.size()))).ok());
      char& letter = token[dice.Below(token.size())];
      letter = letter == 'A' ? 'B' : 'A';
      REQUIRE_FALSE(Position::Decode(token).ok());
    }
  });
}

}  // namespace
}  // namespace pgrt::internal
