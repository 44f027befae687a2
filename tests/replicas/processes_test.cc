// Replicas as processes of `pgrt watch`, under running writers.

#include <array>
#include <csignal>
#include <fstream>

#include "recovery/fixtures.h"
#include "replicas/fleet.h"

namespace pgrt::test {
namespace {

// A fixture. All workers append to one file, whose order is so the order in which they did their
// work.
struct Deployment {
  Deployment() {
    CreateStock(db);
    Must(db.OpenDevice("deployer")->CreatePermanent(spec));
  }

  // Under a random device id.
  std::unique_ptr<Process> Start(int64_t lease_timeout_ms = kEndlessLeaseMs) {
    return std::make_unique<Process>(
        Strings{"sh", "-c", R"(exec "$@" >> "$0")", output, CliPath(), "watch", "--dsn", db.dsn(),
                "--poll_interval_ms=5", "--heartbeat_interval_ms=50",
                absl::StrCat("--lease_timeout_ms=", lease_timeout_ms), spec.ToJson()});
  }
  static void Stop(Process& worker) {
    worker.Signal(SIGTERM);
    CHECK_MESSAGE(worker.Wait() == 0, worker.errors());
  }

  // Applies the new lines, dropping repeated ids as a consumer does.
  void ReadOutput() {
    std::ifstream file(output);
    file.seekg(read_to);
    for (std::string line; std::getline(file, line) && !file.eof(); read_to = file.tellg()) {
      // A worker that was killed may have left the beginning of a line.
      auto batch = JsonMembers(line.substr(line.rfind(R"({"subscription":)")));
      ++kinds[JsonUnquote(batch["kind"])];
      if (!batch.contains("items")) continue;
      for (const std::string& item : JsonElements(batch["items"])) {
        const Change change = Change::FromJson(item);
        const bool repeated = copy.HasApplied(change.id);
        ++(repeated ? repeats : applied);
        if (!repeated) copy.Apply(change);
      }
    }
  }
  void WaitForApplied(size_t count) {
    WaitUntil(absl::StrCat(count, " changes"), [&] {
      ReadOutput();
      return applied >= count;
    });
  }
  void WaitForWork() { WaitForApplied(StockChanges(db) + 50); }
  void WaitForHoldings(const std::string& holdings) {
    WaitUntil("the holdings " + holdings, [&] { return Holdings(db) == holdings; });
  }
  void WaitForStarts(int count) {
    WaitUntil("workers to be ready", [&] {
      ReadOutput();
      return kinds["ready"] == count;
    });
  }
  void CheckCopy(Writers& writers) {
    writers.Stop();
    WaitForApplied(StockChanges(db));
    CHECK(copy.Differences(db.JsonRows("TABLE stock")) == Strings{});
    CHECK(applied == StockChanges(db));
    CHECK(kinds["gap"] == 0);
  }

  Database db;
  SubscriptionSpec spec = Work(8, "stock");
  std::string output = NewScratchFolder() / "output";
  std::streampos read_to = 0;
  Replica copy;
  std::map<std::string, int> kinds;
  size_t applied = 0;
  size_t repeats = 0;
};

TEST_CASE_FIXTURE(Deployment,
                  "a rolling deploy under changing names repeats and reorders nothing") {
  Writers writers(db.dsn());
  std::array workers = {Start(), Start()};
  for (int round = 0; round < 4; ++round) {
    const std::unique_ptr<Process> old = std::exchange(workers[round % 2], Start());
    WaitForStarts(3 + round);
    Stop(*old);
    WaitForWork();
  }
  CheckCopy(writers);
  CHECK(repeats == 0);
}

TEST_CASE_FIXTURE(Deployment, "a rolling deploy of a changed spec loses and reorders nothing") {
  Writers writers(db.dsn());
  const std::array old = {Start(), Start()};
  WaitForStarts(2);
  WaitForWork();
  spec.condition = R"({"id": {"_gte": 0}})";
  spec.partitions = 3;
  spec.replace = true;
  const std::array workers = {Start(), Start()};
  for (const auto& worker : old) {
    CHECK(worker->Wait() == 1);
    CHECK(Contains(worker->errors(), "was replaced"));
  }
  WaitForWork();
  CheckCopy(writers);
  WaitForHoldings("2 1");
}

TEST_CASE_FIXTURE(Deployment,
                  "scaling from one worker to four and back evens out, and repeats nothing") {
  Writers writers(db.dsn(), {.key_changes = false});
  const Strings shares = {"8", "4 4", "3 3 2", "2 2 2 2"};
  std::vector<std::unique_ptr<Process>> workers;
  for (const std::string& holdings : shares) {
    workers.push_back(Start());
    WaitForHoldings(holdings);
    WaitForWork();
  }
  for (size_t stopped = 1; stopped < shares.size(); ++stopped) {
    Stop(*workers[stopped - 1]);
    WaitForHoldings(shares[shares.size() - 1 - stopped]);
    WaitForWork();
  }
  CheckCopy(writers);
  CHECK(repeats == 0);
}

TEST_CASE_FIXTURE(Deployment, "the others take over from a worker that is killed") {
  bool key_changes = false;
  SUBCASE("with fixed keys") { key_changes = false; }
  SUBCASE("with key changes") { key_changes = true; }
  Writers writers(db.dsn(), {.key_changes = key_changes});
  const std::array workers = {Start(600), Start(600), Start()};
  WaitForStarts(3);
  for (size_t killed = 0; killed < 2; ++killed) {
    WaitForWork();
    workers[killed]->Signal(SIGKILL);
  }
  WaitForHoldings("8");
  WaitForWork();
  CheckCopy(writers);
}

TEST_CASE_FIXTURE(Deployment,
                  "a worker that is frozen past its lease gets a share again on waking") {
  Writers writers(db.dsn(), {.key_changes = false});
  const std::array workers = {Start(600), Start()};
  WaitForHoldings("4 4");
  WaitForWork();
  workers[0]->Signal(SIGSTOP);
  WaitForHoldings("8");
  WaitForWork();
  workers[0]->Signal(SIGCONT);
  WaitForHoldings("4 4");
  WaitForWork();
  // Nobody else is left to make up for it.
  Stop(*workers[1]);
  WaitForWork();
  CheckCopy(writers);
  CHECK(kinds["error"] == 0);
}

}  // namespace
}  // namespace pgrt::test
