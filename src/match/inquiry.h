#ifndef PGRT_MATCH_INQUIRY_H_
#define PGRT_MATCH_INQUIRY_H_

#include <deque>
#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "match/hit.h"
#include "match/question.h"
#include "pg/connection.h"

namespace pgrt::internal {

// A question that failed or went unanswered, with the entries behind each of its parties.
struct FailedQuestion {
  Question question;
  std::vector<std::vector<Entry*>> owners;
  bool timed_out = false;
};

// Gathers the verdicts on one page that Postgres must give, asks for them in one pipeline, and
// writes the answers into the hits. For one thread at a time.
class Inquiry {
 public:
  // `unreadable` holds the fingerprints of images that are known not to parse.
  Inquiry(const Page& page, std::vector<Hit>& hits, const absl::flat_hash_set<uint64_t>& unreadable)
      : page_(page), hits_(hits), unreadable_(unreadable) {}

  // Has one of a hit's verdicts decided by `query`, which belongs to its filter's shape. A
  // truncation has no row to judge, and stands.
  void Add(uint32_t hit, bool after, const Query& query);

  // Has the entry's `conditions_sql` tried on each of these events, adding the hits that it finds.
  void AddJoin(Entry& entry, const std::vector<uint32_t>& events);

  // Returns how many questions it asked. A join that finds `max_rows` pairs gives kOutOfRange; any
  // other error is the connection's. The verdicts of a failed question are left at kNo.
  absl::StatusOr<size_t> Ask(Connection& connection, Millis timeout, size_t max_rows,
                             std::vector<FailedQuestion>& failed);

 private:
  // A hit's or an event's index, twice over, plus one for the image after the change.
  using Side = uint32_t;

  struct Draft {
    Question question;
    absl::flat_hash_map<const char*, uint32_t> image_index;
    absl::flat_hash_map<const Entry*, uint32_t> party_index;
    std::vector<std::vector<Entry*>> owners;
    // The hits' sides that wait for each pair.
    std::vector<std::pair<Question::Pair, Side>> waiting;
    // Of a join: the events' sides, with the index of each one's image.
    std::vector<std::pair<uint32_t, Side>> joined;
    std::vector<Side> joined_unreadable;
    unsigned joined_ops = 0;
  };

  // Equal images are stored once, so a question has each only once.
  struct Images {
    std::deque<std::string> texts;
    absl::flat_hash_set<absl::string_view> known;
  };

  Draft& DraftFor(const Filter& filter, const Query& query);
  static uint32_t PartyOf(Draft& draft, Entry& entry);
  // The index of the event side's image in the draft. Sets `verdict` instead if there can be none.
  uint32_t ImageOf(Draft& draft, Side side, Verdict& verdict);
  std::string_view Render(const Question& question, Side side);
  void Apply(Draft& draft, const Result& result);
  void AddJoinedHit(Entry& entry, Side side, Verdict verdict);

  const Page& page_;
  std::vector<Hit>& hits_;
  const absl::flat_hash_set<uint64_t>& unreadable_;
  std::shared_ptr<Images> images_;
  // By the query that needs it, and by event side.
  absl::flat_hash_map<std::pair<const Query*, Side>, std::string_view> rendered_;
  // By SQL text, table and identity, and for speed by address.
  std::map<std::tuple<std::string_view, int32_t, const Identity*>, Draft> drafts_;
  absl::flat_hash_map<std::pair<const Query*, const Identity*>, Draft*> draft_of_;
};

}  // namespace pgrt::internal

#endif  // PGRT_MATCH_INQUIRY_H_
