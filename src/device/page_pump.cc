#include "device/page_pump.h"

#include <algorithm>

#include "base/prefetch.h"
#include "base/status.h"
#include "deliver/stream.h"

namespace pgrt::internal {
namespace {

// By then its pages are down to one change.
constexpr uint8_t kMaxStrikes = 8;
// An idle table's access is looked at this many times less often than a busy one's.
constexpr int kIdleReviewFactor = 5;

void EndAll(Lane& lane, const Shape& shape, const absl::Status& error) {
  for (Subscriber* member : lane.Members(&shape)) {
    member->stream->End(*member, error);
    lane.Remove(*member);
  }
}

// A group leads to its first member, so it is asked for twice as early.
void PrefetchGroups(std::span<const Hit> coming) {
  if (coming.size() <= 2 * kPrefetchDistance) return;
  Prefetch(static_cast<const Group*>(coming[2 * kPrefetchDistance].entry));
  Prefetch(static_cast<const Group*>(coming[kPrefetchDistance].entry)->members.front());
}

}  // namespace

absl::Status PagePump::Pump(Lane& lane, const ReadReply& reply) {
  const Page& page = *reply.page;
  PGRT_RETURN_IF_ERROR(Review(lane, page));
  Matches matches;
  if (!page.events.empty()) {
    for (const uint64_t image : trials_.TakeUnreadable()) matcher_.NoteUnreadable(image);
    PGRT_RETURN_IF_ERROR(matcher_.Match(lane.filters(), page, matches));
  }
  const bool whole = matches.events == page.events.size();
  Position reached = whole ? reply.End() : reply.After(page.events[matches.events - 1].id);
  const PositionRef end = reached == *lane.position() ? lane.position() : Share(std::move(reached));

  const std::vector<Subscriber*> refused = Distribute(lane, reply, end, matches);
  matches.Unlink();
  SendToTrial(std::move(matches.failed));
  for (Subscriber* subscriber : refused) sidelines_.AwaitRoom(*subscriber);

  lane.MoveTo(end, reply.upper_id);
  ++lane.pages_read;
  AdjustPageRows(lane, reply, matches.events);
  if (lane.has_doomed) EndDoomed(lane);
  context_.monitor().events_read += static_cast<int64_t>(matches.events);
  return absl::OkStatus();
}

std::set<int32_t> PagePump::TablesToReview(const Lane& lane, const Page& page) const {
  const Clock::time_point now = Clock::now();
  const auto older_than = [&](int32_t table, Millis age) {
    const auto reviewed = lane.reviewed_at.find(table);
    return reviewed == lane.reviewed_at.end() || now - reviewed->second > age;
  };
  std::set<int32_t> tables(page.reshaped_tables.begin(), page.reshaped_tables.end());
  const Millis interval = context_.heartbeat_interval();
  int32_t previous = 0;
  for (const Event& event : page.events) {
    if (event.type == Event::Type::kGap ||
        (std::exchange(previous, event.table_id) != event.table_id &&
         older_than(event.table_id, interval))) {
      tables.insert(event.table_id);
    }
  }
  if (now - lane.swept_at > kIdleReviewFactor * interval) {
    for (const int32_t table : lane.filters().table_ids()) {
      if (older_than(table, interval)) tables.insert(table);
    }
  }
  return tables;
}

absl::Status PagePump::Review(Lane& lane, const Page& page) {
  const std::set<int32_t> tables = TablesToReview(lane, page);
  if (tables.empty()) return absl::OkStatus();
  std::set<Catalog::Key> keys;
  std::vector<const Shape*> shapes;
  for (const auto& use : lane.shapes) {
    const Table& table = *use.first->table;
    if (!tables.contains(table.id)) continue;
    keys.emplace(table.id, table.role);
    shapes.push_back(use.first);
  }
  const Clock::time_point now = Clock::now();
  PGRT_RETURN_IF_ERROR(catalog_.Refresh(keys));
  for (const int32_t table : tables) lane.reviewed_at[table] = now;
  if (now - lane.swept_at > kIdleReviewFactor * context_.heartbeat_interval()) lane.swept_at = now;
  for (const Shape* shape : shapes) {
    ReviewShape(lane, *shape, catalog_.Get({shape->table->id, shape->table->role}));
  }
  return absl::OkStatus();
}

void PagePump::ReviewShape(Lane& lane, const Shape& shape, const Catalog::Entry& entry) {
  Lane::ShapeUse& use = lane.shapes[&shape];
  if (entry.locked || std::exchange(use.revision, entry.revision) == entry.revision) return;
  const Table& then = *shape.table;
  const absl::StatusOr<bool> fits =
      entry.table.ok() ? StillFits(shape, **entry.table) : entry.table.status();
  const bool access_changed = entry.table.ok() ? !then.SameAccess(**entry.table)
                                               : then.policy.has_value() || !then.reads_all;

  if (!fits.ok()) {
    // It may have what was committed before the change, as long as its role still may.
    if (access_changed || absl::IsPermissionDenied(fits.status())) {
      EndAll(lane, shape, fits.status());
    } else if (use.doom.ok()) {
      use.doom = fits.status();
      use.doomed_at = entry.as_of;
      lane.has_doomed = true;
    }
  } else if (!*fits) {
    std::vector<RequestPtr> requests;
    for (Subscriber* member : lane.Members(&shape)) {
      requests.push_back(std::make_unique<Request>(Request{
          .purpose = Request::Purpose::kRebind,
          .spec = CanonicalSpec(member->filter),
          .subscriber = Sidelines::Park(*member, kHeldRebinding),
          .access_changed = access_changed,
      }));
    }
    for (RequestPtr& request : requests) registrar_.Submit(std::move(request));
  }
}

std::vector<Subscriber*> PagePump::Distribute(const Lane& lane, const ReadReply& reply,
                                              const PositionRef& end, const Matches& matches) {
  absl::flat_hash_set<const Entry*> on_trial;
  for (const FailedQuestion& failed : matches.failed) {
    for (const auto& owners : failed.owners) on_trial.insert(owners.begin(), owners.end());
  }
  const PositionRef& before = lane.position();
  const PositionRef no_floor;
  PayloadBuilder builder(reply, end);
  absl::flat_hash_map<Stream*, std::vector<Stream::Parcel>> parcels;
  Stream* stream = nullptr;
  std::vector<Stream::Parcel>* stream_parcels = nullptr;
  std::vector<const Hit*> hits;
  for (size_t index = 0; index < matches.hits.size(); ++index) {
    PrefetchGroups(std::span(matches.hits).subspan(index));
    const Hit& first = matches.hits[index];
    if (first.previous != Entry::kNone || on_trial.contains(first.entry)) continue;
    const auto& group = static_cast<const Group&>(*first.entry);
    hits.clear();
    for (uint32_t at = group.last_hit; at != Entry::kNone; at = matches.hits[at].previous) {
      hits.push_back(&matches.hits[at]);
    }
    std::reverse(hits.begin(), hits.end());
    const auto earlier = [](const Hit* a, const Hit* b) { return a->event < b->event; };
    if (!std::is_sorted(hits.begin(), hits.end(), earlier)) {
      std::sort(hits.begin(), hits.end(), earlier);
    }

    const ShapeRef& shape = group.filter->shape;
    const bool doomed = lane.has_doomed && !lane.shapes.at(shape.get()).doom.ok();
    const PositionRef* built_for = nullptr;
    std::span<const PayloadRef> payloads;
    for (size_t place = 0; place < group.members.size(); ++place) {
      if (place + kPrefetchDistance < group.members.size()) {
        Prefetch(group.members[place + kPrefetchDistance]);
      }
      Subscriber* const member = group.members[place];
      const PositionRef& floor =
          member->floor && !before->Covers(*member->floor) ? member->floor : no_floor;
      if (built_for == nullptr || *built_for != floor) {
        payloads = builder.Build(shape, hits, floor, doomed);
        built_for = &floor;
      }
      if (member->stream.get() != stream) {
        stream = member->stream.get();
        stream_parcels = &parcels[stream];
        // Usually there is only one stream.
        if (parcels.size() == 1) {
          stream_parcels->reserve(std::max(matches.hits.size(), group.members.size()));
        }
      }
      for (const PayloadRef& payload : payloads) stream_parcels->push_back({member, payload});
    }
  }

  std::vector<Subscriber*> refused;
  for (auto& share : parcels)
    share.first->Deliver(share.second, before, reply.page->bytes(), refused);
  return refused;
}

void PagePump::SendToTrial(std::vector<FailedQuestion> failed) {
  // Groups go away with their last member, so all are listed before any is parked. One that is in
  // several questions stands trial for the first.
  std::vector<Case> cases;
  absl::flat_hash_set<const Entry*> listed;
  for (FailedQuestion& question : failed) {
    Case& suspected = cases.emplace_back();
    suspected.question = std::move(question.question);
    for (const auto& owners : question.owners) {
      std::vector<SubscriberRef>& party = suspected.suspects.emplace_back();
      for (Entry* owner : owners) {
        if (!listed.insert(owner).second) continue;
        for (Subscriber* member : static_cast<Group*>(owner)->members) {
          party.push_back(member->stream->Retain(*member));
          if (question.timed_out && ++member->strikes > kMaxStrikes) {
            member->stream->End(*member,
                                absl::DeadlineExceededError(
                                    "the condition timed out: together with the subscriptions that "
                                    "share its text, it "
                                    "takes longer than condition_timeout_ms for a single change"));
          }
        }
      }
    }
  }
  for (Case& suspected : cases) {
    for (const auto& party : suspected.suspects) {
      for (const SubscriberRef& subscriber : party) Sidelines::Park(*subscriber, kHeldOnTrial);
    }
    trials_.Submit(std::move(suspected));
  }
}

void PagePump::AdjustPageRows(Lane& lane, const ReadReply& reply, size_t matched) const {
  const size_t read = reply.page->events.size();
  const int64_t most = context_.options.read_chunk_size;
  if (matched < read) {
    lane.page_rows = static_cast<int64_t>(matched);
  } else if (reply.cut_by_bytes) {
    lane.page_rows = std::min(2 * static_cast<int64_t>(read), most);
  } else if (std::cmp_equal(read, lane.page_rows)) {
    lane.page_rows = std::min(2 * lane.page_rows, most);
  }
}

void PagePump::EndDoomed(Lane& lane) {
  std::vector<std::pair<const Shape*, absl::Status>> due;
  lane.has_doomed = false;
  for (const auto& use : lane.shapes) {
    if (use.second.doom.ok()) continue;
    if (lane.position()->base.Covers(use.second.doomed_at)) {
      due.emplace_back(use.first, use.second.doom);
    } else {
      lane.has_doomed = true;
    }
  }
  for (const auto& doom : due) EndAll(lane, *doom.first, doom.second);
}

}  // namespace pgrt::internal
