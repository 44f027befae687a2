#include "live/racers.h"

#include <exception>

namespace pgrt::test::live {
namespace {

constexpr uint64_t kRacerCount = 3;

// A broken constraint, a deadlock, a row that moved to another partition, or a lock timeout.
bool IsConflict(const Answer& answer) {
  return answer.sql_state.starts_with("23") || answer.sql_state.starts_with("40") ||
         answer.sql_state == "55P03" || answer.sql_state == "57014";
}

}  // namespace

Racers::Racers(const World& world, const std::string& dsn, uint64_t seed) : world_(world) {
  for (uint64_t index = 0; index < kRacerCount; ++index) {
    threads_.emplace_back([this, dsn, own_seed = seed * kRacerCount + index](
                              const std::stop_token& stop) { Work(stop, dsn, own_seed); });
  }
}

void Racers::Allow(size_t transactions) {
  const std::lock_guard lock(mutex_);
  allowed_ = transactions;
  allowed_more_.notify_all();
}

void Racers::Focus(const std::string& table) {
  const std::lock_guard lock(mutex_);
  focus_ = table;
}

bool Racers::idle() {
  const std::lock_guard lock(mutex_);
  return (allowed_ == 0 && running_ == 0) || !failure_.empty();
}

void Racers::Stop() {
  Allow(0);
  threads_.clear();
  if (!failure_.empty()) Fail(failure_);
}

void Racers::Work(const std::stop_token& stop, const std::string& dsn, uint64_t seed) try {
  Dice dice(seed);
  Connection db(dsn);
  // Ends a deadlock sooner than Postgres would.
  db.Run("SET lock_timeout = '100ms'");
  std::unique_lock lock(mutex_);
  while (allowed_more_.wait(lock, stop, [&] { return allowed_ > 0; })) {
    --allowed_;
    ++running_;
    const std::string focus = focus_;
    lock.unlock();
    Transact(db, dice, focus);
    lock.lock();
    --running_;
  }
} catch (const std::exception& error) {
  const std::lock_guard lock(mutex_);
  failure_ = error.what();
}

void Racers::Transact(Connection& db, Dice& dice, const std::string& focus) {
  const auto dawdle = [&] { std::this_thread::sleep_for(dice.Below(8) * 1ms); };
  dawdle();
  db.Run("BEGIN");
  for (size_t count = dice.OneIn(10) ? 15 : 1 + dice.Below(4); count > 0; --count) {
    const Answer answer =
        db.Try("SAVEPOINT write; " + world_.Write(dice, focus.empty() ? dice.Pick(world_.tables())
                                                                      : world_.table(focus)));
    if (!answer.ok() && !IsConflict(answer)) Fail(answer.error);
    if (!answer.ok() || dice.OneIn(15)) db.Run("ROLLBACK TO write");
    if (dice.OneIn(4)) dawdle();
  }
  if (dice.OneIn(12)) {
    db.Run("ROLLBACK");
    return;
  }
  const auto xid = static_cast<uint64_t>(db.Number("SELECT pg_current_xact_id()"));
  db.Run("COMMIT");
  last_commit_ = xid;
}

}  // namespace pgrt::test::live
