#include <fuzzer/FuzzedDataProvider.h>

#include <cstddef>
#include <cstdint>
#include <string>

#include "fuzz/require.h"
#include "log/position.h"

namespace pgrt::fuzz {
namespace {

using internal::Position;
using internal::Snapshot;
using internal::Step;

// Generated positions differ only within this many xids and ids, so all can be enumerated.
constexpr uint64_t kXidSpan = 8;
constexpr int64_t kIdSpan = 4;

void CheckAsToken(const std::string& token) {
  const absl::StatusOr<Position> position = Position::Decode(token);
  if (!position.ok()) {
    Require(absl::IsInvalidArgument(position.status()), "a refusal is invalid_argument");
    return;
  }
  Require(position->Encode() == token, "a position has one spelling");
  const absl::StatusOr<Snapshot> base = Snapshot::Parse(position->base.ToText());
  Require(base.ok() && *base == position->base, "a snapshot's text reads back equal");
}

Snapshot MakeSnapshot(uint64_t first_xid, FuzzedDataProvider& input) {
  Snapshot snapshot = {.xmax = first_xid + input.ConsumeIntegralInRange<uint64_t>(0, kXidSpan)};
  const auto running = input.ConsumeIntegral<uint8_t>();
  for (uint64_t xid = first_xid; xid < snapshot.xmax; ++xid) {
    if (((running >> (xid - first_xid)) & 1) != 0) snapshot.running.push_back(xid);
  }
  return snapshot;
}

Position MakePosition(int64_t epoch, uint64_t first_xid, FuzzedDataProvider& input) {
  Position position = {.epoch = epoch, .base = MakeSnapshot(first_xid, input)};
  for (int left = input.ConsumeIntegralInRange(0, 3); left > 0; --left) {
    position.Add(
        Step{MakeSnapshot(first_xid, input), input.ConsumeIntegralInRange<int64_t>(0, kIdSpan)});
  }
  return position;
}

// Random bytes hardly ever have the right checksum, so they also serve to build positions.
void CheckAsPositions(FuzzedDataProvider input) {
  const auto epoch = input.ConsumeIntegralInRange<int64_t>(0, INT64_MAX);
  const uint64_t first_xid =
      (uint64_t{input.ConsumeIntegral<uint16_t>()} << 32) + 3 + input.ConsumeIntegral<uint16_t>();
  const Position first = MakePosition(epoch, first_xid, input);
  const Position second = MakePosition(epoch, first_xid, input);
  Position both = first;
  both.Add(second);

  const bool covers = first.Covers(second);
  for (uint64_t xid = first_xid - 1; xid <= first_xid + kXidSpan; ++xid) {
    for (int64_t id = 1; id <= kIdSpan + 1; ++id) {
      Require(both.Has(xid, id) == (first.Has(xid, id) || second.Has(xid, id)),
              "a union has exactly what either has");
      Require(!covers || first.Has(xid, id) || !second.Has(xid, id),
              "a position has all that it claims to cover");
    }
  }

  std::string token = both.Encode();
  const absl::StatusOr<Position> reread = Position::Decode(token);
  Require(reread.ok() && *reread == both, "a position reads back equal");
  const auto damaged = input.ConsumeIntegralInRange<size_t>(0, token.size() - 1);
  Require(!Position::Decode(token.substr(0, damaged)).ok(), "a token that is cut off is refused");
  token[damaged] = token[damaged] == 'A' ? 'B' : 'A';
  Require(!Position::Decode(token).ok(), "a token with a wrong character is refused");
}

}  // namespace
}  // namespace pgrt::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  pgrt::fuzz::CheckAsToken(std::string(data, data + size));
  pgrt::fuzz::CheckAsPositions(FuzzedDataProvider(data, size));
  return 0;
}
