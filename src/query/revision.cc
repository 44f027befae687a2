#include "query/revision.h"

#include <algorithm>

#include "query/net_changes.h"
#include "query/plan_sql.h"

namespace pgrt::internal {
namespace {

bool Keeps(const Event& change, const std::optional<std::vector<std::string>>& columns) {
  return columns && change.op() == Op::kUpdate &&
         std::none_of(columns->begin(), columns->end(),
                      [&](const std::string& column) { return change.Changed(column); });
}

bool HasNullIn(const Columns& columns, const Image& image) {
  return std::any_of(columns.begin(), columns.end(),
                     [&](const Column* column) { return image.Find(column->name) == "null"; });
}

const Image& SideOf(const Touch& touch, bool after) {
  return after ? touch.change->after : touch.change->before;
}

Verdict VerdictOn(const Touch& touch, bool after) { return after ? touch.after : touch.before; }

}  // namespace

bool IsIrrelevant(const Plan::Node& node, const Event& change) {
  return Keeps(change, node.used_columns);
}

std::vector<std::string> RowLookup::Values() const {
  std::vector<std::string> values = Json::Parse(which).value_or(Json()).strings();
  // A link begins with its node.
  if (node != 0 && !values.empty()) values.erase(values.begin());
  return values;
}

void Revision::Add(const Touch& touch) {
  if (needs_refresh_) return;
  if (std::max(touch.before, touch.after) >= Verdict::kLacking) {
    needs_refresh_ = true;
  } else if (touch.node != 0) {
    ReviseRelated(touch);
  } else if (plan_.root().path != Plan::Path::kKey && plan_.level != Level::kInProcess) {
    needs_refresh_ = PresenceOf(touch, true) != Presence::kAbsent ||
                     PresenceOf(touch, false) != Presence::kAbsent;
  } else if (plan_.aggregate) {
    ReviseGroups(touch);
  } else {
    ReviseRow(touch);
  }
}

Revision::Presence Revision::PresenceOf(const Touch& touch, bool after) {
  const Verdict by_condition = VerdictOn(touch, after);
  if (by_condition == Verdict::kNo) return Presence::kAbsent;
  const Source& source = *plan_.root().source;
  std::optional<bool> visible;
  if (!source.access->row_security) {
    visible = true;
  } else if (verdicts_ != nullptr) {
    const Image& image = SideOf(touch, after);
    std::optional<std::string> its_case = Verdicts::CaseOf(source, image);
    if (its_case) visible = verdicts_->IsVisible(*its_case);
    if (its_case && !visible && after && !IsMereTouch(*touch.change)) {
      unjudged_.emplace(*std::move(its_case), &image);
    }
  }
  if (visible.has_value() && !*visible) return Presence::kAbsent;
  const bool is_sure = plan_.trusts_images && visible && by_condition == Verdict::kYes &&
                       !IsMereTouch(*touch.change);
  return is_sure ? Presence::kPresent : Presence::kUnknown;
}

void Revision::ReviseRow(const Touch& touch) {
  const Event& change = *touch.change;
  if (plan_.level != Level::kInProcess && ReviseInPlace(change)) return;
  for (const bool after : {false, true}) {
    if (VerdictOn(touch, after) == Verdict::kNo) continue;
    const Versions::Place* const place = versions_.PlaceOf(plan_, SideOf(touch, after));
    if (place == nullptr) {
      needs_refresh_ = true;
    } else if (!plan_.trusts_images || IsMereTouch(change)) {
      LookUp(0, place->key);
    } else if (!after) {
      // Another change may have brought a row with that key.
      patch_.try_emplace(place->key);
    } else if (!IsBeyond(plan_, held_, place->order)) {
      const Presence presence = PresenceOf(touch, true);
      if (presence == Presence::kPresent && plan_.nodes.size() == 1) {
        Arrive(versions_.RowOf(plan_, change.after));
      } else if (presence != Presence::kAbsent) {
        LookUp(0, place->key);
      }
    }
  }
}

bool Revision::ReviseInPlace(const Event& change) {
  const Plan::Node& root = plan_.root();
  if (!plan_.trusts_images || IsMereTouch(change) || !Keeps(change, root.deciding_columns) ||
      (root.source->access->row_security && !root.source->verdicts_last)) {
    return false;
  }
  const Versions::Place* const place = versions_.PlaceOf(plan_, change.after);
  if (place == nullptr) return false;
  const RowRef* const before = held_.Find(plan_, place->key);
  if (before == nullptr) return held_.complete;
  if (!root.includes.empty()) return false;
  std::optional<Row> row = MakeRow(plan_, change.after);
  if (row) row->links = (*before)->links;
  Arrive(Store(std::move(row)));
  return true;
}

void Revision::ReviseGroups(const Touch& touch) {
  for (const bool after : {false, true}) {
    const Presence presence = PresenceOf(touch, after);
    if (presence == Presence::kAbsent) continue;
    const Image& image = SideOf(touch, after);
    const Versions::Place* const group = versions_.PlaceOf(plan_, image);
    if (group && presence == Presence::kPresent && plan_.level == Level::kInProcess) {
      needs_refresh_ |= !tallies_.Count(plan_, group->key, image, after);
    } else if (group && !plan_.key.empty() && !HasNullIn(plan_.key, image)) {
      LookUp(0, group->key);
    } else {
      needs_refresh_ = true;
    }
  }
}

template <typename Visit>
void Revision::ForEachHeldWith(const std::string& link, const Visit& visit) const {
  const uint64_t hash = HashLink(link);
  for (const RowRef& row : held_.rows) {
    if (std::binary_search(row->links.begin(), row->links.end(), hash)) visit(*row);
  }
}

void Revision::ReviseRelated(const Touch& touch) {
  const Plan::Node& node = plan_.nodes[touch.node];
  for (const bool after : {false, true}) {
    if (VerdictOn(touch, after) == Verdict::kNo) continue;
    const Image& image = SideOf(touch, after);
    if (node.path == Plan::Path::kNone || !KeyOf(node.own_columns, image)) {
      needs_refresh_ = true;
      return;
    }
    std::string link = LinkOf(touch.node, node.own_columns, image);
    if (link.empty()) continue;
    if (node.path == Plan::Path::kJoin) {
      // If such rows only let others in, the loss of one matters only to those that are held.
      bool matters = after || !node.only_admits;
      if (!matters) ForEachHeldWith(link, [&](const Row&) { matters = true; });
      if (matters) LookUp(touch.node, std::move(link));
      continue;
    }
    ForEachHeldWith(link, [&](const Row& row) {
      if (plan_.root().path != Plan::Path::kKey) needs_refresh_ = true;
      LookUp(0, row.key);
    });
  }
}

RowRef Revision::Store(std::optional<Row> row) {
  return row ? versions_.store().Add(*std::move(row)) : RowRef();
}

void Revision::Arrive(const RowRef& row) {
  needs_refresh_ |= !row;
  if (row) patch_[row->key] = row;
}

void Revision::LookUp(size_t node, std::string which) {
  constexpr size_t kAlwaysCheaperThanRefresh = 16;
  lookups_.insert({node, std::move(which)});
  needs_refresh_ |= lookups_.size() > std::max(kAlwaysCheaperThanRefresh, held_.rows.size() / 2);
}

void Revision::Answer(const RowLookup& lookup, std::span<const Event> rows) {
  if (lookup.node == 0) {
    patch_[lookup.which] = {};
  } else {
    ForEachHeldWith(lookup.which, [&](const Row& row) { patch_[row.key] = {}; });
  }
  for (const Event& selected : rows) looked_up_.push_back(Store(MakeRow(plan_, selected.after)));
}

std::optional<HeldRows> Revision::Finish(Extent extent) {
  // Last, as a row may have gone from one link to another.
  for (const RowRef& row : looked_up_) Arrive(row);
  if (needs_refresh_ ||
      (plan_.aggregate && !tallies_.AddTo(patch_, plan_, held_, versions_.store()))) {
    return std::nullopt;
  }
  return patch_.empty() ? held_ : ApplyPatch(plan_, held_, patch_, extent);
}

}  // namespace pgrt::internal
