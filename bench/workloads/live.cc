// 100,000 live queries of an issue tracker's users, under a policy that looks up memberships.

#include <algorithm>
#include <array>
#include <future>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "harness/copies.h"
#include "harness/failure.h"
#include "harness/meters.h"
#include "harness/stage.h"
#include "workloads/workloads.h"

namespace bench {
namespace {

// An org's users, projects and labels are numbered from its own number times this.
constexpr int64_t kPerOrg = 5;
constexpr int64_t kIssuesPerProject = 30;
constexpr int64_t kLiveWriters = 4;
constexpr int64_t kLiveRate = 5000;
constexpr int64_t kChangesPerCommit = 5;

// $0 is the users' role, $1 the number of orgs, $2 `kPerOrg` and $3 `kIssuesPerProject`.
constexpr const char* kLiveSchema = R"(
  CREATE TABLE memberships (org_id int, user_id int, PRIMARY KEY (user_id, org_id));
  CREATE TABLE issues (
    id bigint PRIMARY KEY, org_id int NOT NULL, project_id int NOT NULL, assignee_id int NOT NULL,
    status text NOT NULL, priority int NOT NULL, title text NOT NULL, updated_at bigint NOT NULL);
  CREATE TABLE issue_labels (
    issue_id bigint REFERENCES issues, label_id int, org_id int NOT NULL,
    PRIMARY KEY (issue_id, label_id));
  CREATE SEQUENCE new_issues START 1000000000;

  INSERT INTO memberships SELECT u / $2, u FROM generate_series(0, $1 * $2 - 1) u;
  INSERT INTO issues
  SELECT id, org, id / $3, org * $2 + id % $2, ('{todo,doing,done}'::text[])[id % 3 + 1], id % 4,
         'Issue ' || md5(id::text), id
  FROM generate_series(0, $1 * $2 * $3 - 1) id, LATERAL (SELECT id / $3 / $2) o(org);
  INSERT INTO issue_labels SELECT id, org_id * $2 + id / 7 % $2, org_id FROM issues WHERE id % 2 = 0;
  CREATE INDEX ON issues (project_id, updated_at);
  CREATE INDEX ON issues (org_id, updated_at);
  CREATE INDEX ON issues (assignee_id);
  CREATE INDEX ON issue_labels (label_id);
  ANALYZE;

  GRANT SELECT ON memberships, issues, issue_labels TO $0;
  ALTER TABLE issues ENABLE ROW LEVEL SECURITY;
  ALTER TABLE issue_labels ENABLE ROW LEVEL SECURITY;
  CREATE POLICY members ON issues USING (org_id IN (
    SELECT org_id FROM memberships WHERE user_id = current_setting('app.user_id')::int));
  CREATE POLICY members ON issue_labels USING (org_id IN (
    SELECT org_id FROM memberships WHERE user_id = current_setting('app.user_id')::int));
  SELECT postg_realtime.make_subscribable(name::regclass)
  FROM unnest('{memberships,issues,issue_labels}'::text[]) name;

  -- Changes exactly one row. A kind is from 0 to 9, and `pick` chooses a user or a label.
  CREATE FUNCTION change(kind int, issue bigint, pick int, stamp bigint) RETURNS void
  LANGUAGE plpgsql AS $$$$
  DECLARE
    org int := issue / $3 / $2;
  BEGIN
    IF kind < 5 THEN
      UPDATE issues SET title = 'Issue ' || md5(stamp::text), updated_at = stamp WHERE id = issue;
    ELSIF kind < 7 THEN
      UPDATE issues SET updated_at = stamp,
        status = CASE status WHEN 'todo' THEN 'doing' WHEN 'doing' THEN 'done' ELSE 'todo' END
      WHERE id = issue;
    ELSIF kind = 7 THEN
      UPDATE issues SET assignee_id = org * $2 + pick, updated_at = stamp WHERE id = issue;
    ELSIF kind = 8 THEN
      INSERT INTO issues VALUES (nextval('new_issues'), org, issue / $3, org * $2 + pick, 'todo',
                                 pick % 4, 'Issue ' || md5(stamp::text), stamp);
    ELSE
      DELETE FROM issue_labels WHERE issue_id = issue AND label_id = org * $2 + pick;
      IF NOT FOUND THEN INSERT INTO issue_labels VALUES (issue, org * $2 + pick, org); END IF;
    END IF;
  END$$$$)";

// One of the queries that every user has open, as a spec's keys and as SQL. $1 is the user, and
// also the number of a project and of a label. $2 is another of each, and $3 the user's org.
struct Screen {
  const char* keys;
  const char* sql;
};

// ROWS, RECENT and LABELLED stand for what `ScreenSpec` and `ScreensSql` put there. The last is
// followed by a label and the brackets that close it.
constexpr std::array<Screen, 10> kScreens = {{
    {R"("condition": {"org_id": $3}, RECENT)", "ROWS WHERE org_id = $3 RECENT"},
    {R"("condition": {"project_id": $1}, RECENT)", "ROWS WHERE project_id = $1 RECENT"},
    {R"("condition": {"project_id": $2}, RECENT)", "ROWS WHERE project_id = $2 RECENT"},
    {R"("condition": {"assignee_id": $1, "status": {"_neq": "done"}},
        "order_by": [{"priority": "desc"}], "limit": 10)",
     "ROWS WHERE assignee_id = $1 AND status <> 'done' ORDER BY priority DESC, id LIMIT 10"},
    {R"("condition": {"project_id": $1, LABELLED$1}}}, RECENT)",
     "ROWS WHERE project_id = $1 AND LABELLED$1) RECENT"},
    {R"("condition": {"project_id": $2, LABELLED$1}}})",
     "ROWS WHERE project_id = $2 AND LABELLED$1)"},
    {R"("condition": {"assignee_id": $1, LABELLED$2}}})",
     "ROWS WHERE assignee_id = $1 AND LABELLED$2)"},
    {R"("condition": {"project_id": $1}, "aggregate": {"group_by": ["status"], "count": true})",
     "SELECT to_json(status) || ',' || count(*) FROM issues WHERE project_id = $1 GROUP BY status"},
    {R"("condition": {"project_id": $2}, "aggregate": {"group_by": ["status"], "count": true})",
     "SELECT to_json(status) || ',' || count(*) FROM issues WHERE project_id = $2 GROUP BY status"},
    {R"("condition": {"assignee_id": $1, "status": "todo"}, "aggregate": {"count": true})",
     "SELECT count(*) FROM issues WHERE assignee_id = $1 AND status = 'todo'"},
}};
constexpr int64_t kScreensPerUser = kScreens.size();

std::vector<std::string> ScreenParameters(int64_t user) {
  const int64_t org = user / kPerOrg;
  return {absl::StrCat(user), absl::StrCat(org * kPerOrg + (user + 1) % kPerOrg),
          absl::StrCat(org)};
}

pgrt::SubscriptionSpec ScreenSpec(int64_t number, const std::string& role) {
  const std::vector<std::string> parameters = ScreenParameters(number / kScreensPerUser);
  const std::string keys = absl::StrReplaceAll(
      kScreens[number % kScreensPerUser].keys,
      {{"$1", parameters[0]},
       {"$2", parameters[1]},
       {"$3", parameters[2]},
       {"RECENT", R"("order_by": [{"updated_at": "desc"}], "limit": 20)"},
       {"LABELLED", R"("_exists": {"table": "issue_labels", "condition": {"label_id": )"}});
  pgrt::SubscriptionSpec spec =
      Must(pgrt::SubscriptionSpec::FromJson(absl::StrCat(R"({"table": "issues", )", keys, "}")));
  spec.role = role;
  spec.settings = {{"app.user_id", parameters[0]}};
  return spec;
}

// One row, with a column for each screen as `Copies::Verify` takes it.
std::string ScreensSql() {
  const auto column = [](std::string* sql, const Screen& screen) {
    absl::StrAppend(sql, "array_to_string(ARRAY(", screen.sql, "), E'\\n')");
  };
  return absl::StrReplaceAll(
      "SELECT " + absl::StrJoin(kScreens, ", ", column),
      {{"ROWS",
        "SELECT concat_ws(',', id, assignee_id, to_json(status), to_json(title), updated_at) "
        "FROM issues"},
       {"RECENT", "ORDER BY updated_at DESC, id LIMIT 20"},
       {"LABELLED", "EXISTS (SELECT FROM issue_labels WHERE issue_id = id AND label_id = "}});
}

int64_t MicrosNow() {
  return std::chrono::duration_cast<std::chrono::microseconds>(Clock::now().time_since_epoch())
      .count();
}

// The database, its writers, and a device with every user's screens.
class LiveTracker {
 public:
  explicit LiveTracker(const Settings& settings)
      : orgs_(std::max(settings.Scaled(2000), kLiveWriters)),
        stage_(settings),
        copies_(Prepare(), settings, queries(), /*rows=*/32,
                {"id", "assignee_id", "status", "title", "updated_at", "count"}),
        reader_(stage_.database().dsn()) {
    reader_.Run(absl::StrCat("SET ROLE ", stage_.member(), "; SET jit = off; PREPARE screens AS ",
                             ScreensSql()));
    for (int64_t writer = 0; writer < kLiveWriters; ++writer) {
      writers_.emplace_back(stage_.database().dsn())
          .Prepare("change",
                   "SELECT change(kind, issue, pick, $4) "
                   "FROM unnest($1::int[], $2::bigint[], $3::int[]) c(kind, issue, pick)");
    }
  }

  int64_t users() const { return orgs_ * kPerOrg; }
  int64_t queries() const { return users() * kScreensPerUser; }

  void Subscribe(Report& report) {
    const double heap_before = HeapBytes();
    const Stopwatch subscribing;
    copies_.Subscribe([&](int64_t number) { return ScreenSpec(number, stage_.member()); });
    report.Add({"Time to subscribe", "seconds"}, Side::kLibpgrt, subscribing.Seconds());
    copies_.CatchUp();
    const pgrt::Statistics statistics = stage_.device().statistics();
    const auto shared = static_cast<double>(statistics.live_bytes);
    const double each = (HeapBytes() - heap_before - shared) / static_cast<double>(queries());
    report.Add({"Shared rows", "rows"}, Side::kLibpgrt, static_cast<double>(statistics.live_rows));
    report.Add({"Shared rows' size", "MB"}, Side::kLibpgrt, shared / 1e6);
    report.Add({"Heap beside them", "bytes per query"}, Side::kLibpgrt, each);
    report.Judge("Bytes per query beside the shared rows", each, Bound::kAtMost, 2000);
  }

  struct SteadyRun {
    double written_per_second = 0;
    double changes_per_second = 0;
    double items_per_change = 0;
    double queries_per_change = 0;
    double longest_lag_ms = 0;
    std::vector<double> latencies_ms = {};
  };

  SteadyRun RunSteady(int64_t commits_per_writer) {
    SteadyRun run;
    // Every change of an issue brings it into its org's first screen, with the time of its write.
    copies_.ObserveItems([&, began = MicrosNow()](int64_t number, const pgrt::Item& item) {
      if (number % kScreensPerUser != 0 || item.op() == pgrt::Op::kLeave) return;
      const int64_t written = ParseInteger(item.value("updated_at").value_or(""));
      if (written >= began)
        run.latencies_ms.push_back(static_cast<double>(MicrosNow() - written) / 1000);
    });
    const int64_t items = copies_.items();
    const int64_t asked = QueriesAsked();
    const Stopwatch running;
    std::vector<std::future<double>> writing;
    writing.reserve(kLiveWriters);
    for (int64_t writer = 0; writer < kLiveWriters; ++writer) {
      writing.push_back(std::async(std::launch::async, [&, writer, seed = random_()] {
        WriteSteadily(writer, commits_per_writer, seed);
        return running.Seconds();
      }));
    }
    double write_seconds = 0;
    for (std::future<double>& writer : writing) {
      while (writer.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
        copies_.Receive(std::chrono::milliseconds(10));
        run.longest_lag_ms =
            std::max(run.longest_lag_ms, static_cast<double>(stage_.device().statistics().lag_ms));
      }
      write_seconds = std::max(write_seconds, writer.get());
    }
    copies_.CatchUp();
    copies_.ObserveItems({});
    if (run.latencies_ms.empty()) Fail("no change arrived");
    const auto changes = static_cast<double>(commits_per_writer * kLiveWriters * kChangesPerCommit);
    run.written_per_second = changes / write_seconds;
    run.changes_per_second = changes / running.Seconds();
    run.items_per_change = static_cast<double>(copies_.items() - items) / changes;
    run.queries_per_change = static_cast<double>(QueriesAsked() - asked) / changes;
    return run;
  }

  // Each returns the queries that one change costs. The last org has no user online.
  double ChangeUnwatchedOrg(int64_t commits) {
    const int64_t asked = QueriesAsked();
    const int64_t items = copies_.items();
    for (int64_t commit = 0; commit < commits; ++commit) Commit(0, random_, [&] { return orgs_; });
    copies_.CatchUp();
    if (copies_.items() != items) Fail("a change that touches no query was delivered");
    return static_cast<double>(QueriesAsked() - asked) /
           static_cast<double>(commits * kChangesPerCommit);
  }

  double RevokeAndRestoreMemberships(int64_t count) {
    const int64_t asked = QueriesAsked();
    for (int64_t i = 0; i < count; ++i) {
      const auto user = static_cast<int64_t>(random_() % users());
      for (const char* sql : {"DELETE FROM memberships WHERE user_id = $0 AND org_id = $1",
                              "INSERT INTO memberships VALUES ($1, $0)"}) {
        stage_.connection().Run(absl::Substitute(sql, user, user / kPerOrg));
        copies_.CatchUp();
        Verify(user);
      }
    }
    return static_cast<double>(QueriesAsked() - asked) / static_cast<double>(2 * count);
  }

  void Verify(int64_t user) {
    const Rows truth = reader_.Run(absl::StrCat("SET app.user_id = ", user, "; EXECUTE screens(",
                                                absl::StrJoin(ScreenParameters(user), ", "), ")"));
    for (int screen = 0; screen < kScreensPerUser; ++screen) {
      copies_.Verify(user * kScreensPerUser + screen, truth.Text(0, screen));
    }
  }

 private:
  pgrt::Device& Prepare() {
    stage_.connection().Run(
        absl::Substitute(kLiveSchema, stage_.member(), orgs_ + 1, kPerOrg, kIssuesPerProject));
    return stage_.OpenDevice();
  }

  int64_t QueriesAsked() {
    const pgrt::Statistics statistics = stage_.device().statistics();
    return statistics.live_refreshes + statistics.live_lookups + statistics.policy_queries +
           statistics.condition_queries;
  }

  // Each writer has orgs of its own, so that none waits for another's row.
  void WriteSteadily(int64_t writer, int64_t commits, uint64_t seed) {
    constexpr std::chrono::microseconds kInterval(1'000'000 * kChangesPerCommit / kLiveRate);
    std::mt19937_64 random(seed);
    const Clock::time_point start = Clock::now();
    for (int64_t commit = 0; commit < commits; ++commit) {
      std::this_thread::sleep_until(start + (commit * kLiveWriters + writer) * kInterval);
      Commit(writer, random, [&] {
        return static_cast<int64_t>(random() % (orgs_ / kLiveWriters)) * kLiveWriters + writer;
      });
    }
  }

  void Commit(int64_t writer, std::mt19937_64& random, absl::FunctionRef<int64_t()> choose_org) {
    constexpr int64_t kIssuesPerOrg = kPerOrg * kIssuesPerProject;
    std::vector<uint64_t> kinds, issues, picks;
    for (int64_t change = 0; change < kChangesPerCommit; ++change) {
      const int64_t org = choose_org();
      kinds.push_back(random() % 10);
      issues.push_back(org * kIssuesPerOrg + random() % kIssuesPerOrg);
      picks.push_back(random() % kPerOrg);
    }
    const auto array = [](const auto& list) { return "{" + absl::StrJoin(list, ",") + "}"; };
    writers_[writer].RunPrepared(
        "change", {array(kinds), array(issues), array(picks), absl::StrCat(MicrosNow())});
  }

  const int64_t orgs_;
  Stage stage_;
  Copies copies_;
  // Has the users' role.
  Connection reader_;
  std::vector<Connection> writers_;
  std::mt19937_64 random_{1};
};

}  // namespace

void Live(const Settings& settings, Report& report) {
  const Metric rate{"Changes until caught up", "changes/s"};
  const Metric lag{"Longest lag", "ms"};
  const Metric p50{"Latency, p50", "ms"};
  const Metric p99{"Latency, p99", "ms"};
  const Metric unwatched{"A change that touches no query", "queries"};
  const Metric membership{"A membership change", "queries"};
  const auto add = [&](const Metric& metric, double sample) {
    report.Add(metric, Side::kLibpgrt, sample);
  };

  LiveTracker tracker(settings);
  tracker.Subscribe(report);
  for (int i = 0; i < settings.repetitions; ++i) {
    const auto run =
        tracker.RunSteady(settings.Scaled(10 * kLiveRate / kChangesPerCommit / kLiveWriters));
    add({"Changes written", rate.unit}, run.written_per_second);
    add(rate, run.changes_per_second);
    add(lag, run.longest_lag_ms);
    add(p50, Quantile(run.latencies_ms, 0.5));
    add(p99, Quantile(run.latencies_ms, 0.99));
    add({"A change delivers", "items"}, run.items_per_change);
    add({"A change costs", "queries"}, run.queries_per_change);
    add(unwatched, tracker.ChangeUnwatchedOrg(20));
    add(membership, tracker.RevokeAndRestoreMemberships(3));
  }
  for (int64_t user = 0; user < tracker.users(); ++user) tracker.Verify(user);

  report.Judge("Changes/s until caught up", report.Median(rate), Bound::kAtLeast, 0.95 * kLiveRate);
  report.Judge("Queries for a change that touches none", report.Median(unwatched), Bound::kAtMost,
               0);
  report.Judge("Queries for a membership change", report.Median(membership), Bound::kAtMost,
               kScreensPerUser);
  report.AddPlot({"live",
                  absl::StrCat(Readable(tracker.queries()), " live queries at 5,000 changes/s"),
                  {p50, p99, lag}});
}

}  // namespace bench
