#include "filter/draft.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "filter/condition_sql.h"
#include "filter/index_keys.h"
#include "filter/sql_text.h"

namespace pgrt::internal {
namespace {

bool IsExact(Operator op, const Column& column) {
  if (TestsNull(op)) return true;
  if (TestsContainment(op)) {
    return column.element_kind != ValueKind::kOther || column.bound_kind != ValueKind::kOther ||
           (column.type == "jsonb" && op != Operator::kOverlaps);
  }
  if (column.kind >= ValueKind::kJson || !column.deterministic) return false;
  switch (op) {
    case Operator::kEq:
    case Operator::kNeq:
    case Operator::kIn:
    case Operator::kNin:
      return true;
    case Operator::kLike:
    case Operator::kNlike:
      return column.kind == ValueKind::kText || column.kind == ValueKind::kPaddedText;
    case Operator::kGt:
    case Operator::kGte:
    case Operator::kLt:
    case Operator::kLte:
      return column.bytewise && column.kind != ValueKind::kEnum;
    default:
      return false;
  }
}

// For what Postgres would refuse only once there is a row to judge, or in words about a cast.
absl::Status CheckFitsColumn(const Condition& condition, const Column& column) {
  if (!condition.path.empty() && column.kind != ValueKind::kJson) {
    return Invalid("_at needs a json or jsonb column, and ", JsonString(column.name),
                   " is of type ", column.type);
  }
  const bool needs_deterministic = TraitsOf(condition.op).takes == Takes::kRegex ||
                                   condition.op == Operator::kIlike ||
                                   condition.op == Operator::kNilike;
  if (!needs_deterministic || column.deterministic) return absl::OkStatus();
  return Invalid("Postgres has no ", TraitsOf(condition.op).name, " for column ",
                 JsonString(column.name), ", whose collation is nondeterministic");
}

// Whether the value is already in the column's canonical form.
bool IsCanonical(const Column& column, const Json& value) {
  const std::string& text = value.text;
  switch (column.kind) {
    case ValueKind::kText:
    case ValueKind::kPaddedText:
      return true;
    case ValueKind::kBool:
      return value.is(Json::Type::kBool);
    case ValueKind::kEnum:
      return std::find(column.labels.begin(), column.labels.end(), text) != column.labels.end();
    case ValueKind::kInteger: {
      const int64_t number = value.integer();
      const int bits = column.type == "smallint" ? 15 : 31;
      return text == std::to_string(number) &&
             (column.type == "bigint" || (number >> bits) == 0 || (number >> bits) == -1);
    }
    default:
      return false;
  }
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

absl::Status CheckContext(const Shape& shape, const Table& table) {
  if (!shape.context || table.captures_context) return absl::OkStatus();
  return absl::FailedPreconditionError(
      Cat("table ", table.name,
          " captures no context; name the settings in make_subscribable, as in "
          "context => '{app.user_id}', or leave context out of the spec"));
}

}  // namespace

absl::Status FilterDraft::Bind() {
  for (const Op op : spec_.ops) shape_.ops |= OpBit(op);
  if (spec_.ops.empty()) {
    shape_.ops =
        OpBit(Op::kInsert) | OpBit(Op::kUpdate) | OpBit(Op::kDelete) | OpBit(Op::kTruncate);
  }
  shape_.context = spec_.context;
  PGRT_RETURN_IF_ERROR(CheckContext(shape_, *shape_.table));
  PGRT_ASSIGN_OR_RETURN(shape_.fields, ResolveNames(*shape_.table, spec_.fields));
  PGRT_ASSIGN_OR_RETURN(shape_.columns, ResolveNames(*shape_.table, spec_.columns));
  PGRT_RETURN_IF_ERROR(BindTerm(condition_, nullptr, shape_.condition));
  shape_.conditions_sql = spec_.conditions_sql;
  if (!spec_.conditions_sql.empty()) {
    if (shape_.condition.children.empty()) DeriveCondition();
    slots_.push_back(spec_.conditions_params);
  }
  if (!spec_.where_sql.empty()) PGRT_RETURN_IF_ERROR(BindWhere());
  shape_.slots = static_cast<uint32_t>(slots_.size());
  Append(key_, reinterpret_cast<uintptr_t>(shape_.table.get()), shape_.context ? "c" : " ",
         shape_.ops, JsonStrings(shape_.fields), JsonStrings(shape_.columns), spec_.conditions_sql);
  return absl::OkStatus();
}

absl::Status FilterDraft::BindWhere() {
  PGRT_ASSIGN_OR_RETURN(shape_.where,
                        WhereSql::Bind(*shape_.table, spec_.where_sql, spec_.where_params.size()));
  slots_.push_back(spec_.where_params);
  Append(key_, JsonString(spec_.where_sql));
  return absl::OkStatus();
}

void FilterDraft::SetWhereTypes(const std::vector<std::string>& types) {
  shape_.where->SetTypes(types);
  Append(key_, JsonStrings(types));
}

ShapeRef FilterDraft::FinishShape() {
  const Table& table = *shape_.table;
  shape_.delivers_all = table.offers_all && shape_.columns.empty();
  shape_.delivered.insert(shape_.columns.begin(), shape_.columns.end());
  shape_.delivered.insert(table.key.begin(), table.key.end());
  if (!table.offers_all && shape_.columns.empty()) {
    for (const Column& column : table.columns) {
      if (column.offered()) shape_.delivered.insert(column.name);
    }
  }
  shape_.sql_reads_event = MayReadEvent(shape_.conditions_sql);
  shape_.sql_row_keys = RowKeysRead(shape_.conditions_sql);
  BuildQueries(shape_);
  return std::make_shared<const Shape>(std::move(shape_));
}

Operands FilterDraft::FinishOperands(const Shape& shape) {
  ForEachLeaf(shape.condition, [&](const Term& term) {
    if (TestsNull(term.op) || TakesText(term.op)) return;
    std::vector<std::string>& texts = slots_[term.slot];
    for (std::string& text : texts) text = std::string(EqualityKey(term.kind, text));
    std::sort(texts.begin(), texts.end());
    texts.erase(std::unique(texts.begin(), texts.end()), texts.end());
  });
  return Operands(slots_);
}

absl::Status FilterDraft::BindTerm(const Condition& condition, const Column* column, Term& term) {
  term.op = condition.op;
  Append(key_, static_cast<int>(term.op), "(");
  if (column != nullptr) {
    PGRT_RETURN_IF_ERROR(BindLeaf(condition, *column, term));
  } else if (term.op == Operator::kExists) {
    term.slot = condition.relation;
    term.exact = false;
    Append(key_, term.slot);
  } else {
    PGRT_RETURN_IF_ERROR(BindChildren(condition, term));
  }
  key_ += ')';
  return absl::OkStatus();
}

// An object's keys are sorted, so that their order and spelling make no difference.
absl::Status FilterDraft::BindChildren(const Condition& condition, Term& term) {
  using Child = std::pair<const Condition*, const Column*>;
  std::vector<Child> children;
  for (const Condition& child : condition.children) {
    children.emplace_back(&child, nullptr);
    if (IsLogical(child.op) || child.op == Operator::kExists) continue;
    PGRT_ASSIGN_OR_RETURN(children.back().second, shape_.table->Resolve(child.key));
  }
  const auto rank = [](const Child& child) {
    return std::tuple(child.second == nullptr,
                      child.second ? std::string_view(child.second->name) : "",
                      !child.first->path.empty(), child.first->op, child.first);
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

absl::Status FilterDraft::BindLeaf(const Condition& condition, const Column& column, Term& term) {
  PGRT_RETURN_IF_ERROR(CheckFitsColumn(condition, column));
  term.column = &column;
  term.kind = column.kind;
  term.has_path = !condition.path.empty();
  term.exact = !term.has_path && IsExact(term.op, column);
  term.trusts_null = !spec_.live || column.kind != ValueKind::kJson;
  if (term.has_path) {
    term.path_slot = static_cast<uint32_t>(slots_.size());
    slots_.push_back(condition.path);
  }
  if (!TestsNull(term.op)) {
    term.slot = static_cast<uint32_t>(slots_.size());
    std::vector<std::string>& texts = slots_.emplace_back();
    // `unread_` keeps pointers to the texts.
    texts.reserve(condition.operands.size());
    for (const Json& operand : condition.operands) {
      if (!operand.is(Json::Type::kNull)) {
        PGRT_RETURN_IF_ERROR(BindValue(term, operand, texts.emplace_back()));
      } else if (term.has_path) {
        texts.emplace_back("null");
      } else {
        term.list_has_null = true;
      }
    }
  }
  Append(key_, &column - shape_.table->columns.data(), term.list_has_null ? "n" : "",
         term.has_path ? "p" : "");
  return absl::OkStatus();
}

absl::Status FilterDraft::BindValue(const Term& term, const Json& value, std::string& text) {
  const Column& column = *term.column;
  const Takes takes = TraitsOf(term.op).takes;
  const bool nested = value.is(Json::Type::kArray) || value.is(Json::Type::kObject);
  if (nested && column.kind != ValueKind::kJson && column.kind != ValueKind::kContainer) {
    return BadValue(column, Invalid("expected a single value; for a list, use _in"));
  }
  if (TakesText(term.op) ? takes != Takes::kRegex : IsCanonical(column, value)) {
    text = value.text;
  } else {
    unread_.push_back({&column, &value, takes, term.has_path, &text});
  }
  return absl::OkStatus();
}

// For these types `->>` gives the image's own text, so this process can do some or all of the
// SQL's work.
void FilterDraft::DeriveCondition() {
  const std::vector<std::string>& params = spec_.conditions_params;
  const SqlComparisons comparisons = FindComparisons(shape_.conditions_sql);
  for (const SqlComparison& comparison : comparisons.leading) {
    const Column* column = shape_.table->Find(comparison.column);
    if (column == nullptr || !column->offered() || column->kind >= ValueKind::kJson ||
        column->kind == ValueKind::kFloat || comparison.param >= params.size() ||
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

absl::Status BadValue(const Column& column, const absl::Status& cause) {
  if (IsTransient(cause)) return cause;
  return Restate(cause, absl::StatusCode::kInvalidArgument,
                 Cat("bad value for column ", JsonString(column.name), " of type ", column.type,
                     ": ", Message(cause)));
}

bool IsDecidedInProcess(const Shape& shape) {
  bool exact = !shape.AsksSql() && !shape.where && !HasRelations(shape.condition);
  ForEachLeaf(shape.condition, [&](const Term& term) { exact = exact && term.exact; });
  return exact;
}

MatchMode MatchModeOf(const Filter& filter) {
  if (IsDecidedInProcess(*filter.shape))
    return IsIndexed(filter) ? MatchMode::kIndexed : MatchMode::kScanned;
  return IsIndexed(filter) ? MatchMode::kIndexedPostgres : MatchMode::kPostgres;
}

absl::StatusOr<bool> StillFits(const Shape& shape, const Table& now) {
  const Table& then = *shape.table;
  bool fits = then.name == now.name && then.key == now.key;
  const auto same_type = [&](const Column& was) {
    const Column* is = now.Find(was.name);
    return is != nullptr && is->Definition() == was.Definition() && is->kind == was.kind &&
           is->element_kind == was.element_kind &&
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
  if (shape.where) {
    // It may only seem to name a column, so compiling it again has the last word.
    for (const Column* column : shape.where->columns()) {
      fits = fits && same_type(*column) && now.Find(column->name)->offered();
    }
    fits = fits && (!shape.where->reads_whole_row() || now.columns.size() == then.columns.size());
  }
  for (const std::string& name : then.gating_columns) fits = fits && same_type(*then.Find(name));
  for (const std::string& name : named) {
    const Column* column = now.Find(name);
    if (column == nullptr || column->number != then.Find(name)->number) {
      return absl::NotFoundError(
          Cat("column ", JsonString(name), " of ", now.name, " was dropped or renamed"));
    }
    PGRT_RETURN_IF_ERROR(now.Resolve(name).status());
  }
  PGRT_RETURN_IF_ERROR(CheckContext(shape, now));
  return fits;
}

}  // namespace pgrt::internal
