#include "filter/index.h"

#include <list>
#include <tuple>

#include "base/json.h"
#include "filter/matcher.h"
#include "unit/samples.h"

namespace pgrt::internal {
namespace {

constexpr const char* kSampleTexts[] = {"", "x", "xy", "xyz", "y", "null", "x%", "é\"\n"};
constexpr const char* kSamplePatterns[] = {"x%", "xy%", "x_z", "%y", "x", "x\\%", "é%", "%"};

std::string RandomSampleValue(bool text, Dice& dice) {
  return text ? JsonString(dice.Pick(kSampleTexts)) : Cat(dice.Below(4));
}

std::string RandomSampleTerm(int depth, Dice& dice) {
  const auto two = [&] {
    const std::string first = RandomSampleTerm(depth - 1, dice);
    return Cat("[", first, ",", RandomSampleTerm(depth - 1, dice), "]");
  };
  if (depth > 0 && !dice.OneIn(3)) {
    if (dice.OneIn(6)) return Cat(R"({"_not":)", RandomSampleTerm(depth - 1, dice), "}");
    const char* const op = dice.OneIn(2) ? "_and" : "_or";
    return JsonObject().Raw(op, two()).Finish();
  }
  const bool text = dice.OneIn(3);
  const char* const number = dice.OneIn(2) ? "a" : "b";
  const auto term = [&](const char* op, const std::string& operand) {
    return JsonObject().Raw(text ? "s" : number, JsonObject().Raw(op, operand).Finish()).Finish();
  };
  if (text && dice.OneIn(2)) return term("_like", JsonString(dice.Pick(kSamplePatterns)));
  if (dice.OneIn(3)) {
    std::vector<std::string> values(1 + dice.Below(3));
    for (std::string& value : values) value = RandomSampleValue(text, dice);
    return term("_in", Cat("[", Join(values, ","), "]"));
  }
  static constexpr const char* kOps[] = {"_eq", "_eq",  "_eq", "_eq", "_neq",
                                         "_gt", "_gte", "_lt", "_lte"};
  const char* const op = dice.Pick(kOps);
  return term(op, RandomSampleValue(text, dice));
}

// Now and then a column is NULL, or missing as in a row of an earlier shape of the table.
std::string RandomSampleRow(Dice& dice) {
  JsonObject row;
  for (const std::string_view column : {"a", "b", "s"}) {
    if (dice.OneIn(15)) continue;
    row.Raw(column, dice.OneIn(8) ? "null" : RandomSampleValue(column == "s", dice));
  }
  return row.Finish();
}

struct IndexedFilter {
  Filter filter;
  Entry entry = {};
};

// The event, the filter's number, and the verdicts before and after.
using Finding = std::tuple<uint32_t, uint32_t, Verdict, Verdict>;

std::vector<Finding> FoundByIndex(const FilterSet& filters, const Page& page) {
  std::vector<Finding> found;
  for (uint32_t first = 0; first < page.events.size();) {
    Matches matches;
    Matcher().Match(filters, page, first, matches);
    for (const Hit& hit : matches.hits) {
      found.emplace_back(hit.event, hit.entry->number, hit.before, hit.after);
    }
    first = matches.end;
  }
  std::ranges::sort(found);
  return found;
}

std::vector<Finding> FoundByTryingAll(const std::list<IndexedFilter>& filters, const Page& page) {
  std::vector<Finding> found;
  for (uint32_t event = 0; event < page.events.size(); ++event) {
    for (const IndexedFilter& known : filters) {
      const auto judge = [&](const Image& image) {
        return image.present() ? Evaluate(known.filter, image) : Verdict::kNo;
      };
      const Verdict before = judge(page.events[event].before);
      const Verdict after = judge(page.events[event].after);
      if (before == Verdict::kNo && after == Verdict::kNo) continue;
      found.emplace_back(event, known.entry.number, before, after);
    }
  }
  return found;
}

TEST_CASE("the index finds just what trying every filter finds, as filters come and go") {
  ForEachSeed(15, [](Dice& dice) {
    FilterSet index;
    std::list<IndexedFilter> filters;
    uint32_t added = 0;
    for (int round = 0; round < 4; ++round) {
      std::erase_if(filters, [&](IndexedFilter& known) {
        if (!dice.OneIn(2)) return false;
        index.Remove(known.entry);
        return true;
      });
      while (filters.size() < 40) {
        filters.push_back({SampleFilter({.condition = RandomSampleTerm(3, dice)})});
        filters.back().entry = {.filter = &filters.back().filter, .number = added++};
        index.Add(filters.back().entry);
      }
      std::vector<SampleChange> changes(40);
      for (SampleChange& change : changes) {
        if (!dice.OneIn(4)) change.after = RandomSampleRow(dice);
        if (change.after.empty() || dice.OneIn(2)) change.before = RandomSampleRow(dice);
      }
      const PageRef page = PageOf(changes);
      const std::vector<Finding> truth = FoundByTryingAll(filters, *page);
      REQUIRE_FALSE(truth.empty());
      REQUIRE((FoundByIndex(index, *page) == truth));
    }
  });
}

TEST_CASE("a change meets only the filters that have its values") {
  std::list<IndexedFilter> filters;
  Index index;
  for (uint32_t n = 0; n < 300; ++n) {
    filters.push_back({SampleFilter({.condition = Cat(R"({"a":)", n, R"(,"b":{"_gt":0}})")})});
    filters.back().entry = {.filter = &filters.back().filter, .number = n};
    index.Add(filters.back().entry);
  }
  const PageRef page = PageOf({{.after = R"({"a":42,"b":1})"}});
  const Image& row = page->events.front().after;
  std::vector<Index::Lookup> lookups;
  Index::Prober(index, *row.layout).AddLookups(row, lookups);
  REQUIRE(lookups.size() == 1);
  std::vector<const Index::Bucket*> buckets;
  lookups.front().Find(buckets);
  REQUIRE(buckets.size() == 1);
  REQUIRE(buckets.front()->size() == 1);
  CHECK(buckets.front()->front()->number == 42);

  for (IndexedFilter& known : filters) index.Remove(known.entry);
  CHECK(index.empty());
}

// How many filters the index has a row tried on.
size_t CountCandidates(const Index& index, const std::string& row) {
  const PageRef page = PageOf({{.after = row}});
  const Image& image = page->events.front().after;
  std::vector<Index::Lookup> lookups;
  Index::Prober(index, *image.layout).AddLookups(image, lookups);
  std::vector<const Index::Bucket*> buckets;
  for (const Index::Lookup& lookup : lookups) lookup.Find(buckets);
  size_t count = 0;
  for (const Index::Bucket* bucket : buckets) count += bucket->size();
  return count;
}

struct ThousandFilters {
  explicit ThousandFilters(const std::function<std::string(int)>& condition) {
    for (int n = 0; n < 1000; ++n) {
      filters.push_back({SampleFilter({.condition = condition(n)})});
      filters.back().entry.filter = &filters.back().filter;
      index.Add(filters.back().entry);
    }
  }

  std::list<IndexedFilter> filters;
  Index index;
};

TEST_CASE("a change meets only the ranges that are near its value") {
  const ThousandFilters bands(
      [](int n) { return Cat(R"({"a":{"_gte":)", 10 * n, R"(,"_lt":)", 10 * n + 10, "}}"); });
  CHECK(CountCandidates(bands.index, R"({"a":5003})") == 2);
  CHECK(CountCandidates(bands.index, R"({"a":-1})") == 0);
  CHECK(CountCandidates(bands.index, R"({"a":null})") == 0);
  CHECK(CountCandidates(bands.index, R"({"a":"of another type"})") == 1000);
  CHECK_FALSE(bands.index.HasAlike(bands.filters.back().filter, 10));

  const ThousandFilters above([](int n) { return Cat(R"({"a":{"_gt":)", n, "}}"); });
  CHECK(CountCandidates(above.index, R"({"a":4})") == 5);
  CHECK(above.index.HasAlike(above.filters.front().filter, 1000));
  const ThousandFilters below([](int n) { return Cat(R"({"a":{"_lt":)", n, "}}"); });
  CHECK(CountCandidates(below.index, R"({"a":995})") == 5);
}

TEST_CASE("a filter that is added with a reach meets only the changes within it") {
  IndexedFilter known{SampleFilter({.condition = R"({"b":{"_gt":0}})"})};
  known.entry.filter = &known.filter;
  const Reach reach{{Reach::Choice{{SampleTable()->Find("a"), HashText("7")},
                                   {SampleTable()->Find("s"), HashText("mine")}}}};
  Index index;
  index.Add(known.entry, &reach);
  CHECK(CountCandidates(index, R"({"a":7,"b":1,"s":"x"})") == 1);
  CHECK(CountCandidates(index, R"({"a":8,"b":1,"s":"mine"})") == 1);
  CHECK(CountCandidates(index, R"({"a":8,"b":1,"s":"x"})") == 0);
  CHECK(CountCandidates(index, R"({"a":7,"b":-1,"s":"x"})") == 0);
  index.Remove(known.entry, &reach);
  CHECK(index.empty());
}

}  // namespace
}  // namespace pgrt::internal
