#include "query/source.h"

#include <algorithm>

#include "base/status.h"

namespace pgrt::internal {
namespace {

std::set<int64_t> ParseOids(const Json& array) {
  std::set<int64_t> oids;
  for (const Json& oid : array.items) oids.insert(oid.integer());
  return oids;
}

void ParseReads(const Json& reads, Source& source) {
  for (const Json& json : reads.items) {
    TableRead& read = source.reads.emplace_back();
    read.name = json["name"].text;
    read.table_id = static_cast<int32_t>(json["table_id"].integer());
    read.through = json["through"].text;
    read.obstacle = json["obstacle"].text;
    for (const Json& concern : json["concerns"].items) {
      read.concerns.push_back({concern["column"].text, concern["sql"].text});
    }
    source.concerns_read_tables |= json["concerns_read_tables"].is_true();
    source.verdicts_last &= read.obstacle.empty();
  }
  source.concerns_sql = ConcernsSql(source.reads);
}

void ParsePolicyColumns(const Json& columns, Source& source) {
  const Table& table = source.table();
  if (!source.access->row_security) {
    source.policy_columns.emplace();
    return;
  }
  if (columns.is(Json::Type::kArray)) source.policy_columns = columns.strings();
  source.verdicts_last &= source.policy_columns.has_value();
  for (const Column& column : table.columns) {
    const auto& read = source.policy_columns;
    if (read && std::find(read->begin(), read->end(), column.name) == read->end()) continue;
    // The JSON of the other kinds does not tell all their values apart.
    source.verdicts_last &= column.kind < ValueKind::kJson;
    if (column.captured) continue;
    source.verdicts_last = false;
    source.obstacle = Cat("a policy reads its column ", JsonString(column.name),
                          ", which is not captured; add that to the columns of make_subscribable");
  }
}

absl::StatusOr<SourceRef> ParseSource(int64_t oid, const std::string& where_sql,
                                      const std::string& role, const std::set<int64_t>& observed,
                                      const absl::StatusOr<Result>& described) {
  PGRT_RETURN_IF_ERROR(described.status());
  const std::string_view description = described->Text(0, 0);
  PGRT_ASSIGN_OR_RETURN(const Json json, Json::Parse(description));
  auto source = std::make_shared<Source>();
  source->oid = oid;
  source->where_sql = where_sql;
  source->observed = observed;
  PGRT_ASSIGN_OR_RETURN(
      source->access,
      ParseAccess(static_cast<int32_t>(json["table_id"].integer()), role, description));
  for (const Json& key : json["unique_keys"].items) source->unique_keys.push_back(key.strings());
  for (const Json& key : json["foreign_keys"].items) {
    source->foreign_keys.push_back(
        {key["table"].integer(), key["columns"].strings(), key["references"].strings()});
  }
  source->obstacle = json["obstacle"].text;
  source->has_unseen_reads = json["unseen"].is_true();
  source->plans_last = json["plans_last"].is_true();
  source->verdicts_last = json["timeless"].is_true() && !source->has_unseen_reads;
  ParsePolicyColumns(json["policy_columns"], *source);
  ParseReads(json["reads"], *source);
  source->relations = ParseOids(json["relations"]);
  source->functions = ParseOids(json["functions"]);
  source->fingerprint = json["fingerprint"].text;
  return source;
}

// The OID of each name.
std::map<std::string, absl::StatusOr<int64_t>> FindOids(Connection& connection,
                                                        const std::set<SourceCache::Key>& wanted) {
  std::map<std::string, absl::StatusOr<int64_t>> oids;
  std::vector<Transaction> finds;
  for (const SourceCache::Key& key : wanted) {
    if (!oids.try_emplace(key.name).second) continue;
    finds.push_back(Transaction::Write(
        {{"SELECT postg_realtime.find_source($1, pg_catalog.current_schemas(false))",
          {key.name}}}));
  }
  auto oid = oids.begin();
  for (const auto& found : connection.RunAll(finds)) {
    (oid++)->second = found.ok() ? absl::StatusOr<int64_t>(found->Integer(0, 0)) : found.status();
  }
  return oids;
}

}  // namespace

std::string OidArray(const std::set<int64_t>& oids) { return Cat("{", Join(oids, ","), "}"); }

absl::StatusOr<SourceRef> DescribeAsSource(Connection& connection, int32_t table,
                                           const std::string& role) {
  Transaction read = Transaction::Read(
      {{"SELECT postg_realtime.describe_source(relation, $2, '{}'), relation FROM (SELECT (SELECT "
        "relation::pg_catalog.oid FROM postg_realtime.tables WHERE id = $1)) found(relation)",
        {Param::Integer(table), role}}});
  read.one_snapshot = true;
  const absl::StatusOr<Result> described = connection.Run(read);
  return ParseSource(described.ok() ? described->Integer(0, 1) : 0, "", role, {}, described);
}

Statement SelectFingerprints(std::span<const SourceRef> sources) {
  std::vector<std::string> relations;
  std::vector<std::string> functions;
  std::vector<std::string_view> roles;
  for (const SourceRef& source : sources) {
    relations.push_back(OidArray(source->relations));
    functions.push_back(OidArray(source->functions));
    roles.emplace_back(source->access->role);
  }
  return {
      "SELECT postg_realtime.live_fingerprint(r::oid[], f::oid[], ARRAY[role::name]) "
      "FROM ROWS FROM (pg_catalog.unnest($1::text[]), pg_catalog.unnest($2::text[]), "
      "pg_catalog.unnest($3::text[])) WITH ORDINALITY s(r, f, role, n) ORDER BY n",
      {Param::TextArray(relations), Param::TextArray(functions), Param::TextArray(roles)}};
}

std::set<const Source*> OutdatedAmong(std::span<const SourceRef> sources,
                                      const Result& fingerprints) {
  std::set<const Source*> outdated;
  for (int row = 0; row < fingerprints.rows(); ++row) {
    if (fingerprints.Text(row, 0) != sources[row]->fingerprint) outdated.insert(sources[row].get());
  }
  return outdated;
}

SourceCache::SubjectAndRole SourceCache::KeyOf(const Source& source) {
  return {{source.oid, source.where_sql}, source.access->role};
}

SourceCache::Found SourceCache::Find(Connection& connection, const std::set<Key>& wanted) {
  const auto oids = FindOids(connection, wanted);
  std::erase_if(sources_, [](const auto& entry) { return entry.second.expired(); });
  std::map<SubjectAndRole, absl::StatusOr<SourceRef>> current;
  std::vector<SourceRef> known;
  for (const Key& key : wanted) {
    const absl::StatusOr<int64_t>& oid = oids.at(key.name);
    if (!oid.ok()) continue;
    const SubjectAndRole resolved = {{*oid, key.where_sql}, key.role};
    if (!current.try_emplace(resolved).second) continue;
    const auto cached = sources_.find(resolved);
    if (cached == sources_.end()) continue;
    if (SourceRef source = cached->second.lock()) known.push_back(std::move(source));
  }
  if (!known.empty()) {
    const auto prints = connection.Run(Transaction::Read({SelectFingerprints(known)}));
    for (int row = 0; prints.ok() && row < prints->rows(); ++row) {
      const SourceRef& source = known[row];
      if (prints->Text(row, 0) != source->fingerprint) continue;
      current[KeyOf(*source)] = source;
    }
  }

  std::vector<Transaction> reads;
  for (const auto& entry : current) {
    if (entry.second.ok()) continue;
    const auto& [subject, role] = entry.first;
    reads.push_back(
        Transaction::Read({{"SELECT postg_realtime.describe_source($1, $2, $3, $4)",
                            {Param::Integer(subject.first), role, OidArray(ObservedOf(subject)),
                             Param::NullIfEmpty(subject.second)}}}));
    reads.back().one_snapshot = true;
  }
  const auto descriptions = connection.RunAll(reads);
  auto description = descriptions.begin();
  for (auto& entry : current) {
    if (entry.second.ok()) continue;
    const auto& [subject, role] = entry.first;
    entry.second =
        ParseSource(subject.first, subject.second, role, ObservedOf(subject), *description++);
    if (entry.second.ok()) sources_[entry.first] = *entry.second;
  }

  Found found;
  for (const Key& key : wanted) {
    const absl::StatusOr<int64_t>& oid = oids.at(key.name);
    found[key] = oid.ok() ? current.at({{*oid, key.where_sql}, key.role}) : oid.status();
  }
  return found;
}

std::set<int64_t> SourceCache::ObservedOf(const Subject& subject) const {
  const auto found = observed_.find(subject);
  return found == observed_.end() ? std::set<int64_t>() : found->second;
}

bool SourceCache::AddObservedReads(const Source& source, const std::set<int64_t>& relations) {
  const auto is_known = [&](int64_t relation) { return source.AccountsFor(relation); };
  if (std::all_of(relations.begin(), relations.end(), is_known)) return false;
  observed_[KeyOf(source).first].insert(relations.begin(), relations.end());
  sources_.erase(KeyOf(source));
  return true;
}

}  // namespace pgrt::internal
