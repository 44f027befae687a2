// Feeds without a condition, which row-level security alone tells apart.

#include <string>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "harness/contacts.h"
#include "harness/ledger.h"
#include "harness/meters.h"
#include "harness/pgrt_reader.h"
#include "harness/secured_contacts.h"
#include "workloads/workloads.h"

namespace bench {
namespace {

std::string OrgOfUser(int64_t user) { return absl::StrCat("org-", user); }

std::string MembershipRules(int64_t users, const std::string& policy) {
  std::string tables = absl::StrFormat(R"(
      CREATE TABLE memberships (user_id int, org_id text, PRIMARY KEY (user_id, org_id));
      INSERT INTO memberships SELECT n, org FROM generate_series(0, %d) n,
        unnest(ARRAY['org-' || n, 'everyone']) org;
      ANALYZE memberships;
      SELECT postg_realtime.make_subscribable('memberships');
      CREATE FUNCTION is_member(p_org text) RETURNS boolean LANGUAGE sql STABLE SECURITY DEFINER AS $$
        SELECT EXISTS (SELECT FROM memberships WHERE user_id = current_setting('app.user_id')::int
                         AND org_id = split_part(p_org, '/', 1)) $$;
      CREATE FUNCTION is_member_plpgsql(p_org text) RETURNS boolean LANGUAGE plpgsql STABLE
      SECURITY DEFINER AS $$ BEGIN
        RETURN EXISTS (SELECT FROM memberships WHERE user_id = current_setting('app.user_id')::int
                         AND org_id = split_part(p_org, '/', 1)); END $$)",
                                       users - 1);
  if (policy.empty()) return tables;
  return absl::StrCat(tables, "; ALTER TABLE contacts ENABLE ROW LEVEL SECURITY;",
                      "CREATE POLICY tenant ON contacts USING (", policy, ")");
}

// A `contacts` table, with users who are each a member of their own org and of `everyone`.
class Members : SecuredContacts {
 public:
  // Without a policy, a condition picks each user's own org.
  Members(const Settings& settings, int64_t users, const std::string& policy)
      : SecuredContacts(settings, MembershipRules(users, policy)), users_(users) {
    reader_.Subscribe(users_, [&](int64_t user) {
      return pgrt::SubscriptionSpec{
          .table = "contacts",
          .condition = policy.empty() ? absl::StrFormat(R"({"org_id":"%s"})", OrgOfUser(user)) : "",
          .role = role_,
          .settings = {{"app.org_id", OrgOfUser(user)}, {"app.user_id", absl::StrCat(user)}}};
    });
  }

  // Waits until the device has asked all that it asks by itself. Returns how long that went on.
  double AwaitNoQueries(const Settings& settings) {
    const Stopwatch waiting;
    double seconds = 0;
    for (int64_t known = -1; std::exchange(known, queries()) != known;) {
      seconds = waiting.Seconds();
      std::this_thread::sleep_for(std::chrono::duration<double>(0.5 * settings.scale));
    }
    return seconds;
  }

  // Returns changes/s.
  double DrainOwnRows(int64_t changes) {
    // Nobody is in its org, so a run that skipped the checks would fail.
    const int64_t hidden = ids_.Take(1).first;
    const IdRange ids = ids_.Take(changes);
    reader_.Accumulate([&] {
      writer_.Insert(hidden, {.org_id = "rival"});
      for (int64_t id = ids.first; id < ids.end(); ++id) {
        writer_.Insert(id, {.org_id = OrgOfUser(Addressee(id, users_))});
      }
    });
    AddressedLedger ledger(ids, users_);
    const Stopwatch draining;
    reader_.Receive(changes, [&](int64_t user, int64_t id) { ledger.Record(user, id); });
    const double seconds = draining.Seconds();
    reader_.ExpectNoMore();
    return static_cast<double>(changes) / seconds;
  }

  // Returns the milliseconds from its write until all have it.
  double BroadcastTo(const std::string& org) {
    const IdRange ids = ids_.Take(1);
    BroadcastLedger ledger(ids, users_);
    const Stopwatch waiting;
    writer_.Insert(ids.first, {.org_id = org});
    reader_.Receive(users_, [&](int64_t user, int64_t id) { ledger.Record(user, id); });
    const double seconds = waiting.Seconds();
    writer_.Insert(ids_.Take(1).first, {.org_id = "rival"});
    reader_.ExpectNoMore();
    return 1000 * seconds;
  }

  int64_t queries() { return reader_.device().statistics().policy_queries; }

 private:
  int64_t users_;
};

void MeasurePolicyDrains(const Settings& settings, Report& report) {
  const std::pair<Metric, const char*> policies[] = {
      {{"Drain without a policy", "changes/s"}, ""},
      {{"Drain under org = setting", "changes/s"}, "org_id = current_setting('app.org_id')"},
      {{"Drain under a membership subquery", "changes/s"},
       "org_id IN (SELECT org_id FROM memberships WHERE user_id = "
       "current_setting('app.user_id')::int)"}};
  Plot plot{"policies", "Each change seen by one of many identities", {}};
  for (const auto& [rate, policy] : policies) {
    Members members(settings, settings.Scaled(10'000), policy);
    const double seconds = members.AwaitNoQueries(settings);
    const int64_t queries = members.queries();
    for (int i = 0; i < settings.repetitions; ++i) {
      report.Add(rate, Side::kLibpgrt, members.DrainOwnRows(settings.Scaled(60'000)));
    }
    plot.metrics.push_back(rate);
    if (rate == policies[0].first) continue;
    report.Add({rate.name + ", queries meanwhile", "queries"}, Side::kLibpgrt,
               static_cast<double>(members.queries() - queries));
    report.Add({rate.name + ", preparing after the last ready", "s"}, Side::kLibpgrt, seconds);
    report.Judge(rate.name + " ÷ without", report.Ratio(rate, policies[0].first), Bound::kAtLeast,
                 0.5);
  }
  report.AddPlot(plot);
}

void MeasureBroadcasts(const Settings& settings, const char* language, const char* policy,
                       Report& report) {
  const std::string name = absl::StrCat("One change to all under f(column) in ", language);
  const Metric cold{name + ", new value", "ms"};
  const Metric warm{name + ", known value", "ms"};
  Members members(settings, settings.Scaled(1000), policy);
  members.BroadcastTo("everyone");
  for (int i = 0; i < settings.repetitions; ++i) {
    const std::string org = absl::StrCat("everyone/", i);
    for (const Metric& metric : {cold, warm}) {
      members.AwaitNoQueries(settings);
      report.Add(metric, Side::kLibpgrt, members.BroadcastTo(org));
    }
  }
  report.Judge(cold.name + ", ms", report.Median(cold), Bound::kAtMost, 60);
  report.Judge(warm.name + ", ms", report.Median(warm), Bound::kAtMost, 6);
}

}  // namespace

void Policies(const Settings& settings, Report& report) {
  MeasurePolicyDrains(settings, report);
  MeasureBroadcasts(settings, "SQL", "is_member(org_id)", report);
  MeasureBroadcasts(settings, "PL/pgSQL", "is_member_plpgsql(org_id)", report);
}

}  // namespace bench
