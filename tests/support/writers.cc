#include "support/writers.h"

#include <optional>
#include <random>
#include <set>

#include "absl/strings/str_cat.h"

namespace pgrt::test {
namespace {

// A transaction locks one of these groups of ids and stays inside it, so all writers meet on the
// same rows and none deadlocks.
constexpr uint32_t kStockGroups = 10;
constexpr uint32_t kIdsPerGroup = 8;

std::string RandomStockWrite(std::mt19937& random, uint32_t group, bool key_changes) {
  const uint32_t first = group * 100;
  const auto id = first + random() % kIdsPerGroup;
  const auto other_id = first + random() % kIdsPerGroup;
  const std::string shelf = absl::StrCat("nullif(", random() % 5, ", 4)");
  const std::string label = {'\'', static_cast<char>('a' + random() % 3),
                             static_cast<char>('0' + random() % 10), '\''};
  const std::string update = "UPDATE stock SET version = DEFAULT, ";
  switch (random() % 8) {
    case 0:
      return absl::StrCat("DELETE FROM stock WHERE id = ", id, ";");
    case 1:
      return absl::StrCat(update, "shelf = ", shelf, " WHERE id = ", id, ";");
    case 2:
      return absl::StrCat(update, "label = ", label, " WHERE id BETWEEN ", id, " AND ", id + 2,
                          ";");
    case 3:
      if (!key_changes) return absl::StrCat(update, "id = id WHERE id = ", id, ";");
      return absl::StrCat(update, "id = ", other_id, " WHERE id = ", id,
                          " AND NOT EXISTS (SELECT FROM stock WHERE id = ", other_id, ");");
    case 4:
      // Fails, and recovers through a subtransaction, whenever the id is taken.
      return absl::StrCat("DO $$BEGIN INSERT INTO stock VALUES (", id, ", ", shelf, ", ", label,
                          "); EXCEPTION WHEN unique_violation THEN NULL; END$$;");
    default:
      return absl::StrCat(
          "INSERT INTO stock VALUES (", id, ", ", shelf, ", ", label,
          ") ON CONFLICT (id) DO UPDATE SET shelf = excluded.shelf, version = DEFAULT;");
  }
}

// Returns whether it committed.
bool RunStockTransaction(Connection& connection, std::mt19937& random, bool key_changes) {
  const auto group = static_cast<uint32_t>(random() % kStockGroups);
  // Half take their xid before they wait for the lock, so xid order is not the order of changes.
  connection.Run(absl::StrCat("BEGIN;", random() % 2 == 0 ? "SELECT pg_current_xact_id();" : "",
                              "SELECT pg_advisory_xact_lock(77, ", group, ")"));
  for (auto steps = 1 + random() % 3; steps > 0; --steps) {
    const std::string write = RandomStockWrite(random, group, key_changes);
    switch (random() % 5) {
      case 0:
        connection.Run("SAVEPOINT s;" + write + "ROLLBACK TO s");
        break;
      case 1:
        connection.Run("SAVEPOINT s;" + write + "RELEASE s");
        break;
      default:
        connection.Run(write);
    }
  }
  const bool commit = random() % 8 != 0;
  connection.Run(commit ? "COMMIT" : "ROLLBACK");
  return commit;
}

}  // namespace

void CreateStock(Database& db) {
  db.CreateSubscribable("stock", "id int PRIMARY KEY, shelf int, label text, version bigserial");
  db.Run(R"(
      CREATE TABLE stock_audit (line text);
      CREATE FUNCTION audit_stock() RETURNS trigger LANGUAGE plpgsql
        AS $$BEGIN
          INSERT INTO public.stock_audit
          VALUES (lower(TG_OP) || ' ' || CASE TG_OP WHEN 'DELETE' THEN to_json(OLD) ELSE to_json(NEW) END);
          RETURN NULL;
        END$$;
      CREATE TRIGGER audit AFTER INSERT OR UPDATE OR DELETE ON stock
        FOR EACH ROW EXECUTE FUNCTION audit_stock())");
}

size_t StockChanges(Connection& db) {
  return static_cast<size_t>(db.Number("SELECT count(*) FROM stock_audit"));
}

Strings MissedStockChanges(Connection& db, const Feed& feed) {
  std::set<std::string> received;
  for (const Change& change : feed.changes) received.insert(change.op + " " + change.row);
  Strings missed = db.Column("SELECT line FROM stock_audit");
  std::erase_if(missed, [&](const std::string& line) { return received.contains(line); });
  return missed;
}

Writers::Writers(const std::string& dsn, const WriterOptions& options)
    : dsn_(dsn + " application_name=writer"), options_(options) {
  for (int index = 0; index < options.count; ++index) {
    threads_.emplace_back([this, index](const std::stop_token& stop) { Work(stop, index); });
  }
}

void Writers::Work(const std::stop_token& stop, int index) {
  std::mt19937 random(options_.seed * 1000 + static_cast<uint32_t>(index));
  std::optional<Connection> connection;
  while (!stop.stop_requested()) {
    try {
      if (!connection) connection.emplace(dsn_);
      if (commits_ < limit_ && RunStockTransaction(*connection, random, options_.key_changes)) {
        ++commits_;
      }
    } catch (const std::exception& error) {
      const bool outage = !connection || PQstatus(connection->get()) != CONNECTION_OK;
      if (!outage || !options_.survive_outages) {
        const std::lock_guard lock(mutex_);
        failure_ = error.what();
        return;
      }
      connection.reset();
      std::this_thread::sleep_for(20ms);
    }
    // Leaves time for the code under test. A sanitized consumer would otherwise never catch up.
#if PGRT_SANITIZED
    std::this_thread::sleep_for(25ms);
#else
    std::this_thread::sleep_for(1ms);
#endif
  }
}

void Writers::FailIfAnyFailed() {
  const std::lock_guard lock(mutex_);
  if (!failure_.empty()) Fail("a write failed: " + failure_);
}

void Writers::WaitForCommits(int64_t count) {
  const int64_t goal = commits_ + count;
  WaitUntil("writers to commit", [&] {
    FailIfAnyFailed();
    return commits_ >= goal;
  });
}

void Writers::Stop() {
  for (std::jthread& thread : threads_) thread.request_stop();
  threads_.clear();
  FailIfAnyFailed();
}

}  // namespace pgrt::test
