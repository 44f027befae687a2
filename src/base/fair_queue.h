#ifndef PGRT_BASE_FAIR_QUEUE_H_
#define PGRT_BASE_FAIR_QUEUE_H_

#include <cstddef>
#include <list>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace pgrt::internal {

// A queue in which owners take turns, one item each, so that an owner with very many items delays
// another's by no more than one. Each owner's items keep their order. For one thread at a time.
template <typename Owner, typename Item>
class FairQueue {
 public:
  struct Popped {
    Owner owner;
    Item item;
  };

  bool empty() const { return turns_.empty(); }
  size_t SizeOf(const Owner& owner) const {
    const auto found = line_of_.find(owner);
    return found == line_of_.end() ? 0 : found->second->items.size();
  }

  void Push(const Owner& owner, Item item) {
    LineOf(owner, turns_.end()).items.push_back(std::move(item));
  }

  // Returns an item that was popped but not served. If its owner has no others, it is next.
  void PutBack(const Owner& owner, Item item) {
    LineOf(owner, turns_.begin()).items.push_front(std::move(item));
  }

  // The first item of the next owner that `may_go`. Those passed over keep their turn.
  template <typename MayGo>
  std::optional<Popped> Pop(const MayGo& may_go) {
    for (auto line = turns_.begin(); line != turns_.end(); ++line) {
      if (!may_go(line->owner)) continue;
      Popped popped{line->owner, std::move(line->items.front())};
      line->items.pop_front();
      if (line->items.empty()) {
        line_of_.erase(line->owner);
        turns_.erase(line);
      } else {
        turns_.splice(turns_.end(), turns_, line);
      }
      return popped;
    }
    return std::nullopt;
  }
  std::optional<Popped> Pop() {
    return Pop([](const Owner&) { return true; });
  }

  // All of an owner's items, in order.
  std::list<Item> Remove(const Owner& owner) {
    const auto found = line_of_.extract(owner);
    if (!found) return {};
    std::list<Item> items = std::move(found.mapped()->items);
    turns_.erase(found.mapped());
    return items;
  }

 private:
  struct Line {
    Owner owner;
    std::list<Item> items = {};
  };
  using Turn = typename std::list<Line>::iterator;

  Line& LineOf(const Owner& owner, Turn turn_if_new) {
    const auto found = line_of_.try_emplace(owner);
    if (found.second) found.first->second = turns_.insert(turn_if_new, Line{owner});
    return *found.first->second;
  }

  std::list<Line> turns_;
  absl::flat_hash_map<Owner, Turn> line_of_;
};

}  // namespace pgrt::internal

#endif  // PGRT_BASE_FAIR_QUEUE_H_
