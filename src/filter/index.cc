#include "filter/index.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/hash/hash.h"

namespace pgrt::internal {
namespace {

// Values that an image must have together, each as a part and its hash.
using Conjunction = std::vector<std::pair<Index::Part, uint64_t>>;
// An image that matches meets at least one. An empty conjunction is met by all.
using Alternatives = std::vector<Conjunction>;

// Each length is another lookup for every change.
constexpr size_t kMaxPrefix = 24;

uint64_t HashText(std::string_view text) { return absl::Hash<absl::string_view>()(ToAbsl(text)); }

uint64_t MixHash(uint64_t hash, uint64_t value) { return hash * 0x9E3779B97F4A7C15U + value; }

bool Narrows(const Alternatives& alternatives) {
  return std::none_of(alternatives.begin(), alternatives.end(),
                      [](const Conjunction& conjunction) { return conjunction.empty(); });
}

Alternatives LeafAlternatives(const Term& term, const Operands& operands) {
  if (term.exact && (term.op == Operator::kEq || term.op == Operator::kIn)) {
    Alternatives alternatives;
    for (const std::string_view key : operands.list(term.slot)) {
      alternatives.push_back({{{term.column->name, term.kind, 0}, HashText(key)}});
    }
    return alternatives;
  }
  if (term.exact && term.op == Operator::kLike) {
    const std::string_view prefix = LikePrefix(operands.at(term.slot)).substr(0, kMaxPrefix);
    if (!prefix.empty())
      return {{{{term.column->name, term.kind, prefix.size()}, HashText(prefix)}}};
  }
  return {{}};
}

Alternatives AlternativesOf(const Term& term, const Operands& operands) {
  if (!IsLogical(term.op)) return LeafAlternatives(term, operands);
  if (term.op == Operator::kNot) return {{}};
  // Of an AND, every single conjunction counts, and the shortest choice among several.
  Conjunction common;
  std::optional<Alternatives> choice;
  Alternatives any;
  for (const Term& child : term.children) {
    Alternatives own = AlternativesOf(child, operands);
    if (term.op == Operator::kOr) {
      if (!Narrows(own)) return {{}};
      any.insert(any.end(), own.begin(), own.end());
    } else if (own.size() == 1) {
      common.insert(common.end(), own.front().begin(), own.front().end());
    } else if (!choice || own.size() < choice->size()) {
      choice = std::move(own);
    }
  }
  if (term.op == Operator::kOr) return any;
  if (!choice) return {common};
  constexpr size_t kEnoughParts = 4;
  common.resize(std::min(common.size(), kEnoughParts));
  for (Conjunction& conjunction : *choice) {
    conjunction.insert(conjunction.end(), common.begin(), common.end());
  }
  return *std::move(choice);
}

using IndexKey = std::pair<std::vector<Index::Part>, uint64_t>;

// Never empty, so that a filter which matches no row is still found for a truncation or a gap.
std::vector<IndexKey> KeysOf(const Filter& filter) {
  std::vector<IndexKey> keys;
  for (Conjunction& conjunction : AlternativesOf(filter.shape->condition, filter.operands)) {
    std::sort(conjunction.begin(), conjunction.end());
    IndexKey& key = keys.emplace_back();
    for (auto& value : conjunction) {
      key.first.push_back(std::move(value.first));
      key.second = MixHash(key.second, value.second);
    }
  }
  // With no parts, every image hashes to zero.
  if (keys.empty()) keys.push_back({{}, 1});
  std::sort(keys.begin(), keys.end());
  keys.erase(std::unique(keys.begin(), keys.end()), keys.end());
  return keys;
}

}  // namespace

void Index::Add(Entry& entry) {
  for (const IndexKey& key : KeysOf(*entry.filter)) {
    Bucket& bucket = probes_[key.first][key.second];
    entry.place = static_cast<uint32_t>(bucket.size());
    bucket.push_back(&entry);
  }
}

void Index::Remove(Entry& entry) {
  for (const IndexKey& key : KeysOf(*entry.filter)) {
    Buckets& buckets = probes_[key.first];
    Bucket& bucket = buckets[key.second];
    const bool known = entry.place < bucket.size() && bucket[entry.place] == &entry;
    auto* place = known ? &bucket[entry.place] : std::find(bucket.begin(), bucket.end(), &entry);
    *place = bucket.back();
    (*place)->place = static_cast<uint32_t>(place - bucket.begin());
    bucket.pop_back();
    if (bucket.empty()) buckets.erase(key.second);
    if (buckets.empty()) probes_.erase(key.first);
  }
}

size_t Index::CountAlike(const Filter& filter) const {
  size_t most = 0;
  for (const IndexKey& key : KeysOf(filter)) {
    const auto probe = probes_.find(key.first);
    if (probe == probes_.end()) continue;
    const auto bucket = probe->second.find(key.second);
    if (bucket != probe->second.end()) most = std::max(most, bucket->second.size());
  }
  return most;
}

void Index::Lookup::Find(std::vector<const Bucket*>& found) const {
  if (!hash) {
    for (const auto& bucket : *buckets) found.push_back(&bucket.second);
  } else if (const auto bucket = buckets->find(*hash); bucket != buckets->end()) {
    found.push_back(&bucket->second);
  }
}

Index::Prober::Prober(const Index& index, const Layout& layout) {
  // Sorted, so that the parts of one column are neighbours.
  std::map<Part, uint32_t> places;
  for (const auto& probe : index.probes_) {
    for (const Part& part : probe.first) places.try_emplace(part, layout.IndexOf(part.column));
  }
  for (auto& [part, place] : places) {
    if (place == Layout::kAbsent) continue;
    parts_.push_back({place, part.kind, part.prefix});
    place = static_cast<uint32_t>(parts_.size() - 1);
  }
  for (const auto& probe : index.probes_) {
    absl::InlinedVector<uint32_t, 4> parts;
    for (const Part& part : probe.first) parts.push_back(places.at(part));
    const bool lacking = std::find(parts.begin(), parts.end(), Layout::kAbsent) != parts.end();
    probes_.push_back({&probe.second, lacking ? std::nullopt : std::optional(std::move(parts))});
  }
}

void Index::Prober::AddLookups(const Image& image, std::vector<Lookup>& lookups) {
  uint32_t column = Layout::kAbsent;
  std::string_view text;
  for (Hashed& part : parts_) {
    if (std::exchange(column, part.column) != part.column) {
      text = ScalarText(image.values[column], scratch_);
    }
    part.hash =
        HashText(part.prefix > 0 ? text.substr(0, part.prefix) : EqualityKey(part.kind, text));
  }
  for (const Probe& probe : probes_) {
    Lookup& lookup = lookups.emplace_back();
    lookup.buckets = probe.buckets;
    if (!probe.parts) continue;
    uint64_t hash = 0;
    for (const uint32_t part : *probe.parts) hash = MixHash(hash, parts_[part].hash);
    lookup.hash = hash;
    probe.buckets->prefetch(hash);
  }
}

void Index::AddLookupsOfAll(std::vector<Lookup>& lookups) const {
  for (const auto& probe : probes_) lookups.push_back({&probe.second, std::nullopt});
}

bool IsIndexed(const Filter& filter) {
  return Narrows(AlternativesOf(filter.shape->condition, filter.operands));
}

}  // namespace pgrt::internal
