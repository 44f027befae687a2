#ifndef PGRT_DELIVER_WISHES_H_
#define PGRT_DELIVER_WISHES_H_

namespace pgrt::internal {

// What a consumer has asked for, which the scheduler has to act on. A plain value type.
struct Wishes {
  bool ended = false;
  bool cancelled = false;
  bool ready = false;
  // So is a replica while it has no partitions to serve.
  bool paused = false;
  // It has rejected a batch, and is to go back to what it has acknowledged. Or it is a replica, and
  // is to go to where its new partitions are.
  bool rewinding = false;
};

}  // namespace pgrt::internal

#endif  // PGRT_DELIVER_WISHES_H_
