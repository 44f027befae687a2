#include "query/net_changes.h"

#include <algorithm>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"

namespace pgrt::internal {
namespace {

bool HaveSameExactValues(const Image& a, const Image& b) {
  if (a.exact_values == nullptr || b.exact_values == nullptr) {
    return a.exact_values == b.exact_values;
  }
  return *a.exact_values == *b.exact_values;
}

// Changes, of which each may yet be continued by one that begins with the version it ends with.
class Chains {
 public:
  void Add(const Event& event) {
    const std::optional<size_t> earlier = TakeEndingWith(event.before, changes_.size());
    if (earlier) {
      changes_[*earlier].after = event.after;
      KeepTouch(changes_[*earlier], event.before);
    } else {
      changes_.push_back(event);
    }
    if (event.after.present()) {
      by_end_[ToAbsl(event.after.text)].push_back(earlier.value_or(changes_.size() - 1));
    }
  }

  // A trigger can change a row again before its first change is logged.
  void JoinThoseOutOfOrder() {
    for (size_t later = 0; later < changes_.size(); ++later) {
      Event& change = changes_[later];
      while (const std::optional<size_t> earlier = TakeEndingWith(change.before, later)) {
        const Image met = std::exchange(change.before, changes_[*earlier].before);
        changes_[*earlier].before = changes_[*earlier].after = {};
        KeepTouch(change, met);
      }
    }
  }

  std::vector<Event> Finish() {
    std::erase_if(changes_, [](const Event& change) { return !change.has_row(); });
    return std::move(changes_);
  }

 private:
  // Equal images do not prove equal rows: JSON's null and SQL's look alike.
  static void KeepTouch(Event& change, const Image& cancelled) {
    if (!change.has_row()) change.before = change.after = cancelled;
  }

  std::optional<size_t> TakeEndingWith(const Image& version, size_t except) {
    const auto found = version.present() ? by_end_.find(ToAbsl(version.text)) : by_end_.end();
    if (found == by_end_.end()) return std::nullopt;
    auto* const match =
        std::find_if(found->second.begin(), found->second.end(), [&](size_t change) {
          return change != except && HaveSameExactValues(changes_[change].after, version);
        });
    if (match == found->second.end()) return std::nullopt;
    const size_t change = *match;
    found->second.erase(match);
    return change;
  }

  std::vector<Event> changes_;
  absl::flat_hash_map<absl::string_view, absl::InlinedVector<size_t, 1>> by_end_;
};

}  // namespace

std::vector<Event> NetChanges(const std::vector<Event>& events) {
  if (events.size() < 2) return events;
  Chains chains;
  for (const Event& event : events) chains.Add(event);
  chains.JoinThoseOutOfOrder();
  return chains.Finish();
}

}  // namespace pgrt::internal
