#ifndef PGRT_FILTER_DRAFT_H_
#define PGRT_FILTER_DRAFT_H_

#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "filter/filter.h"
#include "pgrt/subscription.h"

namespace pgrt::internal {

// One spec on its way to a filter: `Bind` it, have the unread values read, and finish. The spec and
// its condition must outlive it. For one thread at a time.
class FilterDraft {
 public:
  // A value that only Postgres can put in the form that a row image would hold.
  struct UnreadValue {
    const Column* column;
    const Json* json;
    // Its term's. Under `_at` a value is jsonb, and a regular expression is only to be checked.
    Takes takes;
    bool has_path;
    // Where that form belongs.
    std::string* text;
  };

  FilterDraft(const SubscriptionSpec& spec, const Condition& condition, TableRef table)
      : spec_(spec), condition_(condition) {
    shape_.table = std::move(table);
  }

  // Resolves the spec's names.
  absl::Status Bind();

  const std::vector<UnreadValue>& unread() const { return unread_; }
  // Null if it has no `where_sql`. Otherwise the types of its parameters must be set too.
  const WhereSql* where() const { return shape_.where ? &*shape_.where : nullptr; }
  void SetWhereTypes(const std::vector<std::string>& types);
  // Equal for equal shapes.
  const std::string& key() const { return key_; }

  // Unless an equal shape is at hand.
  ShapeRef FinishShape();
  Operands FinishOperands(const Shape& shape);

 private:
  absl::Status BindTerm(const Condition& condition, const Column* column, Term& term);
  absl::Status BindChildren(const Condition& condition, Term& term);
  absl::Status BindLeaf(const Condition& condition, const Column& column, Term& term);
  absl::Status BindValue(const Term& term, const Json& value, std::string& text);
  absl::Status BindWhere();
  void DeriveCondition();

  const SubscriptionSpec& spec_;
  const Condition& condition_;
  Shape shape_;
  std::vector<std::vector<std::string>> slots_;
  std::vector<UnreadValue> unread_;
  std::string key_;
};

// Why a value does not fit its column.
absl::Status BadValue(const Column& column, const absl::Status& cause);

// Whether ordinary values never need Postgres to judge them.
bool IsDecidedInProcess(const Shape& shape);
MatchMode MatchModeOf(const Filter& filter);

// Whether a filter of this shape would compile to the same against the table as it is now.
// An error says why it would not compile at all.
absl::StatusOr<bool> StillFits(const Shape& shape, const Table& now);

}  // namespace pgrt::internal

#endif  // PGRT_FILTER_DRAFT_H_
