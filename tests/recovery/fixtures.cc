#include "recovery/fixtures.h"

namespace pgrt::test {
namespace {

constexpr const char* kKeepNothing =
    "UPDATE postg_realtime.config SET rotation = '0', retention = '0'";
constexpr const char* kKeepForHours =
    "UPDATE postg_realtime.config SET rotation = DEFAULT, retention = DEFAULT";

}  // namespace

Strings Concat(Strings first, const Strings& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::string SettledPosition(Consumer& consumer, const Feed& feed) {
  consumer.WaitFor(feed, BatchKind::kReady);
  consumer.Settle();
  return Must(feed.subscription.position());
}

void ExpireLog(Connection& db) {
  db.Run(kKeepNothing);
  WaitUntil("an empty log", [&] {
    db.Run("SELECT postg_realtime.maintain_events_table()");
    return db.Number("SELECT count(*) FROM postg_realtime.events") == 0;
  });
  db.Run(kKeepForHours);
}

void TryToExpireLog(Connection& db) {
  db.Run(kKeepNothing);
  for (int call = 0; call < 4; ++call) db.Run("SELECT postg_realtime.maintain_events_table()");
  db.Run(kKeepForHours);
}

void PollWhileWriting(Consumer& consumer, Writers& writers, int64_t count) {
  const int64_t goal = writers.commits() + count;
  // Otherwise a consumer that is slower than they are would find more waiting at each call.
  writers.Limit(goal + count);
  consumer.PollUntil("writers to commit", [&] { return writers.commits() >= goal; });
  writers.LiftLimit();
}

Strings CompareStock(Connection& db, Consumer& consumer, const Feed& feed,
                     const std::string& where) {
  return consumer.Compare(feed, db.JsonRows("SELECT * FROM stock WHERE " + where));
}

}  // namespace pgrt::test
