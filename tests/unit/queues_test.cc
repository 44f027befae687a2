#include <deque>
#include <map>
#include <set>

#include "base/fair_queue.h"
#include "deliver/batch_queue.h"
#include "unit/samples.h"

namespace pgrt::internal {
namespace {

std::string DrainLetters(FairQueue<int, char>& queue) {
  std::string letters;
  while (const auto next = queue.Pop()) letters += next->item;
  return letters;
}

TEST_CASE("owners of a fair queue take turns") {
  FairQueue<int, char> queue;
  for (const char letter : {'a', 'b', 'c'}) queue.Push(1, letter);
  queue.Push(2, 'x');
  queue.Push(3, 'y');
  SUBCASE("one item each") { CHECK(DrainLetters(queue) == "axybc"); }
  SUBCASE("one that is passed over keeps its turn") {
    CHECK(queue.Pop([](int owner) { return owner == 3; })->item == 'y');
    CHECK_FALSE(queue.Pop([](int) { return false; }));
    CHECK(DrainLetters(queue) == "axbc");
  }
  SUBCASE("one whose items are removed has no turn") {
    CHECK(queue.Remove(1) == std::list{'a', 'b', 'c'});
    CHECK(queue.Remove(1).empty());
    CHECK(DrainLetters(queue) == "xy");
  }
  SUBCASE("an only item that is put back is next") {
    queue.Pop();
    queue.PutBack(2, queue.Pop()->item);
    CHECK(DrainLetters(queue) == "xybc");
  }
}

TEST_CASE("a fair queue keeps each owner's order, and serves nobody twice while another waits") {
  ForEachSeed(50, [](Dice& dice) {
    FairQueue<size_t, int> queue;
    std::map<size_t, std::deque<int>> waiting;
    // For each owner that waits, those who have been served since its last turn.
    std::map<size_t, std::set<size_t>> served_since;
    for (int step = 0; step < 300; ++step) {
      if (dice.OneIn(2)) {
        const size_t owner = dice.Below(dice.OneIn(2) ? 1 : 5);
        queue.Push(owner, step);
        waiting[owner].push_back(step);
        REQUIRE(queue.SizeOf(owner) == waiting[owner].size());
      } else if (const auto next = queue.Pop()) {
        std::deque<int>& own = waiting.at(next->owner);
        REQUIRE(next->item == own.front());
        own.pop_front();
        if (own.empty()) waiting.erase(next->owner);
        for (const auto& other : waiting) {
          REQUIRE(served_since[other.first].insert(next->owner).second);
        }
        served_since.erase(next->owner);
      }
      REQUIRE(queue.empty() == waiting.empty());
    }
  });
}

PayloadRef RowsOnOwnPage(size_t rows) {
  return MakeInitial(Inserting(1, std::vector<std::string>(rows, R"({"id":1})"))->page, nullptr);
}

TEST_CASE("a batch queue is full from either limit until it is down to half") {
  const PayloadRef one = RowsOnOwnPage(1);
  BatchQueue<int> by_items(4, INT64_MAX);
  for (uint64_t number = 1; number <= 4; ++number) {
    CHECK_FALSE(by_items.full());
    by_items.Push({0, one, number});
  }
  CHECK(by_items.Pop().number == 1);
  CHECK(by_items.full());
  CHECK(by_items.Pop().number == 2);
  CHECK_FALSE(by_items.full());

  BatchQueue<int> by_bytes(INT64_MAX, static_cast<int64_t>(one->page->bytes()));
  by_bytes.Push({0, one, 1});
  CHECK(by_bytes.full());
  by_bytes.Pop();
  CHECK_FALSE(by_bytes.full());
}

TEST_CASE("a batch queue counts a page once, however its payloads are spread") {
  const std::vector<PayloadRef> payloads = {RowsOnOwnPage(1), RowsOnOwnPage(3), RowsOnOwnPage(20),
                                            MakeSignal(BatchKind::kGap, nullptr)};
  ForEachSeed(30, [&](Dice& dice) {
    using Queue = BatchQueue<int>;
    Queue queue(INT64_MAX, INT64_MAX);
    for (uint64_t step = 0; step < 200; ++step) {
      if (queue.empty() || dice.OneIn(2)) {
        queue.Push({0, dice.Pick(payloads), step});
      } else {
        queue.Pop();
      }
      size_t items = 0;
      std::set<PageRef> pages;
      for (size_t place = 0; place < queue.size(); ++place) {
        items += std::max<size_t>(queue[place].payload->items.size(), 1);
        pages.insert(queue[place].payload->page);
      }
      size_t bytes = queue.size() * sizeof(Queue::Entry) + items * sizeof(Payload::Item);
      for (const PageRef& page : pages) bytes += page ? page->bytes() : 0;
      REQUIRE(queue.items() == static_cast<int64_t>(items));
      REQUIRE(queue.bytes() == static_cast<int64_t>(bytes));
    }
  });
}

}  // namespace
}  // namespace pgrt::internal
