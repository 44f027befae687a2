#include "unit/samples.h"

#include <map>

#include "filter/draft.h"

namespace pgrt::internal {

void ForEachSeed(uint64_t rounds, const std::function<void(Dice&)>& play) {
  for (uint64_t seed = test::FirstSeed(); seed < test::FirstSeed() + rounds; ++seed) {
    INFO("PGRT_TEST_SEED=", seed);
    Dice dice(seed);
    play(dice);
  }
}

const TableRef& SampleTable() {
  static const auto table = std::make_shared<const Table>(Table::Parse(1, Must(Json::Parse(R"({
    "name": "public.sample", "key": ["id"], "columns": [
      {"name": "id", "number": 1, "type": "integer", "kind": "int4", "captured": true},
      {"name": "a", "number": 2, "type": "integer", "kind": "int4", "captured": true},
      {"name": "b", "number": 3, "type": "integer", "kind": "int4", "captured": true},
      {"name": "s", "number": 4, "type": "text", "kind": "text", "captured": true}]})"))));
  return table;
}

Filter SampleFilter(const SubscriptionSpec& spec) {
  static std::map<std::string, ShapeRef> shapes;
  const Condition condition = Must(Condition::Parse(spec.condition));
  FilterDraft draft(spec, condition, SampleTable());
  Must(draft.Bind());
  if (!draft.unread().empty()) test::Fail("only Postgres can read a value of " + spec.condition);
  ShapeRef& shape = shapes[draft.key()];
  if (!shape) shape = draft.FinishShape();
  return {shape, draft.FinishOperands(*shape)};
}

ViewerRef SampleViewer(const std::string& role) {
  auto access = std::make_shared<Access>();
  access->role = role;
  access->table = SampleTable();
  return std::make_shared<const Viewer>(Viewer{Identity(role), std::move(access)});
}

PositionRef Before(uint64_t xid) { return Share({.base = {.xmax = xid}}); }

PageRef PageOf(const std::vector<SampleChange>& changes) {
  std::vector<Event> events;
  for (const SampleChange& change : changes) {
    const Event::Type with_before =
        change.after.empty() ? Event::Type::kDelete : Event::Type::kUpdate;
    events.push_back({.id = change.id,
                      .xid = change.xid,
                      .table_id = SampleTable()->id,
                      .type = change.before.empty() ? Event::Type::kInsert : with_before,
                      .before = {.text = change.before},
                      .after = {.text = change.after}});
  }
  return PageParser().Parse(std::move(events));
}

StretchRef Inserting(uint64_t xid, const std::vector<std::string>& rows) {
  std::vector<SampleChange> changes;
  changes.reserve(rows.size());
  for (const std::string& row : rows) {
    changes.push_back({static_cast<int64_t>(100 * xid + changes.size()), xid, row});
  }
  const PositionRef to = Before(xid + 1);
  return std::make_shared<const Stretch>(Stretch{Before(xid), to, to->base, PageOf(changes)});
}

void History::Step(Dice& dice) {
  std::vector<uint64_t>& running = now_.running;
  if (running.size() <= dice.Below(4)) {
    running.push_back(now_.xmax++);
  } else {
    running.erase(running.begin() + static_cast<ptrdiff_t>(dice.Below(running.size())));
  }
}

}  // namespace pgrt::internal
