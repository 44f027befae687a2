#include "query/query_compiler.h"

#include <deque>
#include <map>

#include "base/status.h"
#include "remote/identity.h"

namespace pgrt::internal {
namespace {

// Has Postgres parse the query without planning it. The planner would call a policy's stable
// functions, which may well fail for want of the subscriber's settings.
Transaction CheckNamesAndTypes(const Plan& plan, Millis timeout) {
  Transaction check =
      Transaction::Read({ActAs(Identity(plan.root().source->access->role), timeout),
                         {Cat("SELECT CASE WHEN false THEN EXISTS (", plan.sql, ") END"), {"{}"}}});
  check.patience = timeout;
  return check;
}

// For a query that Postgres refuses.
absl::Status ExplainBadQuery(const absl::Status& cause) {
  if (IsTransient(cause) || absl::IsPermissionDenied(cause)) return cause;
  std::string reason(Message(cause));
  // Postgres advises a cast or an operator, which a spec cannot have.
  if (SqlState(cause) == "42883") {
    reason = Cat(reason.substr(0, reason.find(". ")),
                 "; use a column whose type has that, or convert it in a view");
  }
  return Restate(cause, absl::StatusCode::kInvalidArgument, Cat("bad live query: ", reason));
}

// Only the root has a `where_sql`.
SourceCache::Key SourceKey(const QueryCompiler::Job& job, const BoundRelation& bound,
                           bool is_root) {
  return {bound.relation->table, *job.role, is_root ? job.spec->where_sql : ""};
}

std::string SpecToCompileAgain(SubscriptionSpec spec) {
  spec.live = true;
  spec.limit = 0;
  spec.settings.clear();
  for (std::string* text : {&spec.role, &spec.after, &spec.type, &spec.additional_data})
    text->clear();
  return spec.ToJson();
}

}  // namespace

void QueryCompiler::Compile(Connection& connection, const std::vector<Job>& jobs) {
  std::vector<Draft> drafts;
  // Their relations point into them.
  drafts.reserve(jobs.size());
  for (const Job& job : jobs) {
    absl::StatusOr<LiveSpec> spec = LiveSpec::Parse(*job.spec, *job.condition);
    job.status->Update(spec.status());
    if (!job.status->ok()) continue;
    drafts.push_back({&job, *std::move(spec)});
    drafts.back().relations = ListRelations(drafts.back().spec);
  }
  if (drafts.empty()) return;
  if (!FindSources(connection, drafts)) FindSources(connection, drafts);
  CompileFilters(connection, drafts);
  MakePlans(connection, drafts);
}

bool QueryCompiler::FindSources(Connection& connection, std::vector<Draft>& drafts) {
  std::set<SourceCache::Key> wanted;
  for (const Draft& draft : drafts) {
    for (const BoundRelation& bound : draft.relations) {
      wanted.insert(SourceKey(*draft.job, bound, &bound == draft.relations.data()));
    }
  }
  const SourceCache::Found found = sources_.Find(connection, wanted);
  bool up_to_date = true;
  for (Draft& draft : drafts) {
    for (BoundRelation& bound : draft.relations) {
      const absl::StatusOr<SourceRef>& source =
          found.at(SourceKey(*draft.job, bound, &bound == draft.relations.data()));
      draft.job->status->Update(source.status());
      if (!source.ok()) continue;
      bound.source = *source;
      if (bound.source->has_unseen_reads &&
          sources_.AddObservedReads(*bound.source, *draft.job->observed)) {
        up_to_date = false;
      }
    }
  }
  return up_to_date;
}

void QueryCompiler::CompileFilters(Connection& connection, std::vector<Draft>& drafts) {
  std::deque<SubscriptionSpec> specs;
  std::vector<Compiler::Job> jobs;
  for (Draft& draft : drafts) {
    if (!draft.job->status->ok()) continue;
    for (BoundRelation& bound : draft.relations) {
      specs.push_back({.columns = bound.relation->columns, .live = true});
      if (&bound == draft.relations.data()) {
        specs.back().where_sql = draft.job->spec->where_sql;
        specs.back().where_params = draft.job->spec->where_params;
      }
      jobs.push_back({&specs.back(), &bound.relation->condition, bound.source->access->table,
                      draft.job->role, &bound.filter, draft.job->status});
    }
  }
  filters_.Compile(connection, jobs);
}

void QueryCompiler::MakePlans(Connection& connection, std::vector<Draft>& drafts) {
  std::map<std::string, absl::StatusOr<PlanRef>> fresh;
  std::vector<std::string> keys(drafts.size());
  for (size_t i = 0; i < drafts.size(); ++i) {
    const Draft& draft = drafts[i];
    if (!draft.job->status->ok()) continue;
    keys[i] = PlanKey(draft.spec, draft.relations);
    draft.job->query->plan = plans_.Find(keys[i]);
    if (draft.job->query->plan || fresh.contains(keys[i])) continue;
    fresh[keys[i]] = MakePlan(draft.spec, draft.relations, highest_);
  }

  std::vector<Transaction> checks;
  for (const auto& entry : fresh) {
    if (entry.second.ok()) checks.push_back(CheckNamesAndTypes(**entry.second, timeout_));
  }
  const auto results = connection.RunAll(checks);
  auto result = results.begin();
  for (auto& entry : fresh) {
    if (!entry.second.ok()) continue;
    const absl::Status& checked = (result++)->status();
    if (checked.ok()) {
      plans_.Add(entry.first, *entry.second);
    } else {
      entry.second = ExplainBadQuery(checked);
    }
  }

  for (size_t i = 0; i < drafts.size(); ++i) {
    const Job& job = *drafts[i].job;
    if (job.status->ok() && !job.query->plan) {
      const absl::StatusOr<PlanRef>& plan = fresh.at(keys[i]);
      *job.status = plan.status();
      if (plan.ok()) job.query->plan = *plan;
    }
    if (!job.status->ok()) continue;
    for (BoundRelation& bound : drafts[i].relations) {
      job.query->filters.push_back(std::move(bound.filter));
    }
    job.query->spec_json = SpecToCompileAgain(*job.spec);
    job.query->marks = job.spec->marks;
    job.query->resumes = !job.spec->after.empty();
  }
}

}  // namespace pgrt::internal
