#include "schedule/distributor.h"

#include "base/prefetch.h"
#include "schedule/marker.h"

namespace pgrt::internal {

void Distributor::Add(const Group& group, std::span<const Hit* const> hits) {
  const ShapeRef& shape = group.filter.shape;
  const Access& access = *group.cohort->viewer->access;
  const bool ending =
      lane_.review.has_ending_shapes && !lane_.audience.shapes.at(shape.get()).ending.ok();
  // Members who have nothing to skip, or the same, share their payloads.
  const PositionRef nothing;
  const PositionRef* built_for = nullptr;
  std::span<const PayloadRef> payloads;
  for (size_t place = 0; place < group.members.size(); ++place) {
    if (place + kPrefetchDistance < group.members.size()) {
      Prefetch(group.members[place + kPrefetchDistance]);
    }
    Member* const member = group.members[place];
    const PositionRef& own = member->skip_through();
    const PositionRef& skip = own && !slice_.from->Covers(*own) ? own : nothing;
    if (built_for == nullptr || *built_for != skip) {
      payloads = builder_.Build(shape, access, hits, skip, ending);
      built_for = &skip;
    }
    if (lane_.kind.marks && !payloads.empty()) {
      Marker::NoteSending(lane_, *member, *slice_.from, payloads.back()->position);
    }
    for (const PayloadRef& payload : payloads) {
      ParcelsFor(member->stream.get()).push_back({member, payload});
    }
  }
}

std::vector<Stream::Parcel>& Distributor::ParcelsFor(Stream* stream) {
  if (std::exchange(last_stream_, stream) != stream) {
    last_parcels_ = &parcels_[stream];
    if (parcels_.size() == 1) last_parcels_->reserve(expected_);
  }
  return *last_parcels_;
}

std::vector<Member*> Distributor::Send() {
  std::vector<Member*> refused;
  for (auto& share : parcels_) share.first->Deliver(share.second, slice_.from, refused);
  return refused;
}

}  // namespace pgrt::internal
