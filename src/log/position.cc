#include "log/position.h"

#include <limits>
#include <tuple>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/status.h"

namespace pgrt::internal {
namespace {

// A token is this version, the epoch, the base, each step's snapshot and id, and a checksum of all
// before it, as varints in base64url. A snapshot is its xmax, how many xids run, and for each of
// those, from the highest, its distance from the one above.
constexpr uint64_t kTokenVersion = 1;
constexpr size_t kMaxTokenLength = size_t{64} << 10;
constexpr size_t kMaxSteps = 256;

void PutVarint(std::string& out, uint64_t value) {
  for (; value >= 0x80; value >>= 7) out += static_cast<char>(value | 0x80);
  out += static_cast<char>(value);
}

void PutSnapshot(std::string& out, const Snapshot& snapshot) {
  PutVarint(out, snapshot.xmax);
  PutVarint(out, snapshot.running.size());
  uint64_t above = snapshot.xmax;
  for (auto xid = snapshot.running.rbegin(); xid != snapshot.running.rend(); ++xid) {
    PutVarint(out, above - *xid);
    above = *xid;
  }
}

// FNV-1a. It finds damage; nothing relies on a token being genuine.
uint32_t Checksum(std::string_view bytes) {
  uint32_t hash = 2166136261U;
  for (const char byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 16777619U;
  return hash;
}

class TokenReader {
 public:
  explicit TokenReader(std::string_view bytes) : bytes_(bytes) {}

  bool ok() const { return ok_; }

  // At most 63 bits.
  uint64_t Varint() {
    uint64_t value = 0;
    for (int shift = 0; shift < 63 && !bytes_.empty(); shift += 7) {
      const auto byte = static_cast<uint8_t>(bytes_.front());
      bytes_.remove_prefix(1);
      value |= uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return value;
    }
    ok_ = false;
    return 0;
  }

  Snapshot ReadSnapshot() {
    Snapshot snapshot{.xmax = CheckXid(Varint())};
    uint64_t xid = snapshot.xmax;
    for (uint64_t count = Varint(); count > 0 && ok_; --count) {
      const uint64_t distance = Varint();
      ok_ = ok_ && distance > 0 && distance < xid;
      xid -= distance;
      snapshot.running.push_back(CheckXid(xid));
    }
    std::reverse(snapshot.running.begin(), snapshot.running.end());
    return snapshot;
  }

 private:
  // Postgres would refuse the snapshot.
  uint64_t CheckXid(uint64_t xid) {
    ok_ = ok_ && static_cast<uint32_t>(xid) != 0;
    return xid;
  }

  std::string_view bytes_;
  bool ok_ = true;
};

}  // namespace

absl::StatusOr<Snapshot> Snapshot::Parse(std::string_view text) {
  const std::vector<absl::string_view> parts = absl::StrSplit(ToAbsl(text), ':');
  Snapshot snapshot;
  bool valid = parts.size() == 3 && absl::SimpleAtoi(parts[1], &snapshot.xmax);
  if (valid) {
    for (const absl::string_view xid : absl::StrSplit(parts[2], ',', absl::SkipEmpty())) {
      valid = valid && absl::SimpleAtoi(xid, &snapshot.running.emplace_back());
    }
  }
  if (!valid) return absl::InternalError(Cat("not a snapshot: ", text));
  return snapshot;
}

std::string Snapshot::ToText() const {
  return Cat(running.empty() ? xmax : running.front(), ":", xmax, ":", Join(running, ","));
}

bool Snapshot::Covers(const Snapshot& other) const {
  return xmax >= other.xmax && std::none_of(running.begin(), running.end(),
                                            [&](uint64_t xid) { return other.Sees(xid); });
}

absl::StatusOr<Position> Position::Decode(std::string_view token) {
  const absl::Status garbled =
      Invalid("the position is garbled; pass one exactly as a batch gave it, or leave it out");
  std::string bytes;
  if (token.size() > kMaxTokenLength || !absl::WebSafeBase64Unescape(ToAbsl(token), &bytes)) {
    return garbled;
  }
  TokenReader reader(bytes);
  reader.Varint();
  Position position;
  position.epoch = static_cast<int64_t>(reader.Varint());
  position.base = reader.ReadSnapshot();
  const uint64_t steps = reader.Varint();
  for (uint64_t i = 0; i < std::min(steps, kMaxSteps) && reader.ok(); ++i) {
    Step step{reader.ReadSnapshot(), static_cast<int64_t>(reader.Varint())};
    // Leaves room for the arithmetic that a read does on it.
    if (step.last_id > std::numeric_limits<int64_t>::max() / 2) return garbled;
    if (reader.ok()) position.Add(step);
  }
  // This checks the version, the checksum and that nothing follows.
  if (!reader.ok() || position.Encode() != token) return garbled;
  return position;
}

std::string Position::Encode() const {
  std::string bytes;
  PutVarint(bytes, kTokenVersion);
  PutVarint(bytes, static_cast<uint64_t>(epoch));
  PutSnapshot(bytes, base);
  PutVarint(bytes, steps.size());
  for (const Step& step : steps) {
    PutSnapshot(bytes, step.snapshot);
    PutVarint(bytes, static_cast<uint64_t>(step.last_id));
  }
  PutVarint(bytes, Checksum(bytes));
  return absl::WebSafeBase64Escape(bytes);
}

bool Position::Has(uint64_t xid, int64_t id) const {
  return base.Sees(xid) || std::any_of(steps.begin(), steps.end(), [&](const Step& step) {
           return id <= step.last_id && step.snapshot.Sees(xid);
         });
}

bool Position::Covers(const Step& step) const {
  return base.Covers(step.snapshot) ||
         std::any_of(steps.begin(), steps.end(), [&](const Step& own) {
           return own.last_id >= step.last_id && own.snapshot.Covers(step.snapshot);
         });
}

bool Position::Covers(const Position& other) const {
  return epoch == other.epoch && base.Covers(other.base) &&
         std::all_of(other.steps.begin(), other.steps.end(),
                     [&](const Step& step) { return Covers(step); });
}

bool Position::Precedes(const Position& other) const {
  const auto rank = [](const Position& position) {
    return std::tuple(position.base.xmax, -static_cast<int64_t>(position.base.running.size()),
                      position.steps.empty() ? 0 : position.steps.front().last_id,
                      position.Horizon());
  };
  return rank(*this) < rank(other);
}

uint64_t Position::Horizon() const {
  uint64_t horizon = base.xmax;
  for (const Step& step : steps) horizon = std::max(horizon, step.snapshot.xmax);
  return horizon;
}

void Position::Add(const Snapshot& snapshot) {
  if (snapshot.Covers(base)) {
    base = snapshot;
  } else if (!base.Covers(snapshot)) {
    Snapshot both = snapshot.xmax > base.xmax ? snapshot : base;
    std::erase_if(both.running, [&](uint64_t xid) { return base.Sees(xid) || snapshot.Sees(xid); });
    base = std::move(both);
  }
  std::erase_if(steps, [&](const Step& step) { return base.Covers(step.snapshot); });
}

void Position::Add(const Step& step) {
  if (Covers(step)) return;
  std::erase_if(steps, [&](const Step& own) {
    return step.last_id >= own.last_id && step.snapshot.Covers(own.snapshot);
  });
  const auto later = std::find_if(steps.begin(), steps.end(),
                                  [&](const Step& own) { return own.last_id < step.last_id; });
  steps.insert(later, step);
}

void Position::Add(const Position& other) {
  Add(other.base);
  for (const Step& step : other.steps) Add(step);
}

PositionRef Union(const PositionRef& a, const PositionRef& b) {
  if (!b || a == b || (a && a->Covers(*b))) return a;
  if (!a || b->Covers(*a)) return b;
  Position both = *a;
  both.Add(*b);
  return Share(std::move(both));
}

}  // namespace pgrt::internal
