// How a live query's rows follow changes in process, against an imagined table.

#include <algorithm>
#include <map>
#include <set>

#include "query/difference.h"
#include "query/net_changes.h"
#include "query/revision.h"
#include "unit/samples.h"

namespace pgrt::internal {
namespace {

struct ImaginedRow {
  std::string Json() const {
    return Cat(R"({"id":)", id, R"(,"a":)", a, R"(,"b":)", b, R"(,"s":""})");
  }

  size_t id;
  size_t a;
  size_t b;
};

class ImaginedTable {
 public:
  const std::map<size_t, ImaginedRow>& rows() const { return rows_; }

  std::multiset<std::string> Texts() const {
    std::multiset<std::string> texts;
    for (const auto& entry : rows_) texts.insert(entry.second.Json());
    return texts;
  }

  // Inserts, updates, moves and deletes. The log may have them in any order.
  PageRef Write(Dice& dice) {
    std::vector<SampleChange> changes(1 + dice.Below(6));
    for (SampleChange& change : changes) {
      ImaginedRow row{dice.Below(14), dice.Below(5), dice.Below(4)};
      if (const auto old = rows_.extract(row.id)) {
        change.before = old.mapped().Json();
        if (dice.OneIn(4)) continue;
        const size_t other = dice.Below(14);
        if (dice.OneIn(4) && !rows_.contains(other)) row.id = other;
      }
      rows_[row.id] = row;
      change.after = row.Json();
    }
    if (dice.OneIn(2)) std::swap(changes[dice.Below(changes.size())], changes.back());
    return PageOf(changes);
  }

 private:
  std::map<size_t, ImaginedRow> rows_;
};

// A query for the rows with b < 3, whose results the caller works out by itself.
class ImaginedQuery {
 public:
  ImaginedQuery(SubscriptionSpec spec, int64_t limit) : limit_(limit) {
    spec.condition = R"({"b": {"_lt": 3}})";
    const LiveSpec live = Must(LiveSpec::Parse(spec, Must(Condition::Parse(spec.condition))));
    auto source = std::make_shared<Source>();
    source->access = SampleViewer()->access;
    source->policy_columns.emplace();
    std::vector<BoundRelation> relations = ListRelations(live);
    relations[0].source = source;
    relations[0].filter = SampleFilter({.condition = spec.condition});
    plan_ = Must(MakePlan(live, relations, Level::kInProcess));
    filter_ = std::move(relations[0].filter);
    REQUIRE(plan_->level == Level::kInProcess);
  }

  void Hold(const std::vector<std::string>& selected) {
    std::vector<RowRef> rows;
    for (size_t i = 0; i < std::min(selected.size(), extent().held); ++i) {
      rows.push_back(store_.Add(
          MakeRow(*plan_, PageOf({{.after = selected[i]}})->events[0].after).value_or(Row())));
    }
    held_ = Must(HoldSelected(*plan_, std::move(rows), extent()));
  }

  // False if it would have to ask Postgres.
  bool Follow(const Page& page) {
    const std::vector<Event> changes = NetChanges(page.events);
    Versions versions(store_);
    Revision revision(*plan_, held_, nullptr, versions);
    const auto judge = [&](const Image& image) {
      return image.present() ? Evaluate(filter_, image) : Verdict::kNo;
    };
    for (const Event& change : changes) {
      if (IsIrrelevant(plan_->root(), change)) continue;
      revision.Add({0, &change, judge(change.before), judge(change.after)});
    }
    std::optional<HeldRows> next;
    if (revision.lookups().empty()) next = revision.Finish(extent());
    if (next) held_ = *next;
    return next.has_value();
  }

  std::vector<std::string> Result() const {
    std::vector<std::string> texts;
    for (const RowRef& row : held_.result()) texts.push_back(row->text);
    return texts;
  }

  size_t stored_rows() const { return store_.size(); }
  size_t held_rows() const { return held_.rows.size(); }

 private:
  Extent extent() const { return {*plan_, limit_, 100}; }

  const int64_t limit_;
  RowStore store_;
  PlanRef plan_;
  Filter filter_;
  HeldRows held_;
};

TEST_CASE("net changes lead from the first state to the last, whatever their order in the log") {
  ForEachSeed(100, [](Dice& dice) {
    ImaginedTable table;
    for (int window = 0; window < 20; ++window) {
      std::multiset<std::string> copy = table.Texts();
      const PageRef page = table.Write(dice);
      std::vector<Event> changes = NetChanges(page->events);
      std::erase_if(changes, IsMereTouch);
      for (const Event& change : changes) {
        if (change.before.present()) REQUIRE(copy.erase(std::string(change.before.text)) == 1);
      }
      for (const Event& change : changes) {
        if (change.after.present()) copy.emplace(change.after.text);
      }
      REQUIRE(copy == table.Texts());
    }
  });
}

TEST_CASE(
    "a window follows changes from their images, and knows when its spare rows have run out") {
  int followed = 0;
  int refilled = 0;
  ForEachSeed(40, [&](Dice& dice) {
    const size_t limit = 1 + dice.Below(3);
    ImaginedTable table;
    ImaginedQuery query({.order_by = R"([{"a": "desc"}])"}, static_cast<int64_t>(limit));
    for (int window = 0; window < 60; ++window) {
      const bool in_process = query.Follow(*table.Write(dice));
      std::vector<std::string> truth;
      for (size_t a = 5; a-- > 0;) {
        for (const auto& entry : table.rows()) {
          if (entry.second.a == a && entry.second.b < 3) truth.push_back(entry.second.Json());
        }
      }
      ++(in_process ? followed : refilled);
      if (!in_process) query.Hold(truth);
      truth.resize(std::min(truth.size(), limit));
      REQUIRE(query.Result() == truth);
      REQUIRE(query.stored_rows() == query.held_rows());
    }
  });
  CHECK(refilled > 0);
  CHECK(followed > 10 * refilled);
}

TEST_CASE("counts and sums follow changes from their images, and an empty group leaves") {
  ForEachSeed(40, [](Dice& dice) {
    ImaginedTable table;
    ImaginedQuery query({.aggregate = R"({"group_by": ["a"], "count": true, "sum": ["id"]})"}, 0);
    for (int window = 0; window < 40; ++window) {
      REQUIRE(query.Follow(*table.Write(dice)));
      std::map<size_t, std::pair<size_t, size_t>> groups;
      for (const auto& entry : table.rows()) {
        if (entry.second.b >= 3) continue;
        ++groups[entry.second.a].first;
        groups[entry.second.a].second += entry.first;
      }
      std::vector<std::string> truth;
      truth.reserve(groups.size());
      for (const auto& group : groups) {
        truth.push_back(Cat(R"({"a":)", group.first, R"(,"count":)", group.second.first,
                            R"(,"sum":{"id":)", group.second.second, "}}"));
      }
      REQUIRE(query.Result() == truth);
    }
  });
}

std::vector<RowRef> RandomResult(Dice& dice, RowStore& store) {
  std::vector<RowRef> rows;
  for (size_t key = 0, keys = dice.OneIn(10) ? 120 : 9; key < keys; ++key) {
    if (dice.OneIn(4)) continue;
    const size_t place = dice.OneIn(3) ? dice.Below(rows.size() + 1) : rows.size();
    rows.insert(rows.begin() + static_cast<ptrdiff_t>(place),
                store.Add({Cat(key, dice.OneIn(6) ? "'" : ""), Cat(key)}));
  }
  return rows;
}

TEST_CASE("applying a difference by its indexes gives the new result") {
  ForEachSeed(1000, [](Dice& dice) {
    RowStore store;
    const std::vector<RowRef> before = RandomResult(dice, store);
    const std::vector<RowRef> after = RandomResult(dice, store);
    std::vector<const Row*> copy;
    copy.reserve(before.size());
    for (const RowRef& row : before) copy.push_back(&*row);
    for (const RowChange& change : Difference(before, after)) {
      if (change.before != nullptr) REQUIRE(std::erase(copy, change.before) == 1);
      if (change.after == nullptr) continue;
      REQUIRE(change.index <= copy.size());
      copy.insert(copy.begin() + change.index, change.after);
    }
    REQUIRE(std::equal(copy.begin(), copy.end(), after.begin(), after.end(),
                       [](const Row* held, const RowRef& row) { return held == &*row; }));
    CHECK(Difference(after, after).empty());
  });
}

TEST_CASE("a row that moves past many others is the only one that is sent") {
  RowStore store;
  std::vector<RowRef> before;
  before.reserve(6);
  for (int key = 0; key < 6; ++key) before.push_back(store.Add({Cat(key), Cat(key)}));
  std::vector<RowRef> after = before;
  std::rotate(after.begin(), after.begin() + 1, after.end());
  const std::vector<RowChange> changes = Difference(before, after);
  REQUIRE(changes.size() == 1);
  CHECK(changes[0].after->key == "0");
  CHECK(changes[0].index == 5);
}

}  // namespace

}  // namespace pgrt::internal
