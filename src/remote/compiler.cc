#include "remote/compiler.h"

#include <deque>
#include <utility>

#include "base/status.h"
#include "filter/draft.h"
#include "remote/identity.h"
#include "remote/literals.h"

namespace pgrt::internal {
namespace {

Transaction RunAs(const std::string& role, Statement statement, Millis timeout) {
  Transaction run = Transaction::Read({ActAs(Identity(role), timeout), std::move(statement)});
  run.patience = timeout;
  return run;
}

// Runs the query with nothing to decide. As a statement of its own, it also shows that the text of
// `conditions_sql` holds no second one. One with `where_sql` is only parsed, since the planner
// would call functions that may need the subscriber's settings.
Statement DryRun(const Shape& shape, const Query& query) {
  return {shape.where ? Cat("SELECT CASE WHEN false THEN EXISTS (", query.sql, ") END") : query.sql,
          {"[]", "{}", "{}", "{}"}};
}

void InferWhereTypes(Connection& connection, const std::vector<Compiler::Job>& jobs,
                     std::deque<FilterDraft>& drafts, Millis timeout) {
  std::vector<size_t> asked;
  std::vector<Transaction> inferences;
  for (size_t i = 0; i < jobs.size(); ++i) {
    const WhereSql* where = drafts[i].where();
    if (where == nullptr || !jobs[i].status->ok()) continue;
    asked.push_back(i);
    inferences.push_back(
        RunAs(*jobs[i].role, where->InferTypes(jobs[i].spec->where_params), timeout));
  }
  if (asked.empty()) return;
  const auto results = connection.RunAll(inferences);
  for (size_t place = 0; place < asked.size(); ++place) {
    const Compiler::Job& job = jobs[asked[place]];
    FilterDraft& draft = drafts[asked[place]];
    if (!results[place].ok()) {
      job.status->Update(draft.where()->ExplainRefusal(results[place].status()));
      continue;
    }
    std::vector<std::string> types;
    for (int param = 1; param <= std::ssize(job.spec->where_params); ++param) {
      types.emplace_back(results[place]->Text(0, param));
    }
    draft.SetWhereTypes(types);
  }
}

// `part` is the key of the spec that Postgres refused.
absl::Status ExplainDryRun(std::string_view part, const absl::Status& cause) {
  if (IsTransient(cause)) return cause;
  std::string reason(Message(cause));
  // Postgres advises a cast, which a condition cannot have.
  if (part == "condition" && SqlState(cause) == "42883") {
    reason = Cat(reason.substr(0, reason.find(". ")),
                 "; use an operator that the column's type has, or where_sql");
  }
  return Restate(cause, absl::StatusCode::kInvalidArgument, Cat("bad ", part, ": ", reason));
}

}  // namespace

void Compiler::Compile(Connection& connection, const std::vector<Job>& jobs) {
  LiteralReader literals;
  std::deque<FilterDraft> drafts;
  for (const Job& job : jobs) {
    FilterDraft& draft = drafts.emplace_back(*job.spec, *job.condition, job.table);
    job.status->Update(draft.Bind());
    if (!job.status->ok()) continue;
    for (const auto& value : draft.unread()) literals.Add(*job.role, value, *job.status);
  }
  literals.Finish(connection, timeout_);
  InferWhereTypes(connection, jobs, drafts, timeout_);

  NewShapes fresh;
  for (size_t i = 0; i < jobs.size(); ++i) {
    const Job& job = jobs[i];
    if (!job.status->ok()) continue;
    FilterDraft& draft = drafts[i];
    ShapeRef shape = shapes_.Find(draft.key());
    if (!shape) {
      const auto first = fresh.try_emplace(draft.key(), &job);
      shape = first.second ? draft.FinishShape() : first.first->second->filter->shape;
    }
    *job.filter = {shape, draft.FinishOperands(*shape)};
  }
  Verify(connection, fresh, jobs);
}

void Compiler::Verify(Connection& connection, const NewShapes& fresh,
                      const std::vector<Job>& jobs) {
  std::vector<Transaction> checks;
  std::vector<std::pair<const Shape*, std::string_view>> checked;
  for (const auto& entry : fresh) {
    const Shape& shape = *entry.second->filter->shape;
    if (IsDecidedInProcess(shape) && shape.conditions_sql.empty()) continue;
    for (const Query* query : {&shape.condition_query, &shape.sql_query}) {
      // A derived condition is decided in process, on texts.
      if (query->sql.empty() || (query == &shape.condition_query && shape.condition_is_derived)) {
        continue;
      }
      checks.push_back(RunAs(*entry.second->role, DryRun(shape, *query), timeout_));
      checked.emplace_back(&shape, query == &shape.sql_query ? "conditions_sql" : "condition");
    }
  }
  absl::flat_hash_map<const Shape*, absl::Status> refusals;
  const auto results = connection.RunAll(checks);
  for (size_t i = 0; i < results.size(); ++i) {
    const absl::Status& cause = results[i].status();
    if (cause.ok()) continue;
    refusals[checked[i].first] = ExplainDryRun(checked[i].second, cause);
  }
  for (const auto& entry : fresh) {
    const ShapeRef& shape = entry.second->filter->shape;
    if (!refusals.contains(shape.get())) shapes_.Add(entry.first, shape);
  }
  for (const Job& job : jobs) {
    const auto refusal = refusals.find(job.filter->shape.get());
    if (refusal != refusals.end()) job.status->Update(refusal->second);
  }
}

}  // namespace pgrt::internal
