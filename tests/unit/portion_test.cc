#include "deliver/portion.h"

#include <algorithm>

#include "deliver/stream.h"
#include "unit/samples.h"

namespace pgrt::internal {
namespace {

std::string RowWithId(int64_t id) { return Cat(R"({"id":)", id, "}"); }

uint32_t PartitionOfRow(const std::string& row, uint32_t partitions,
                        const std::vector<std::string>& key = {"id"}) {
  return PartitionOf(PageOf({{1, 1, row}})->events[0].after, key, partitions);
}

// The first row that is in this one of two partitions.
std::string RowIn(uint32_t partition) {
  int64_t id = 0;
  while (PartitionOfRow(RowWithId(id), 2) != partition) ++id;
  return RowWithId(id);
}

PayloadRef BatchOf(const std::vector<SampleChange>& changes) {
  return MakeInitial(PageOf(changes), nullptr);
}

std::vector<int64_t> EventIds(const PayloadRef& payload) {
  std::vector<int64_t> ids;
  for (size_t item = 0; payload && item < payload->items.size(); ++item) {
    ids.push_back(payload->page->events[payload->items[item].event].id);
  }
  return ids;
}

TEST_CASE("a row's partition is the same in every release") {
  CHECK(PartitionOfRow(R"({"id":1})", 256) == 18);
  CHECK(PartitionOfRow(R"({"a":0,"id":"é"})", 256) == 91);
  CHECK(PartitionOfRow(R"({"id":1,"a":23})", 256, {"id", "a"}) == 169);
  CHECK(PartitionOfRow(R"({"id":12,"a":3})", 256, {"id", "a"}) == 235);
}

TEST_CASE("keys that count up in any steps fill partitions evenly") {
  for (const int64_t step : {1, 8, 1000}) {
    std::vector<int> rows(8);
    for (int64_t id = 0; id < 2000; ++id) ++rows[PartitionOfRow(RowWithId(id * step), 8)];
    CHECK(*std::min_element(rows.begin(), rows.end()) > 200);
  }
}

TEST_CASE("a portion keeps its own rows' changes, less those that their partition has had") {
  const PayloadRef batch = BatchOf(
      {{1, 10, RowIn(0)}, {2, 10, RowIn(1)}, {3, 20, RowIn(0), RowIn(0)}, {4, 20, "", RowIn(1)}});
  CHECK(EventIds(Portion{2, {"id"}, {{1, Before(5)}}}.Narrow(batch).payload) ==
        std::vector<int64_t>{2, 4});
  CHECK(EventIds(Portion{2, {"id"}, {{0, Before(15)}, {1, Before(5)}}}.Narrow(batch).payload) ==
        std::vector<int64_t>{2, 3, 4});
  CHECK(Portion{2, {"id"}, {{0, Before(25)}}}.Narrow(batch).payload == nullptr);

  const PayloadRef gap = MakeSignal(BatchKind::kGap, Before(15), GapReason::kSchema);
  CHECK(Portion{2, {"id"}, {{0, Before(15)}}}.Narrow(gap).payload == nullptr);
  CHECK(Portion{2, {"id"}, {{0, Before(15)}, {1, Before(5)}}}.Narrow(gap).payload == gap);
}

TEST_CASE("only a whole portion passes a key change between partitions") {
  const PayloadRef batch =
      BatchOf({{1, 10, RowIn(0)}, {2, 20, RowIn(1), RowIn(0)}, {3, 30, RowIn(1)}});
  for (const uint32_t partition : {0U, 1U}) {
    const Portion::Narrowed stopped = Portion{2, {"id"}, {{partition, Before(5)}}}.Narrow(batch);
    CHECK(stopped.payload == nullptr);
    CHECK(stopped.first_crossing.value_or(Crossing()).id == 2);
  }
  const Portion::Narrowed whole = Portion{2, {"id"}, {{0, Before(5)}, {1, nullptr}}}.Narrow(batch);
  CHECK(EventIds(whole.payload) == std::vector<int64_t>{1, 2, 3});
  CHECK(whole.last_crossing.value_or(Crossing()).id == 2);
  const Portion::Narrowed past = Portion{2, {"id"}, {{1, Before(25)}}}.Narrow(batch);
  CHECK((EventIds(past.payload) == std::vector<int64_t>{3} && !past.first_crossing));
  CHECK_FALSE(Portion{1, {}, {{0, Before(5)}}}.Narrow(batch).first_crossing);
}

TEST_CASE(
    "a replica owes the crossing that stopped it until it has passed it, or given up partitions") {
  const auto hub = std::make_shared<Hub>();
  const auto stream = Must(Stream::Create({}, hub));
  const MemberRef member = Must(stream->Enroll(0, {.name = "work", .shared = true}, false));
  const auto assign = [&](std::map<uint32_t, PositionRef> had) {
    stream->Withhold(*member);
    stream->Assign(*member, {{2, {"id"}, std::move(had)}});
    stream->Rewind(*member);
    return stream->ProgressOf(*member);
  };
  assign({{0, Before(5)}});
  std::vector<Stream::Parcel> parcels = {{member.get(), BatchOf({{1, 10, RowIn(1), RowIn(0)}})}};
  std::vector<Member*> refused;
  stream->Deliver(parcels, Before(5), refused);
  CHECK(refused.size() == 1);

  CHECK(assign({{0, Before(5)}, {1, Before(5)}}).owes_crossing);
  SUBCASE("passed") { CHECK(assign({{0, Before(11)}, {1, Before(11)}}).passed_crossing); }
  SUBCASE("given up") { assign({}); }
  CHECK_FALSE(stream->ProgressOf(*member).owes_crossing);
  hub->changed.Take();
  stream->Forget(*member);
}

TEST_CASE("a portion starts where none of its partitions misses anything") {
  ForEachSeed(200, [](Dice& dice) {
    History history;
    Portion portion{.partitions = 4};
    for (uint32_t partition = 0; partition < 4; ++partition) {
      for (size_t steps = dice.Below(3); steps > 0; --steps) history.Step(dice);
      Position position{.base = history.now()};
      History later = history;
      for (int steps = 0; steps < 4; ++steps) later.Step(dice);
      if (dice.OneIn(2)) position.Add(Step{later.now(), static_cast<int64_t>(dice.Below(9))});
      portion.had[3 - partition] = Share(position);
    }
    const PositionRef start = portion.Start();
    for (const auto& had : portion.had) CHECK(had.second->Covers(*start));
    CHECK(start->base.Covers(portion.had[3]->base));
  });
}

}  // namespace
}  // namespace pgrt::internal
