#include "support/connection.h"

#include <algorithm>

#include "support/json.h"

namespace pgrt::test {

Connection::Connection(const std::string& dsn) : connection_(PQconnectdb(dsn.c_str()), PQfinish) {
  if (PQstatus(get()) != CONNECTION_OK) Fail(PQerrorMessage(get()));
  PQsetNoticeProcessor(get(), [](void*, const char*) {}, nullptr);
}

Answer Connection::Try(const std::string& sql, const Strings& params) {
  std::vector<const char*> values;
  values.reserve(params.size());
  for (const std::string& param : params) values.push_back(param.c_str());
  const std::unique_ptr<PGresult, decltype(&PQclear)> result(
      params.empty() ? PQexec(get(), sql.c_str())
                     : PQexecParams(get(), sql.c_str(), static_cast<int>(values.size()), nullptr,
                                    values.data(), nullptr, nullptr, 0),
      PQclear);
  Answer answer;
  if (PQresultStatus(result.get()) == PGRES_FATAL_ERROR) {
    const char* state = PQresultErrorField(result.get(), PG_DIAG_SQLSTATE);
    answer.sql_state = state != nullptr ? state : "";
    answer.error = std::string("failed: ") + PQerrorMessage(get());
    return answer;
  }
  for (int row = 0; row < PQntuples(result.get()); ++row) {
    Strings& cells = answer.rows.emplace_back();
    for (int column = 0; column < PQnfields(result.get()); ++column) {
      const bool null = PQgetisnull(result.get(), row, column) != 0;
      cells.emplace_back(null ? "NULL" : PQgetvalue(result.get(), row, column));
    }
  }
  return answer;
}

std::vector<Strings> Connection::Run(const std::string& sql, const Strings& params) {
  Answer answer = Try(sql, params);
  if (!answer.ok()) Fail(sql.substr(0, 1000) + "\n" + answer.error);
  return std::move(answer.rows);
}

Strings Connection::Column(const std::string& sql, const Strings& params) {
  Strings column;
  for (Strings& row : Run(sql, params)) column.push_back(std::move(row.at(0)));
  return column;
}

std::string Connection::Value(const std::string& sql, const Strings& params) {
  const Strings column = Column(sql, params);
  if (column.size() != 1) Fail(sql + "\ngave " + std::to_string(column.size()) + " rows");
  return column[0];
}

int64_t Connection::Number(const std::string& sql, const Strings& params) {
  return std::stoll(Value(sql, params));
}

Strings Connection::JsonRows(const std::string& query) {
  Strings rows = Column("SELECT to_json(q.*) FROM (" + query + ") q");
  for (std::string& row : rows) row = JsonMinify(row);
  std::sort(rows.begin(), rows.end());
  return rows;
}

void Connection::WaitFor(const std::string& query) {
  WaitUntil(query, [&] { return Column(query) == Strings{"t"}; });
}

void Connection::Reconnect() {
  PQreset(get());
  if (PQstatus(get()) != CONNECTION_OK) Fail(PQerrorMessage(get()));
}

}  // namespace pgrt::test
