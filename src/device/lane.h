#ifndef PGRT_DEVICE_LANE_H_
#define PGRT_DEVICE_LANE_H_

#include <map>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/inlined_vector.h"
#include "deliver/subscriber.h"
#include "match/matcher.h"

namespace pgrt::internal {

class Lane;

// A lane's subscribers with one and the same filter.
struct Group : Entry {
  Lane* lane = nullptr;
  absl::InlinedVector<Subscriber*, 2> members;
};

// One cursor over the log, and the subscribers that share its pages. Each of them has had all that
// the cursor has, and skips what its own floor has had beyond that. For the worker alone.
class Lane {
 public:
  // What is known about one of the shapes in the lane.
  struct ShapeUse {
    size_t groups = 0;
    // Of the catalog entry that it was last held against.
    uint64_t revision = 0;
    // Its subscribers get this error once they have had what was committed before `doomed_at`.
    absl::Status doom;
    Snapshot doomed_at;
  };

  Lane(PositionRef start, int64_t page_rows) : page_rows(page_rows) { MoveTo(std::move(start)); }
  Lane(const Lane&) = delete;
  Lane& operator=(const Lane&) = delete;
  ~Lane();

  const PositionRef& position() const { return position_; }
  // `upper_id` is the highest id of the window that it is in the middle of, if that is known.
  void MoveTo(PositionRef position, int64_t upper_id = 0);
  int64_t upper_id() const { return upper_id_; }

  // Requires that the subscriber's floor covers the lane's position.
  void Add(Subscriber& subscriber);
  // Leaves the subscriber at rest where it is.
  void Remove(Subscriber& subscriber);
  size_t size() const { return size_; }
  // Those of one shape, or all.
  std::vector<Subscriber*> Members(const Shape* shape = nullptr) const;
  // Whether none of its subscribers could take a batch now.
  bool Blocked() const;

  const FilterSet& filters() const { return filters_; }

  absl::flat_hash_map<const Shape*, ShapeUse> shapes;
  // When each table's shapes were last held against the catalogs. Absent if they have to be.
  std::map<int32_t, Clock::time_point> reviewed_at;
  // When all tables' were.
  Clock::time_point swept_at = Clock::now();
  bool has_doomed = false;
  int64_t page_rows;
  int64_t pages_read = 0;
  // Whether some member may have had all that the lane is about to read.
  bool may_have_members_ahead = false;

 private:
  // Groups are found by their filters.
  struct ByFilter {
    using is_transparent = void;
    static const Filter& Of(const Filter* filter) { return *filter; }
    static const Filter& Of(const std::unique_ptr<Group>& group) { return *group->filter; }

    template <typename Key>
    size_t operator()(const Key& key) const {
      const Filter& filter = Of(key);
      return absl::HashOf(filter.shape.get(), filter.identity.get(),
                          ToAbsl(filter.operands.bytes()));
    }
    template <typename A, typename B>
    bool operator()(const A& a, const B& b) const {
      return Of(a) == Of(b);
    }
  };

  PositionRef position_;
  Cursor cursor_;
  int64_t upper_id_ = 0;
  size_t size_ = 0;
  absl::flat_hash_set<std::unique_ptr<Group>, ByFilter, ByFilter> groups_;
  FilterSet filters_;
  absl::flat_hash_map<const Stream*, size_t> members_by_stream_;
};

}  // namespace pgrt::internal

#endif  // PGRT_DEVICE_LANE_H_
