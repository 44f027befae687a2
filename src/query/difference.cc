#include "query/difference.h"

#include <algorithm>
#include <limits>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"

namespace pgrt::internal {
namespace {

constexpr size_t kNowhere = std::numeric_limits<size_t>::max();

// Most results are a screenful, and are compared without allocating or hashing.
constexpr size_t kScreenful = 64;
using Places = absl::InlinedVector<size_t, kScreenful>;
using Flags = absl::InlinedVector<bool, kScreenful>;

// For each row of `after`, the place in `before` of the row with its key, or kNowhere.
Places FindPlaces(std::span<const RowRef> before, std::span<const RowRef> after) {
  Places places(after.size(), kNowhere);
  if (before.size() <= kScreenful) {
    for (size_t row = 0; row < after.size(); ++row) {
      const auto has_key = [&](const RowRef& other) { return other->key == after[row]->key; };
      auto found = std::find(before.begin(), before.end(), after[row]);
      if (found == before.end()) found = std::find_if(before.begin(), before.end(), has_key);
      if (found != before.end()) places[row] = static_cast<size_t>(found - before.begin());
    }
    return places;
  }
  absl::flat_hash_map<absl::string_view, size_t> place_of;
  place_of.reserve(before.size());
  for (size_t place = 0; place < before.size(); ++place) place_of[before[place]->key] = place;
  for (size_t row = 0; row < after.size(); ++row) {
    const auto found = place_of.find(after[row]->key);
    if (found != place_of.end()) places[row] = found->second;
  }
  return places;
}

// Takes for each row of `after` its place before, or kNowhere if it cannot stay there. Says which
// do stay: as many as are in their old order.
Flags LongestRunInOrder(const Places& places) {
  // The rows with which the best runs of each length end, and each row's predecessor in its run.
  Places ends;
  Places previous(places.size(), kNowhere);
  for (size_t row = 0; row < places.size(); ++row) {
    if (places[row] == kNowhere) continue;
    auto* const end = std::partition_point(
        ends.begin(), ends.end(), [&](size_t other) { return places[other] < places[row]; });
    if (end != ends.begin()) previous[row] = end[-1];
    if (end == ends.end()) {
      ends.push_back(row);
    } else {
      *end = row;
    }
  }
  Flags stays(places.size());
  for (size_t row = ends.empty() ? kNowhere : ends.back(); row != kNowhere; row = previous[row]) {
    stays[row] = true;
  }
  return stays;
}

}  // namespace

size_t TrimEqualEnds(std::span<const RowRef>& before, std::span<const RowRef>& after) {
  const auto first = static_cast<size_t>(
      std::mismatch(before.begin(), before.end(), after.begin(), after.end()).first -
      before.begin());
  before = before.subspan(first);
  after = after.subspan(first);
  while (!before.empty() && !after.empty() && before.back() == after.back()) {
    before = before.first(before.size() - 1);
    after = after.first(after.size() - 1);
  }
  return first;
}

std::vector<RowChange> Difference(std::span<const RowRef> before, std::span<const RowRef> after) {
  const size_t first = TrimEqualEnds(before, after);

  const Places came_from = FindPlaces(before, after);
  Places unchanged_from(after.size(), kNowhere);
  // Whether each row of `before` is still in the consumer's list, at its old place.
  Flags in_place(before.size());
  for (size_t row = 0; row < after.size(); ++row) {
    const size_t place = came_from[row];
    if (place == kNowhere) continue;
    in_place[place] = true;
    if (before[place] == after[row] || before[place]->text == after[row]->text) {
      unchanged_from[row] = place;
    }
  }

  std::vector<RowChange> changes;
  for (size_t place = 0; place < before.size(); ++place) {
    if (!in_place[place]) changes.push_back({&*before[place], nullptr, 0});
  }
  // Each row is put right after the one before it in `after`. Ahead of that point the list has all
  // earlier rows of `after`, and also those that have yet to be moved from before the last row that
  // stayed.
  const Flags stays = LongestRunInOrder(unchanged_from);
  size_t passed = 0;
  size_t yet_to_move = 0;
  for (size_t row = 0; row < after.size(); ++row) {
    const size_t place = came_from[row];
    if (stays[row]) {
      for (; passed < place; ++passed) yet_to_move += in_place[passed] ? 1 : 0;
      ++passed;
      continue;
    }
    if (place != kNowhere) {
      in_place[place] = false;
      if (place < passed) --yet_to_move;
    }
    changes.push_back({place == kNowhere ? nullptr : &*before[place], &*after[row],
                       static_cast<uint32_t>(first + row + yet_to_move)});
  }
  return changes;
}

}  // namespace pgrt::internal
