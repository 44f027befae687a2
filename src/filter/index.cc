#include "filter/index.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "catalog/containers.h"
#include "filter/evaluate.h"

namespace pgrt::internal {
namespace {

// For one image and one signature. Beyond it, all the signature's filters are tried.
constexpr size_t kMostLookups = 10'000;

Index::Bucket& BucketOf(Index::Shelf& shelf, const IndexKey& key) {
  return key.signature.ordered ? shelf.by_hash_and_low[{key.hash, key.low}]
                               : shelf.by_hash[key.hash];
}

// Calls `visit` with each of a lookup's buckets, until that returns false.
template <typename Visit>
void VisitBuckets(const Index::Shelf& shelf, uint64_t hash, Span lows, const Visit& visit) {
  if (shelf.by_hash_and_low.empty()) {
    const auto found = shelf.by_hash.find(hash);
    if (found != shelf.by_hash.end()) visit(found->second);
    return;
  }
  const std::pair last(hash, lows.high);
  auto next = shelf.by_hash_and_low.lower_bound({hash, lows.low});
  while (next != shelf.by_hash_and_low.end() && next->first <= last && visit(next->second)) ++next;
}

}  // namespace

void Index::Add(Entry& entry, const Reach* reach) {
  for (const IndexKey& key : KeysOf(*entry.filter, reach)) {
    Bucket& bucket = BucketOf(shelves_[key.signature], key);
    entry.place = static_cast<uint32_t>(bucket.size());
    bucket.push_back(&entry);
  }
}

void Index::Remove(Entry& entry, const Reach* reach) {
  for (const IndexKey& key : KeysOf(*entry.filter, reach)) {
    Shelf& shelf = shelves_[key.signature];
    Bucket& bucket = BucketOf(shelf, key);
    const bool known = entry.place < bucket.size() && bucket[entry.place] == &entry;
    auto* place = known ? &bucket[entry.place] : std::find(bucket.begin(), bucket.end(), &entry);
    *place = bucket.back();
    (*place)->place = static_cast<uint32_t>(place - bucket.begin());
    bucket.pop_back();
    if (!bucket.empty()) continue;
    shelf.by_hash.erase(key.hash);
    shelf.by_hash_and_low.erase({key.hash, key.low});
    if (shelf.by_hash.empty() && shelf.by_hash_and_low.empty()) shelves_.erase(key.signature);
  }
}

bool Index::HasAlike(const Filter& filter, size_t count) const {
  const std::vector<IndexKey> keys = KeysOf(filter, nullptr);
  return std::any_of(keys.begin(), keys.end(), [&](const IndexKey& key) {
    const auto shelf = shelves_.find(key.signature);
    if (shelf == shelves_.end()) return false;
    const uint64_t width = key.signature.ordered ? key.signature.ordered->width : 0;
    const Span near = {key.low - std::min(key.low, width), key.low + std::min(~key.low, width)};
    size_t alike = 0;
    VisitBuckets(shelf->second, key.hash, near,
                 [&](const Bucket& bucket) { return (alike += bucket.size()) < count; });
    return alike >= count;
  });
}

void Index::Lookup::Find(std::vector<const Bucket*>& found) const {
  if (hash) {
    return VisitBuckets(*shelf, *hash, lows, [&](const Bucket& bucket) {
      found.push_back(&bucket);
      return true;
    });
  }
  for (const auto& bucket : shelf->by_hash) found.push_back(&bucket.second);
  for (const auto& bucket : shelf->by_hash_and_low) found.push_back(&bucket.second);
}

Index::Prober::Prober(const Index& index, const Layout& layout) {
  // Sorted, so that the parts of one column are neighbours.
  const auto less = [](const HashedPart* a, const HashedPart* b) { return *a < *b; };
  std::map<const HashedPart*, uint32_t, decltype(less)> places(less);
  for (const auto& shelf : index.shelves_) {
    for (const HashedPart& part : shelf.first.hashed) {
      places.try_emplace(&part, layout.IndexOf(part.column));
    }
  }
  for (auto& [part, place] : places) {
    if (place == Layout::kAbsent) continue;
    Hashed& hashed = parts_.emplace_back();
    hashed.column = place;
    hashed.part = part;
    place = static_cast<uint32_t>(parts_.size() - 1);
  }
  for (const auto& [signature, shelf] : index.shelves_) {
    Probe& probe = probes_.emplace_back();
    probe.shelf = &shelf;
    for (const HashedPart& part : signature.hashed) probe.parts.push_back(places.at(&part));
    if (signature.ordered) {
      probe.ordered = &*signature.ordered;
      probe.ordered_column = layout.IndexOf(signature.ordered->column);
    }
    probe.lacking = probe.ordered_column == Layout::kAbsent ||
                    std::count(probe.parts.begin(), probe.parts.end(), Layout::kAbsent) > 0;
  }
}

void Index::Prober::AddLookups(const Image& image, std::vector<Lookup>& lookups) {
  HashParts(image);
  for (const Probe& probe : probes_) {
    if (probe.lacking || !CombineHashes(probe)) {
      lookups.push_back({probe.shelf});
      continue;
    }
    const std::optional<Span> lows = probe.ordered ? LowsFor(probe, image) : Span();
    if (!lows) continue;
    for (const uint64_t hash : combined_) {
      lookups.push_back({probe.shelf, hash, *lows});
      probe.shelf->by_hash.prefetch(hash);
    }
  }
}

void Index::Prober::HashParts(const Image& image) {
  uint32_t column = Layout::kAbsent;
  std::string_view text;
  for (Hashed& hashed : parts_) {
    if (std::exchange(column, hashed.column) != hashed.column) {
      text = ScalarText(image.values[column], scratch_);
      document_.reset();
    }
    const HashedPart& part = *hashed.part;
    if (part.source >= HashedPart::Source::kElements) {
      HashContents(image.values[column], hashed);
      continue;
    }
    hashed.hashes.resize(1);
    hashed.hashes.front() =
        HashText(part.prefix > 0 ? text.substr(0, part.prefix) : EqualityKey(part.kind, text));
  }
}

void Index::Prober::HashContents(std::string_view json, Hashed& hashed) {
  hashed.hashes.clear();
  hashed.unknown = json.size() > kLongestSearched;
  if (hashed.unknown) return;
  if (hashed.part->source == HashedPart::Source::kElements) {
    const std::optional<Elements> elements = Elements::OfJson(hashed.part->kind, json);
    hashed.unknown = !elements && json != "null";
    if (!elements) return;
    for (const std::string& key : elements->keys) hashed.hashes.push_back(HashText(key));
    return;
  }
  const absl::StatusOr<Json>& document =
      document_ ? *document_ : document_.emplace(Json::Parse(json));
  hashed.unknown = !document.ok();
  if (hashed.unknown) return;
  std::vector<std::string_view> keys;
  AddLeafKeys(*document, hashed.part->path, keys);
  for (const std::string_view key : keys) hashed.hashes.push_back(HashText(key));
}

std::optional<Span> Index::Prober::LowsFor(const Probe& probe, const Image& image) {
  const OrderedPart& part = *probe.ordered;
  const std::string_view json = image.values[probe.ordered_column];
  if (json == "null") return std::nullopt;
  const std::string_view text = ScalarText(json, scratch_);
  if (part.is_range) {
    const std::optional<Range> range = Range::OfLiteral(part.kind, text);
    if (range && range->empty) return std::nullopt;
    return part.BeginningsMeeting(range ? range->OrderKeys() : Span());
  }
  const std::optional<uint64_t> key = OrderKey(part.kind, text);
  return part.BeginningsMeeting(key ? Span{*key, *key} : Span());
}

bool Index::Prober::CombineHashes(const Probe& probe) {
  combined_.assign(1, 0);
  for (const uint32_t place : probe.parts) {
    const Hashed& part = parts_[place];
    const size_t count = combined_.size();
    if (part.unknown || count * part.hashes.size() > kMostLookups) return false;
    combined_.resize(count * part.hashes.size());
    // Backwards, so that the hashes so far are the last to be overwritten.
    for (size_t own = part.hashes.size(); own-- > 0;) {
      for (size_t known = 0; known < count; ++known) {
        combined_[own * count + known] = MixHash(combined_[known], part.hashes[own]);
      }
    }
  }
  return true;
}

void Index::AddLookupsOfAll(std::vector<Lookup>& lookups) const {
  for (const auto& shelf : shelves_) lookups.push_back({&shelf.second});
}

}  // namespace pgrt::internal
