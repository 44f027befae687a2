#ifndef PGRT_SCHEDULE_DISTRIBUTOR_H_
#define PGRT_SCHEDULE_DISTRIBUTOR_H_

#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "deliver/payload.h"
#include "deliver/stream.h"
#include "schedule/lane.h"

namespace pgrt::internal {

// Turns the settled hits of one slice into batches for a lane's members, and puts those on their
// streams, taking each stream's lock once. For one thread at a time.
class Distributor {
 public:
  // `expected` is about how many batches there will be.
  Distributor(Lane& lane, const Slice& slice, size_t expected)
      : lane_(lane), slice_(slice), expected_(expected), builder_(*slice.stretch, slice.to) {}

  // `hits` are all of the group's, in the order of their events.
  void Add(const Group& group, std::span<const Hit* const> hits);
  // Returns the members who could take nothing. They must leave before their cursors move.
  std::vector<Member*> Send();

 private:
  std::vector<Stream::Parcel>& ParcelsFor(Stream* stream);

  Lane& lane_;
  const Slice& slice_;
  const size_t expected_;
  PayloadBuilder builder_;
  absl::flat_hash_map<Stream*, std::vector<Stream::Parcel>> parcels_;
  // Usually there is only one.
  Stream* last_stream_ = nullptr;
  std::vector<Stream::Parcel>* last_parcels_ = nullptr;
};

}  // namespace pgrt::internal

#endif  // PGRT_SCHEDULE_DISTRIBUTOR_H_
