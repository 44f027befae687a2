#include "query/initial_rows.h"

#include <utility>

#include "base/status.h"
#include "filter/condition_sql.h"
#include "log/reader.h"

namespace pgrt::internal {
namespace {

// The row's JSON as capture would make it, with the columns that `keep` accepts.
template <typename Keep>
std::string ImageSql(const Table& table, const Keep& keep) {
  std::vector<std::string> columns;
  for (const Column& column : table.columns) {
    if (!column.offered() || !keep(column.name)) continue;
    const std::string name = QuoteIdentifier(column.name);
    columns.push_back(column.json_cast
                          ? Cat("postg_realtime.json_or_text(new.", name, ") AS ", name)
                          : Cat("new.", name));
  }
  return Cat("(SELECT pg_catalog.to_json(image.*) FROM (SELECT ", Join(columns, ", "), ") image)");
}

// The table, or those of its rows that pass `where_sql`.
std::string RowsToLoad(const Shape& shape, std::string_view values) {
  const Table& table = *shape.table;
  if (!shape.where) return table.name;
  std::vector<std::string_view> needed;
  for (const Column& column : table.columns) {
    const bool in_row_filter = table.row_filter.find(column.name) != std::string::npos;
    if (column.offered() || (!column.captured && in_row_filter)) needed.emplace_back(column.name);
  }
  return shape.where->RowsSql(needed, WhereParamsSql(shape, values));
}

Statement DeclareCursor(const Filter& filter) {
  const Shape& shape = *filter.shape;
  const Table& table = *shape.table;
  Statement declare;
  const auto bind = [&](std::string value) {
    declare.params.emplace_back(std::move(value));
    return Cat("$", declare.params.size());
  };
  const std::string values =
      shape.condition_is_derived ? "" : Cat("(", bind(ConditionValues(filter)), "::text[])");
  declare.sql = Cat("DECLARE initial_rows NO SCROLL CURSOR FOR SELECT ",
                    ImageSql(table, [&](const std::string& name) { return shape.Delivers(name); }),
                    "::text FROM ", RowsToLoad(shape, values), " AS new WHERE ",
                    table.row_filter.empty() ? "true" : Cat("(", table.row_filter, ")"));
  if (!shape.condition_is_derived) {
    Append(declare.sql, " AND ", values, " IS NOT NULL AND ",
           TermSql(shape.condition, "new", values));
  }
  if (!shape.conditions_sql.empty()) {
    const std::string topic = bind(Cat(table.topic, ".INSERT"));
    Append(declare.sql, " AND EXISTS (SELECT FROM (SELECT ''::text AS id, ", topic,
           "::text AS topic, 'INSERT'::text AS op, ",
           ImageSql(table, [](const std::string&) { return true; }),
           "::jsonb AS row_data, NULL::jsonb AS row_before, NULL::jsonb AS diff) e, (SELECT ",
           bind(SqlValues(filter)), "::text[] AS conditions_params) s WHERE (",
           shape.conditions_sql, "\n))");
  }
  return declare;
}

// Selects a row if the table's files are no longer those that the transaction's snapshot knows.
// The snapshot is older than the lock on the table, and a table that was rewritten in between looks
// empty to it. LOCK TABLE would prevent that, but a role with only column grants may not use it.
constexpr char kWasRewritten[] =
    "SELECT FROM pg_catalog.pg_class WHERE relfilenode <> pg_catalog.pg_relation_filenode(oid) "
    "AND oid = ANY (ARRAY(SELECT relid::oid FROM pg_catalog.pg_partition_tree($1::text::regclass) "
    "UNION ALL SELECT $1::text::regclass::oid))";

absl::Status RefuseIfRewritten(const Result& rewritten) {
  if (rewritten.rows() == 0) return absl::OkStatus();
  return absl::UnavailableError("the table was rewritten or truncated just then");
}

}  // namespace

InitialRows::InitialRows(const Filter& filter, const Identity& identity, uint64_t number,
                         PageLimits limits, Millis timeout)
    : filter_(filter),
      identity_(identity),
      limits_(limits),
      timeout_(timeout),
      next_id_(static_cast<int64_t>((number & 0xFFFFFF) << 36)) {}

std::vector<Statement> InitialRows::Opening() const {
  return {ActAs(identity_, timeout_),
          {"SET LOCAL cursor_tuple_fraction = 1"},
          DeclareCursor(filter_),
          {kWasRewritten, {filter_.shape->table->name}}};
}

Statement InitialRows::Fetch() const {
  return {"SELECT * FROM postg_realtime.fetch_rows('initial_rows', $1, $2)",
          {Param::Integer(limits_.rows), Param::Integer(limits_.bytes)}};
}

Transaction InitialRows::FirstPageOnly() const {
  Transaction load = Transaction::Read(Opening());
  load.statements.insert(load.statements.begin(), {kSelectNow});
  load.statements.push_back(Fetch());
  load.patience = timeout_;
  load.one_snapshot = true;
  return load;
}

absl::StatusOr<InitialPage> InitialRows::ParseFirstPage(const Results& results) {
  // Of `kSelectNow`, `ActAs`, `kWasRewritten` and `Fetch`.
  const auto last = std::span(results).last(4);
  PGRT_ASSIGN_OR_RETURN(start_, ParseNow(last[0]));
  PGRT_RETURN_IF_ERROR(RefuseIfRewritten(last[2]));
  return ParsePage(last[3]);
}

absl::StatusOr<InitialPage> InitialRows::NextPage(Connection& connection) {
  if (!start_) {
    PGRT_ASSIGN_OR_RETURN(const Result now,
                          connection.Execute({{"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"},
                                              // The consumer may take its time between pages.
                                              {"SET LOCAL idle_in_transaction_session_timeout = 0"},
                                              {kSelectNow}},
                                             Millis(0)));
    PGRT_ASSIGN_OR_RETURN(start_, ParseNow(now));
    PGRT_ASSIGN_OR_RETURN(const Result rewritten, connection.Execute(Opening(), timeout_));
    PGRT_RETURN_IF_ERROR(RefuseIfRewritten(rewritten));
  }
  PGRT_ASSIGN_OR_RETURN(const Result rows, connection.Execute({Fetch()}, timeout_));
  PGRT_ASSIGN_OR_RETURN(InitialPage page, ParsePage(rows));
  // All rows are here, so it no longer matters how the transaction ends.
  if (page.is_last) connection.Execute({{"ROLLBACK"}}, Millis(0)).IgnoreError();
  return page;
}

absl::StatusOr<InitialPage> InitialRows::ParsePage(const Result& rows) {
  std::vector<Event> events;
  int64_t bytes = 0;
  for (int row = 0; row < rows.rows(); ++row) {
    events.push_back({.id = next_id_++, .time_micros = time_micros_});
    events.back().after.text = rows.Text(row, 0);
    bytes += std::ssize(rows.Text(row, 0));
  }
  PageRef page = PageParser().Parse(std::move(events));
  for (const Event& event : page->events) {
    if (!event.has_row()) return absl::InternalError("a row's image is not a JSON object");
  }
  return InitialPage{*start_, std::move(page), rows.rows() < limits_.rows && bytes < limits_.bytes};
}

}  // namespace pgrt::internal
