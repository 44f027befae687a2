#ifndef PGRT_FILTER_INDEX_H_
#define PGRT_FILTER_INDEX_H_

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "base/json.h"
#include "filter/index_keys.h"
#include "log/page.h"

namespace pgrt::internal {

// One distinct filter in an index.
struct Entry {
  static constexpr uint32_t kNone = std::numeric_limits<uint32_t>::max();

  // Null once it has been removed for good.
  const Filter* filter = nullptr;
  // Whatever its owner knows it by.
  uint32_t number = 0;
  // Its place in its bucket, if it is in only one.
  uint32_t place = 0;
  // While a page is being matched: its latest hit.
  uint32_t last_hit = kNone;
};

// Finds the filters of one table that an image could match, by their keys. The cost grows with the
// distinct signatures, not with the filters. For one thread at a time.
class Index {
 public:
  using Bucket = absl::InlinedVector<Entry*, 2>;

  bool empty() const { return shelves_.empty(); }
  // An entry is removed with the reach that it was added with.
  void Add(Entry& entry, const Reach* reach = nullptr);
  void Remove(Entry& entry, const Reach* reach = nullptr);
  // Whether an image that leads to this filter may lead to as many as `count` others by one key.
  bool HasAlike(const Filter& filter, size_t count) const;

  // The filters of one signature. It has an ordered part or not, so one of the two maps is empty.
  struct Shelf {
    absl::flat_hash_map<uint64_t, Bucket> by_hash;
    absl::btree_map<std::pair<uint64_t, uint64_t>, Bucket> by_hash_and_low;
  };

  // Where some of an image's candidates are. Working this out ahead of `Find` lets the memory be
  // fetched meanwhile. Valid until the index changes.
  struct Lookup {
    // Adds buckets to `found`. An entry may be in several.
    void Find(std::vector<const Bucket*>& found) const;

    const Shelf* shelf;
    // Without one, all the buckets.
    std::optional<uint64_t> hash = std::nullopt;
    Span lows = {};
  };

  // Works out the lookups for images of one layout. Valid until the index changes.
  class Prober {
   public:
    Prober(const Index& index, const Layout& layout);

    void AddLookups(const Image& image, std::vector<Lookup>& lookups);

   private:
    // A part that one or more probes share, and its hashes for the present image.
    struct Hashed {
      uint32_t column = 0;
      const HashedPart* part = nullptr;
      absl::InlinedVector<uint64_t, 1> hashes = {};
      // Then the value is too large or too odd to look into, and may have any.
      bool unknown = false;
    };
    struct Probe {
      const Shelf* shelf = nullptr;
      const OrderedPart* ordered = nullptr;
      uint32_t ordered_column = 0;
      // Indexes into `parts_`.
      absl::InlinedVector<uint32_t, 4> parts = {};
      // Whether the layout lacks one of the columns.
      bool lacking = false;
    };

    void HashParts(const Image& image);
    void HashContents(std::string_view json, Hashed& hashed);
    // Nothing if no span can meet the image's value.
    std::optional<Span> LowsFor(const Probe& probe, const Image& image);
    // Leaves each combination of its parts' hashes in `combined_`. False if there are too many.
    bool CombineHashes(const Probe& probe);

    std::vector<Hashed> parts_;
    std::vector<Probe> probes_;
    std::string scratch_;
    // Of the column in hand, once a part has needed it.
    std::optional<absl::StatusOr<Json>> document_;
    std::vector<uint64_t> combined_;
  };

  void AddLookupsOfAll(std::vector<Lookup>& lookups) const;

 private:
  // Filters without an indexable term are under no parts at all.
  std::map<Signature, Shelf> shelves_;
};

}  // namespace pgrt::internal

#endif  // PGRT_FILTER_INDEX_H_
