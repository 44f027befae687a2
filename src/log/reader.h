#ifndef PGRT_LOG_READER_H_
#define PGRT_LOG_READER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "log/page.h"
#include "log/position.h"
#include "pg/connection.h"

namespace pgrt::internal {

// Where a page begins and how much it may hold. A plain value type.
struct ReadRequest {
  bool operator==(const ReadRequest&) const = default;

  // If it has steps, the first one's window is continued. Otherwise a new window ends now.
  Position from;
  // The highest id of that window, if an earlier page reported it. Otherwise zero.
  int64_t upper_id = 0;
  std::vector<int32_t> tables = {};
  int64_t max_rows = 1;
};

struct ReadReply {
  // The position once the page's events up to `last_id` are had.
  Position After(int64_t last_id) const;
  // The position after the whole page.
  Position End() const;
  bool finishes_window() const { return reached_id == 0; }

  Position from;
  Snapshot target;
  PageRef page;
  // Of an unfinished window: how far the page got and, if it is to be paged by id, the window's
  // highest id.
  int64_t reached_id = 0;
  int64_t upper_id = 0;
  bool cut_by_bytes = false;

  // Zero if the server has restarted since the epoch was last checked.
  int64_t epoch = 0;
  // Whether the device's id has a later holder.
  bool fenced = false;
  // What has been truncated, and where a reader that has missed any of it goes on.
  std::optional<Step> lost;
  Snapshot resume;
};

// Reads pages of the log. For one thread at a time.
class LogReader {
 public:
  LogReader(Connection& connection, std::string device_id, int64_t holder, int64_t max_bytes)
      : connection_(connection),
        device_id_(std::move(device_id)),
        holder_(holder),
        max_bytes_(max_bytes) {}

  // With `read_ahead`, Postgres prepares an unfinished window's next page while the
  // caller handles this one. It is used if the next request asks for just that.
  absl::StatusOr<ReadReply> Read(const ReadRequest& request, bool read_ahead);

  // Whether no transaction at all has ended since `position`. Far cheaper than a read.
  absl::StatusOr<bool> IsUnchangedSince(const Position& position);

  // Receives any page read ahead, so that the server does not hold its locks while the caller
  // idles.
  void Settle();

 private:
  // The SQL function that reads a page. The two shortcuts may give a result of no use.
  enum class Method : uint8_t { kPeek, kStream, kGeneral };
  struct Attempt {
    bool operator==(const Attempt&) const = default;

    ReadRequest request;
    Method method;
  };

  Attempt FirstAttempt(ReadRequest request) const;
  // The largest image with which a page of `rows` cannot exceed its bytes.
  int64_t ImageCap(int64_t rows) const { return max_bytes_ / rows / 2; }
  void Send(const Attempt& attempt);
  absl::StatusOr<Result> Await(const Attempt& attempt);

  Connection& connection_;
  const std::string device_id_;
  const int64_t holder_;
  const int64_t max_bytes_;
  PageParser parser_;
  // Whether the last page had an image that `kStream` would have capped.
  bool large_images_ = false;
  std::optional<Attempt> sent_;
  std::optional<absl::StatusOr<Result>> received_;
  // Finding the bounds of a huge window takes long, so each failure allows the next try more time.
  Millis patience_{0};
  Clock::time_point sent_at_;
};

// Starts a new epoch if history may have changed, or if `rewound_epoch` is the present one. Then
// returns the position of now.
absl::StatusOr<Position> ReadNow(Connection& connection, int64_t rewound_epoch = 0);

// Selects the epoch and the transaction's snapshot, for `ParseNow`.
inline constexpr char kSelectNow[] =
    "SELECT postg_realtime.current_epoch(), pg_catalog.pg_current_snapshot()";
absl::StatusOr<Position> ParseNow(const absl::StatusOr<Result>& result);

}  // namespace pgrt::internal

#endif  // PGRT_LOG_READER_H_
