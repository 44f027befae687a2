#ifndef PGRT_FILTER_INDEX_H_
#define PGRT_FILTER_INDEX_H_

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "filter/filter.h"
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

// Finds the filters of one table that an image could match, by hashing the values of their
// equality, IN and LIKE-prefix terms. The cost grows with the sets of columns indexed, not with the
// filters. For one thread at a time.
class Index {
 public:
  using Bucket = absl::InlinedVector<Entry*, 2>;

  // A column's equality key or, if `prefix` is not zero, that many bytes of its text.
  struct Part {
    auto operator<=>(const Part&) const = default;

    std::string column;
    ValueKind kind;
    size_t prefix;
  };

  bool empty() const { return probes_.empty(); }
  void Add(Entry& entry);
  void Remove(Entry& entry);
  // The most filters that would share a bucket with this one.
  size_t CountAlike(const Filter& filter) const;

  using Buckets = absl::flat_hash_map<uint64_t, Bucket>;

  // Where some of an image's candidates are. Working this out ahead of `Find` lets the memory be
  // fetched meanwhile. Valid until the index changes.
  struct Lookup {
    // Adds buckets to `found`. An entry may be in several.
    void Find(std::vector<const Bucket*>& found) const;

    const Buckets* buckets;
    // Without one, all the buckets.
    std::optional<uint64_t> hash;
  };

  // Works out the lookups for images of one layout. Valid until the index changes.
  class Prober {
   public:
    Prober(const Index& index, const Layout& layout);

    void AddLookups(const Image& image, std::vector<Lookup>& lookups);

   private:
    // A part that one or more probes share, and its hash for the present image.
    struct Hashed {
      uint32_t column;
      ValueKind kind;
      size_t prefix;
      uint64_t hash = 0;
    };
    struct Probe {
      const Buckets* buckets;
      // Indexes into `parts_`. Absent if the layout lacks one of the columns.
      std::optional<absl::InlinedVector<uint32_t, 4>> parts;
    };

    std::vector<Hashed> parts_;
    std::vector<Probe> probes_;
    std::string scratch_;
  };

  void AddLookupsOfAll(std::vector<Lookup>& lookups) const;

 private:
  // Filters without an indexable term are under no parts at all.
  std::map<std::vector<Part>, Buckets> probes_;
};

// Whether changes that lack its indexed values cost the filter nothing.
bool IsIndexed(const Filter& filter);

}  // namespace pgrt::internal

#endif  // PGRT_FILTER_INDEX_H_
