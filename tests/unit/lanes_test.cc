#include "schedule/lanes.h"

#include <deque>
#include <set>

#include "deliver/stream.h"
#include "schedule/router.h"
#include "unit/samples.h"

namespace pgrt::internal {
namespace {

// Lanes, with the test in the place of the scheduler and of the log. Nothing ever connects.
class LanesStage {
 public:
  struct Reader {
    MemberRef member;
    PositionRef start;
    // It wants the rows whose `a` is this, or all of them.
    std::optional<int64_t> a;
    std::set<int64_t> acknowledged = {};
  };

  ~LanesStage() {
    stream->Shutdown(absl::OkStatus(), absl::CancelledError(), /*discard=*/true);
    roster_.RetireAll();
    context_.hub->changed.Take();
  }

  // Begins or ends a transaction, and has each that is running write now and then.
  void Write(Dice& dice) {
    history_.Step(dice);
    for (const uint64_t xid : history_.now().running) {
      const int64_t id = std::ssize(log_) + 1;
      if (dice.OneIn(2)) log_.push_back({id, xid, Cat(R"({"id":)", id, R"(,"a":)", id % 3, "}")});
    }
  }
  PositionRef Now() const { return Share({.base = history_.now()}); }

  // `more` is further members of the condition on `a`, which must hold for every row.
  Reader& Subscribe(const PositionRef& start, std::optional<int64_t> a = std::nullopt,
                    const std::string& more = "") {
    const MemberRef member = Must(stream->Enroll(readers.size(), {}, false));
    stream->SendReady(*member, MakeReady(start, *viewer_->access));
    roster_.Admit({member, SampleFilter({.condition = a ? Cat(R"({"a":)", *a, more, "}") : ""}),
                   viewer_, ""});
    readers.push_back({member, start, a});
    return readers.back();
  }

  void PlaceWhoeverMayGoOn() {
    for (const MemberRef& member : context_.hub->changed.Take()) {
      roster_.Note(*member, Occasion::kWishesChanged);
    }
    roster_.ReleaseDue();
    lanes.Place(roster_.TakeUnplaced());
  }

  void ReadLive(bool crowded = false) {
    const StretchRef stretch = Read(lanes.live(), history_.now(), SIZE_MAX);
    RecentWindow window;
    window.to = stretch->to;
    if (crowded) {
      window.crowded_tables = {SampleTable()->id};
    } else if (!stretch->page->events.empty()) {
      window.stretches = {stretch};
    }
    lanes.Advance(window, Clock::now());
  }

  // Feeds a detached lane one page or, if `attach` and it can, all up to the live position.
  void CatchUp(Lane& lane, size_t page_size, bool attach) {
    if (lane.queue.attached()) return;
    const PositionRef from = lane.queue.fed_to();
    const PositionRef before = lane.queue.position();
    if (attach && from->steps.empty() && lanes.live()->Covers(*from)) {
      lane.queue.Feed(Read(from, lanes.live()->base, SIZE_MAX), Clock::now());
      return lanes.Attach(lane);
    }
    lane.queue.Feed(Read(from, history_.now(), page_size), Clock::now());
    ++lane.reading.pages;
    if (lane.queue.empty()) lanes.Regroup(lane, *before);
  }

  void Match(Lane& lane) {
    if (lane.queue.empty()) return;
    const PositionRef before = lane.queue.position();
    router_.MatchSlice(lane);
    lanes.Regroup(lane, *before);
  }

  // Those that are left once the empty ones are cleared away.
  std::vector<Lane*> TidyLanes() {
    std::vector<Lane*> all;
    lanes.ForEach([&](Lane& lane) { all.push_back(&lane); });
    lanes.Tidy(all);
    return all;
  }

  // False if there is no batch.
  bool Consume(bool acknowledge) {
    const std::optional<Batch> batch = Must(stream->Next(Millis(0)));
    if (!batch) return false;
    Must(stream->Settle(*batch, acknowledge));
    if (!acknowledge) return true;
    Reader& reader = readers.at(batch->tag());
    for (const Item item : *batch) {
      REQUIRE(reader.acknowledged.insert(std::stoll(std::string(*item.value("id")))).second);
    }
    return true;
  }

  void RunUntilAllIsDelivered() {
    for (bool busy = true; busy;) {
      PlaceWhoeverMayGoOn();
      ReadLive();
      busy = false;
      for (Lane* lane : TidyLanes()) {
        busy = busy || !lane->queue.attached() || !lane->queue.empty() || lane->may_merge;
        CatchUp(*lane, 10, /*attach=*/true);
        Match(*lane);
      }
      while (Consume(true)) busy = true;
    }
  }

  // It must have acknowledged just what it wants of the changes between its start and `position`.
  void RequireIsAt(const Reader& reader, const Position& position) const {
    std::set<int64_t> due;
    for (const SampleChange& change : log_) {
      if (position.Has(change.xid, change.id) && !reader.start->Has(change.xid, change.id) &&
          reader.a.value_or(change.id % 3) == change.id % 3) {
        due.insert(change.id);
      }
    }
    REQUIRE((reader.acknowledged == due));
  }

 private:
  // As the log's reader does, it finishes the window of the first step before it begins another.
  StretchRef Read(const PositionRef& from, const Snapshot& end, size_t page_size) const {
    const Step window = from->steps.empty() ? Step{end, 0} : from->steps.front();
    std::vector<SampleChange> changes;
    for (const SampleChange& change : log_) {
      if (change.id > window.last_id && window.snapshot.Sees(change.xid) &&
          !from->base.Sees(change.xid)) {
        changes.push_back(change);
      }
    }
    Position to = *from;
    if (changes.size() > page_size) {
      changes.resize(page_size);
      to.Add(Step{window.snapshot, changes.back().id});
    } else {
      to.Add(window.snapshot);
    }
    return std::make_shared<const Stretch>(
        Stretch{from, Share(std::move(to)), window.snapshot, PageOf(changes)});
  }

  History history_;
  std::vector<SampleChange> log_;
  const ViewerRef viewer_ = SampleViewer();
  Context context_;
  Pool pool_{{}, [this] { return context_.Connect(); }, nullptr};
  AccessCache access_;
  Store store_{context_};
  Registrar registrar_{context_, pool_, access_, store_, nullptr, nullptr};
  Checkpoints checkpoints_{store_};
  Roster roster_{registrar_, checkpoints_};
  Errands errands_{pool_, nullptr};
  Checker checker_{errands_, 2, context_.monitor()};
  Router router_{context_, checker_, roster_};

 public:
  Lanes lanes{roster_, Now(), /*most_queued_bytes=*/2000};
  const std::shared_ptr<Stream> stream = Must(
      Stream::Create({.max_queued_items = 30, .retry_min_ms = 0, .retry_max_ms = 0}, context_.hub));
  std::deque<Reader> readers;
};

TEST_CASE_FIXTURE(LanesStage,
                  "those behind share a lane, apart from the live one until they meet") {
  Dice dice(1);
  std::vector<PositionRef> earlier;
  for (int step = 0; step < 30; ++step) {
    earlier.push_back(Now());
    Write(dice);
  }
  ReadLive();
  Subscribe(Now());
  for (const size_t step : {20, 3, 10}) Subscribe(earlier[step]);
  PlaceWhoeverMayGoOn();
  const std::vector<Lane*> placed = TidyLanes();
  REQUIRE(placed.size() == 2);
  CHECK(placed[0]->queue.attached());
  CHECK(placed[0]->audience.size() == 1);
  CHECK((*placed[1]->queue.position() == *earlier[3]));
  RunUntilAllIsDelivered();
  CHECK(TidyLanes().size() == 1);
  for (const Reader& reader : readers) RequireIsAt(reader, *Now());
}

TEST_CASE_FIXTURE(LanesStage, "filters that the index finds never share a lane with the others") {
  Subscribe(Now());
  Subscribe(Now(), 1);
  Subscribe(Now(), 2);
  RunUntilAllIsDelivered();
  const std::vector<Lane*> placed = TidyLanes();
  REQUIRE(placed.size() == 2);
  for (const Lane* lane : placed) CHECK(lane->audience.size() == (lane->kind.indexed ? 2 : 1));
}

TEST_CASE_FIXTURE(LanesStage,
                  "alike filters overflow also if they come a few at a time from behind") {
  Dice dice(1);
  for (int wave = 0; wave < 5; ++wave) {
    const PositionRef start = Now();
    while (*Now() == *start) Write(dice);
    ReadLive();
    for (int number = 0; number < 64; ++number) {
      Subscribe(start, 1, Cat(R"(,"id":{"_neq":-)", readers.size() + 1, "}"));
    }
    RunUntilAllIsDelivered();
  }
  const std::vector<Lane*> placed = TidyLanes();
  REQUIRE(placed.size() == 2);
  for (const Lane* lane : placed) CHECK(lane->audience.size() == (lane->kind.overflow ? 192 : 128));
}

void TakeRandomTurn(LanesStage& stage, std::vector<PositionRef>& earlier, Dice& dice) {
  stage.Write(dice);
  earlier.push_back(stage.Now());
  if (stage.readers.empty() || dice.OneIn(8)) {
    const PositionRef start = dice.OneIn(3) ? stage.Now() : dice.Pick(earlier);
    stage.Subscribe(start, dice.OneIn(2) ? std::optional<int64_t>(dice.Below(3)) : std::nullopt);
  }
  if (dice.OneIn(4)) {
    Member& member = *dice.Pick(stage.readers).member;
    Must(stage.stream->SetPaused(member, dice.OneIn(3)));
  }
  if (dice.OneIn(2)) stage.PlaceWhoeverMayGoOn();
  if (dice.OneIn(2)) stage.ReadLive(/*crowded=*/dice.OneIn(10));
  for (Lane* lane : stage.TidyLanes()) {
    const size_t page_size = 1 + dice.Below(6);
    if (dice.OneIn(2)) stage.CatchUp(*lane, page_size, /*attach=*/dice.OneIn(4));
    if (!dice.OneIn(3)) stage.Match(*lane);
  }
  for (size_t batches = dice.Below(10); batches > 0; --batches) stage.Consume(!dice.OneIn(12));
}

TEST_CASE("however lanes split and merge, each position is exact and each change arrives once") {
  ForEachSeed(25, [](Dice& dice) {
    LanesStage stage;
    std::vector<PositionRef> earlier;
    for (int turn = 0; turn < 100; ++turn) {
      TakeRandomTurn(stage, earlier, dice);
      const LanesStage::Reader& reader = dice.Pick(stage.readers);
      stage.RequireIsAt(reader, *stage.stream->PositionOf(*reader.member));
    }
    for (const auto& reader : stage.readers) Must(stage.stream->SetPaused(*reader.member, false));
    stage.RunUntilAllIsDelivered();
    for (const auto& reader : stage.readers) stage.RequireIsAt(reader, *stage.Now());
    REQUIRE(stage.TidyLanes().size() <= 2);
  });
}

}  // namespace
}  // namespace pgrt::internal
