#ifndef PGRT_QUERY_VERSIONS_H_
#define PGRT_QUERY_VERSIONS_H_

#include <optional>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "query/row.h"

namespace pgrt::internal {

// What the images of one window mean to each plan, worked out once for all the plan's queries. The
// images and the plans must outlive it. For one thread at a time.
class Versions {
 public:
  // Where a version of the root's row belongs.
  struct Place {
    // Of an aggregate: its group.
    std::string key;
    OrderValues order;
  };

  explicit Versions(RowStore& store) : store_(store) {}

  RowStore& store() { return store_; }

  // Null if the image lacks a column.
  const Place* PlaceOf(const Plan& plan, const Image& image) {
    const auto known = places_.try_emplace({&plan, &image});
    std::optional<Place>& place = known.first->second;
    if (known.second) {
      std::optional<std::string> key = KeyOf(plan.key, image);
      std::optional<OrderValues> order = OrderValuesOf(plan, image);
      if (key && order) place = {*std::move(key), *std::move(order)};
    }
    return place ? &*place : nullptr;
  }

  // The same for the row that a plan without relations makes of it.
  RowRef RowOf(const Plan& plan, const Image& image) {
    RowRef& known = rows_[{&plan, &image}];
    if (known) return known;
    std::optional<Row> row = MakeRow(plan, image);
    return row ? known = store_.Add(*std::move(row)) : RowRef();
  }

 private:
  using Key = std::pair<const Plan*, const Image*>;

  RowStore& store_;
  absl::node_hash_map<Key, std::optional<Place>> places_;
  absl::flat_hash_map<Key, RowRef> rows_;
};

}  // namespace pgrt::internal

#endif  // PGRT_QUERY_VERSIONS_H_
