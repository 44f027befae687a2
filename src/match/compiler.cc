#include "match/compiler.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "base/status.h"
#include "match/index.h"
#include "match/literals.h"
#include "match/queries.h"
#include "match/question.h"
#include "match/sql_text.h"

namespace pgrt::internal {
namespace {

bool IsExact(Operator op, const Column& column) {
  if (TestsNull(op)) return true;
  if (column.kind >= ValueKind::kJson || !column.deterministic) return false;
  switch (op) {
    case Operator::kEq:
    case Operator::kNeq:
    case Operator::kIn:
    case Operator::kNin:
      return true;
    case Operator::kLike:
      return column.kind == ValueKind::kText || column.kind == ValueKind::kPaddedText;
    case Operator::kIlike:
    case Operator::kContains:
      return false;
    default:
      return column.bytewise && column.kind != ValueKind::kEnum;
  }
}

bool IsAllExact(const Shape& shape) {
  bool exact = !shape.AsksSql();
  ForEachLeaf(shape.condition, [&](const Term& term) { exact = exact && term.exact; });
  return exact;
}

absl::StatusOr<std::vector<std::string>> ResolveNames(const Table& table,
                                                      const std::vector<std::string>& spellings) {
  std::vector<std::string> names;
  for (const std::string& spelling : spellings) {
    PGRT_ASSIGN_OR_RETURN(const Column* column, table.Resolve(spelling));
    names.push_back(column->name);
  }
  std::sort(names.begin(), names.end());
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

// `part` is the key of the spec that Postgres refused.
absl::Status ExplainDryRun(std::string_view part, const absl::Status& cause) {
  if (IsTransient(cause)) return cause;
  std::string reason(Message(cause));
  // Postgres advises a cast, which a condition cannot have.
  if (part == "condition" && SqlState(cause) == "42883") {
    reason = Cat(reason.substr(0, reason.find(". ")),
                 "; use an operator that the column's type has, or conditions_sql");
  }
  return Restate(cause, absl::StatusCode::kInvalidArgument, Cat("bad ", part, ": ", reason));
}

// One spec on its way to a filter.
class Draft {
 public:
  Draft(const Compiler::Job& job, LiteralReader& literals) : job_(job), literals_(literals) {}

  absl::Status Bind() {
    const SubscriptionSpec& spec = *job_.spec;
    shape_.table = job_.table;
    for (const Op op : spec.ops) shape_.ops |= OpBit(op);
    if (spec.ops.empty()) {
      shape_.ops =
          OpBit(Op::kInsert) | OpBit(Op::kUpdate) | OpBit(Op::kDelete) | OpBit(Op::kTruncate);
    }
    PGRT_ASSIGN_OR_RETURN(shape_.fields, ResolveNames(*job_.table, spec.fields));
    PGRT_ASSIGN_OR_RETURN(shape_.columns, ResolveNames(*job_.table, spec.columns));
    PGRT_RETURN_IF_ERROR(BindTerm(*job_.condition, nullptr, shape_.condition));
    shape_.conditions_sql = spec.conditions_sql;
    if (!spec.conditions_sql.empty()) {
      if (shape_.condition.children.empty()) DeriveCondition();
      slots_.push_back(spec.conditions_params);
    }
    shape_.slots = static_cast<uint32_t>(slots_.size());
    Append(key_, reinterpret_cast<uintptr_t>(job_.table.get()), " ", shape_.ops,
           JsonStrings(shape_.fields), JsonStrings(shape_.columns), spec.conditions_sql);
    return absl::OkStatus();
  }

  // Equal for equal shapes.
  const std::string& key() const { return key_; }

  ShapeRef FinishShape() {
    const Table& table = *shape_.table;
    shape_.delivers_all = table.reads_all && shape_.columns.empty();
    shape_.delivered.insert(shape_.columns.begin(), shape_.columns.end());
    shape_.delivered.insert(table.key.begin(), table.key.end());
    if (!table.reads_all && shape_.columns.empty()) {
      for (const Column& column : table.columns) {
        if (column.readable && column.captured) shape_.delivered.insert(column.name);
      }
    }
    shape_.sql_reads_event = MayReadEvent(shape_.conditions_sql);
    shape_.sql_row_keys = RowKeysRead(shape_.conditions_sql);
    BuildQueries(shape_);
    return std::make_shared<const Shape>(std::move(shape_));
  }

  Operands FinishOperands(const Shape& shape) {
    ForEachLeaf(shape.condition, [&](const Term& term) {
      if (TestsNull(term.op) || TakesPattern(term.op)) return;
      std::vector<std::string>& texts = slots_[term.slot];
      for (std::string& text : texts) text = std::string(EqualityKey(term.kind, text));
      std::sort(texts.begin(), texts.end());
      texts.erase(std::unique(texts.begin(), texts.end()), texts.end());
    });
    return Operands(slots_);
  }

 private:
  absl::Status BindTerm(const Condition& condition, const Column* column, Term& term) {
    term.op = condition.op;
    Append(key_, static_cast<int>(term.op), "(");
    if (column != nullptr) {
      BindLeaf(condition, *column, term);
    } else {
      PGRT_RETURN_IF_ERROR(BindChildren(condition, term));
    }
    key_ += ')';
    return absl::OkStatus();
  }

  // An object's keys are sorted, so that their order and spelling make no difference.
  absl::Status BindChildren(const Condition& condition, Term& term) {
    using Child = std::pair<const Condition*, const Column*>;
    std::vector<Child> children;
    for (const Condition& child : condition.children) {
      children.emplace_back(&child, nullptr);
      if (IsLogical(child.op)) continue;
      PGRT_ASSIGN_OR_RETURN(children.back().second, job_.table->Resolve(child.key));
    }
    const auto rank = [](const Child& child) {
      return std::tuple(child.second == nullptr,
                        child.second ? std::string_view(child.second->name) : "", child.first->op,
                        child.first);
    };
    std::sort(children.begin(), children.end(),
              [&](const Child& a, const Child& b) { return rank(a) < rank(b); });
    for (size_t i = 0; i < children.size(); ++i) {
      const Child& child = children[i];
      if (i > 0 && child.second != nullptr && child.second == children[i - 1].second &&
          child.first->key != children[i - 1].first->key) {
        return Invalid("the condition names column ", JsonString(child.second->name),
                       " twice; use one key, or _and");
      }
      PGRT_RETURN_IF_ERROR(BindTerm(*child.first, child.second, term.children.emplace_back()));
    }
    return absl::OkStatus();
  }

  void BindLeaf(const Condition& condition, const Column& column, Term& term) {
    term.column = &column;
    term.kind = column.kind;
    term.exact = IsExact(term.op, column);
    if (!TestsNull(term.op)) {
      term.slot = static_cast<uint32_t>(slots_.size());
      std::vector<std::string>& texts = slots_.emplace_back();
      // The reader keeps pointers to the texts.
      texts.reserve(condition.operands.size());
      for (const Json& operand : condition.operands) {
        if (operand.is(Json::Type::kNull)) {
          term.list_has_null = true;
        } else if (TakesPattern(term.op)) {
          texts.push_back(operand.text);
        } else {
          literals_.Read(*job_.table, column, operand, texts.emplace_back(), *job_.status);
        }
      }
    }
    Append(key_, &column - job_.table->columns.data(), term.list_has_null ? "n" : "");
  }

  // For these types `->>` gives the image's own text, so this process can do some or all of the
  // SQL's work.
  void DeriveCondition() {
    const std::vector<std::string>& params = job_.spec->conditions_params;
    const SqlComparisons comparisons = FindComparisons(shape_.conditions_sql);
    for (const SqlComparison& comparison : comparisons.leading) {
      const Column* column = job_.table->Find(comparison.column);
      if (column == nullptr || !column->captured || !column->readable ||
          column->kind >= ValueKind::kJson || column->kind == ValueKind::kFloat ||
          comparison.param >= params.size() ||
          (comparison.like && params[comparison.param].ends_with('\\'))) {
        continue;
      }
      shape_.condition.children.push_back({.op = comparison.like ? Operator::kLike : Operator::kEq,
                                           .column = column,
                                           .kind = ValueKind::kText,
                                           .slot = static_cast<uint32_t>(slots_.size())});
      slots_.push_back({params[comparison.param]});
      shape_.condition_is_derived = true;
      Append(key_, comparison.like ? "~" : "=", comparison.param, " ");
    }
    shape_.condition_replaces_sql =
        comparisons.complete && shape_.condition.children.size() == comparisons.leading.size();
  }

  const Compiler::Job& job_;
  LiteralReader& literals_;
  Shape shape_;
  std::vector<std::vector<std::string>> slots_;
  std::string key_;
};

}  // namespace

void Compiler::Compile(const std::vector<Job>& jobs) {
  LiteralReader literals;
  std::deque<Draft> drafts;
  for (const Job& job : jobs) job.status->Update(drafts.emplace_back(job, literals).Bind());
  literals.Finish(connection_, timeout_);

  absl::flat_hash_map<std::string, ShapeRef> fresh;
  for (size_t i = 0; i < jobs.size(); ++i) {
    const Job& job = jobs[i];
    if (!job.status->ok()) continue;
    Draft& draft = drafts[i];
    ShapeRef shape = shapes_.Find(draft.key());
    if (!shape) {
      ShapeRef& made = fresh[draft.key()];
      if (!made) made = draft.FinishShape();
      shape = made;
    }
    *job.filter = {shape, ShareIdentity(job.table->role, *job.spec), draft.FinishOperands(*shape)};
  }
  Verify(fresh, jobs);
}

IdentityRef Compiler::ShareIdentity(const std::string& role, const SubscriptionSpec& spec) {
  std::string key = JsonString(role);
  for (const auto& setting : spec.settings) {
    Append(key, JsonString(setting.first), JsonString(setting.second));
  }
  IdentityRef identity = identities_.Find(key);
  if (!identity) {
    identity = std::make_shared<const Identity>(Identity{role, spec.settings});
    identities_.Add(key, identity);
  }
  return identity;
}

void Compiler::Verify(const absl::flat_hash_map<std::string, ShapeRef>& fresh,
                      const std::vector<Job>& jobs) {
  std::vector<Transaction> checks;
  std::vector<std::pair<const Shape*, std::string_view>> checked;
  for (const auto& entry : fresh) {
    const Shape& shape = *entry.second;
    if (IsAllExact(shape) && shape.conditions_sql.empty()) continue;
    for (const Query* query : {&shape.condition_query, &shape.sql_query}) {
      // A derived condition is decided in process, on texts.
      if (query->sql.empty() || (query == &shape.condition_query && shape.condition_is_derived))
        continue;
      checks.push_back(DryRun(*query, {shape.table->role, {}}, timeout_));
      checked.emplace_back(&shape, query == &shape.sql_query ? "conditions_sql" : "condition");
    }
  }
  absl::flat_hash_map<const Shape*, absl::Status> refusals;
  const auto results = connection_.RunAll(checks);
  for (size_t i = 0; i < results.size(); ++i) {
    const absl::Status& cause = results[i].status();
    if (cause.ok()) continue;
    refusals[checked[i].first] = ExplainDryRun(checked[i].second, cause);
  }
  for (const auto& entry : fresh) {
    if (!refusals.contains(entry.second.get())) shapes_.Add(entry.first, entry.second);
  }
  for (const Job& job : jobs) {
    const auto refusal = refusals.find(job.filter->shape.get());
    if (refusal != refusals.end()) job.status->Update(refusal->second);
  }
}

MatchMode MatchModeOf(const Filter& filter) {
  if (IsAllExact(*filter.shape))
    return IsIndexed(filter) ? MatchMode::kIndexed : MatchMode::kScanned;
  return IsIndexed(filter) ? MatchMode::kIndexedPostgres : MatchMode::kPostgres;
}

absl::StatusOr<bool> StillFits(const Shape& shape, const Table& now) {
  const Table& then = *shape.table;
  bool fits = then.name == now.name && then.key == now.key && then.SameAccess(now);
  const auto same_type = [&](const Column& was) {
    const Column* is = now.Find(was.name);
    return is != nullptr && is->Definition() == was.Definition() && is->kind == was.kind &&
           std::all_of(was.labels.begin(), was.labels.end(), [&](const std::string& label) {
             return std::find(is->labels.begin(), is->labels.end(), label) != is->labels.end();
           });
  };
  std::vector<std::string> named = shape.fields;
  named.insert(named.end(), shape.columns.begin(), shape.columns.end());
  ForEachLeaf(shape.condition, [&](const Term& term) {
    named.push_back(term.column->name);
    fits = fits && same_type(*term.column);
  });
  for (const std::string& name : shape.policy_query.columns)
    fits = fits && same_type(*then.Find(name));
  for (const std::string& name : named) {
    const Column* column = now.Find(name);
    if (column == nullptr || column->number != then.Find(name)->number) {
      return absl::NotFoundError(
          Cat("column ", JsonString(name), " of ", now.name, " was dropped or renamed"));
    }
    PGRT_RETURN_IF_ERROR(now.Resolve(name).status());
  }
  return fits;
}

}  // namespace pgrt::internal
