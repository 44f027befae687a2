#include "live/visibilities.h"

#include <algorithm>

namespace pgrt::internal {

void Visibilities::Add(LiveQuery& query) {
  const Plan& plan = *query.plan;
  const std::string settings = query.viewer->identity.SettingsJson();
  for (const Plan::Node& node : plan.nodes) {
    const Source* const source = node.source.get();
    if (source->reads.empty() && !(&node == &plan.root() && plan.remembers_verdicts)) continue;
    const auto placed = groups_.try_emplace(source);
    for (const TableRead& read : source->reads) {
      if (placed.second && read.table_id != 0) readers_[read.table_id].insert(source);
    }
    Group& group = placed.first->second;
    auto found = group.by_settings.find(settings);
    if (found == group.by_settings.end()) {
      auto fresh = std::make_shared<Visibility>(Visibility{source, settings});
      group.unsure.insert(fresh.get());
      found = group.by_settings.emplace(fresh->settings_json, fresh).first;
    }
    if (found->second->queries.insert(&query).second) query.visibilities.push_back(found->second);
  }
}

void Visibilities::Remove(LiveQuery& query) {
  for (const std::shared_ptr<Visibility>& visibility : query.visibilities) {
    visibility->queries.erase(&query);
    if (!visibility->queries.empty()) continue;
    const Source* const source = visibility->source;
    Group& group = groups_.at(source);
    ForgetConcerns(group, *visibility);
    group.unsure.erase(visibility.get());
    group.by_settings.erase(visibility->settings_json);
    if (!group.by_settings.empty()) continue;
    groups_.erase(source);
    for (const TableRead& read : source->reads) {
      readers_[read.table_id].erase(source);
      if (readers_[read.table_id].empty()) readers_.erase(read.table_id);
    }
  }
}

void Visibilities::FindConcerned(int32_t table, const std::vector<Event>* events,
                                 Found& found) const {
  const auto readers = readers_.find(table);
  if (readers == readers_.end()) return;
  for (const Source* source : readers->second) {
    for (size_t read = 0; read < source->reads.size(); ++read) {
      if (source->reads[read].table_id != table) continue;
      FindConcerned(groups_.at(source), *source, read, events, found);
    }
  }
}

void Visibilities::FindConcerned(const Group& group, const Source& source, size_t read,
                                 const std::vector<Event>* events, Found& found) {
  const std::optional<std::vector<uint64_t>> hashes =
      events == nullptr ? std::nullopt : HashChangedConcerns(source.reads, read, *events);
  if (!hashes) {
    for (const auto& entry : group.by_settings) found.insert(entry.second.get());
    return;
  }
  found.insert(group.unsure.begin(), group.unsure.end());
  for (const uint64_t hash : *hashes) {
    for (auto entry = group.by_concern.lower_bound({hash, nullptr});
         entry != group.by_concern.end() && entry->first == hash; ++entry) {
      found.insert(entry->second);
    }
  }
}

void Visibilities::FindAll(Found& found) const {
  for (const auto& group : groups_) {
    for (const auto& entry : group.second.by_settings) found.insert(entry.second.get());
  }
}

void Visibilities::NoteChange(Visibility& visibility, const PositionRef& position) {
  visibility.verdicts.Forget();
  visibility.changed_at = position;
  if (visibility.source->concerns_read_tables) {
    ForgetConcerns(groups_.at(visibility.source), visibility);
  }
}

void Visibilities::ForgetConcerns(Group& group, Visibility& visibility) {
  for (const uint64_t hash : visibility.concerns) group.by_concern.erase({hash, &visibility});
  visibility.concerns = {};
  visibility.has_concerns = false;
  group.unsure.insert(&visibility);
}

void Visibilities::LearnConcerns(const std::shared_ptr<Visibility>& visibility,
                                 std::span<const Event> rows, const Position& position) {
  if (visibility->queries.empty() || visibility->has_concerns) return;
  const bool may_change = visibility->source->concerns_read_tables;
  if (may_change && !visibility->IsUnchangedSince(position)) return;
  Group& group = groups_.at(visibility->source);
  for (const Event& row : rows) {
    visibility->concerns.push_back(HashSelectedConcern(row.after));
    group.by_concern.emplace(visibility->concerns.back(), visibility.get());
  }
  visibility->has_concerns = true;
  if (may_change) {
    untrusted_.push_back(visibility);
  } else {
    group.unsure.erase(visibility.get());
  }
}

void Visibilities::TrustConcerns() {
  for (const std::shared_ptr<Visibility>& visibility : std::exchange(untrusted_, {})) {
    if (visibility->has_concerns) groups_.at(visibility->source).unsure.erase(visibility.get());
  }
}

}  // namespace pgrt::internal
