#include "spec/live_spec.h"

#include <algorithm>
#include <tuple>

#include "base/status.h"
#include "spec/limits.h"

namespace pgrt::internal {
namespace {

absl::StatusOr<Json> ParseSpecPart(std::string_view key, const std::string& text) {
  auto json = Json::Parse(text);
  if (!json.ok()) return Invalid("bad ", key, ": ", Message(json.status()));
  return json;
}

absl::StatusOr<std::vector<std::string>> ReadColumnNames(const Json& list) {
  const auto is_string = [](const Json& item) { return item.is(Json::Type::kString); };
  if (!list.is(Json::Type::kArray) || list.items.empty() ||
      !std::all_of(list.items.begin(), list.items.end(), is_string)) {
    return Invalid(list.key, " takes an array of column names, with at least one");
  }
  if (list.items.size() > kMaxColumnsNamed) {
    return Invalid(list.key, " has more columns than the limit of ", kMaxColumnsNamed);
  }
  return list.strings();
}

absl::StatusOr<OrderTerm> ReadOrderTerm(const Json& json) {
  // As in SQL, NULL counts as greater than any value unless the order says otherwise.
  static constexpr std::tuple<std::string_view, bool, bool> kOrders[] = {
      {"asc", false, false}, {"asc_nulls_first", false, true}, {"asc_nulls_last", false, false},
      {"desc", true, true},  {"desc_nulls_first", true, true}, {"desc_nulls_last", true, false},
  };
  if (!json.is(Json::Type::kObject) || json.items.size() != 1) {
    return Invalid("each item of order_by names one column, as in [{\"created_at\": \"desc\"}]");
  }
  const Json& term = json.items.front();
  for (const auto& order : kOrders) {
    if (term.is(Json::Type::kString) && term.text == std::get<0>(order)) {
      return OrderTerm{term.key, std::get<1>(order), std::get<2>(order)};
    }
  }
  return Invalid("unknown order ", term.Dump(), " for ", JsonString(term.key), "; use one of ",
                 Join(kOrders, ", ", [](const auto& order) { return std::get<0>(order); }));
}

absl::Status ReadOrder(const Json& json, Relation& relation) {
  if (!json.is(Json::Type::kArray) || json.items.empty()) {
    return Invalid("order_by takes an array such as [{\"created_at\": \"desc\"}]");
  }
  if (json.items.size() > kMaxColumnsNamed) {
    return Invalid("order_by has more columns than the limit of ", kMaxColumnsNamed);
  }
  for (const Json& item : json.items) {
    PGRT_ASSIGN_OR_RETURN(relation.order_by.emplace_back(), ReadOrderTerm(item));
  }
  return absl::OkStatus();
}

absl::Status ReadJoin(const Json& json, Relation& relation) {
  bool valid = json.is(Json::Type::kObject) && !json.items.empty();
  for (const Json& pair : json.items) {
    valid = valid && pair.is(Json::Type::kString);
    relation.on.emplace_back(pair.key, pair.text);
  }
  if (valid) return absl::OkStatus();
  return Invalid("on pairs our columns with theirs, as in {\"id\": \"issue_id\"}");
}

absl::StatusOr<Aggregate> ReadAggregate(const Json& json) {
  static constexpr std::string_view kFunctions[] = {"sum", "avg", "min", "max"};
  if (!json.is(Json::Type::kObject)) {
    return Invalid(
        "aggregate takes an object such as {\"group_by\": [\"status\"], \"count\": true}");
  }
  Aggregate aggregate;
  for (const Json& member : json.items) {
    if (member.key == "group_by") {
      PGRT_ASSIGN_OR_RETURN(aggregate.group_by, ReadColumnNames(member));
    } else if (member.key == "count") {
      if (!member.is(Json::Type::kBool)) return Invalid("count must be true or false");
      aggregate.count = member.is_true();
    } else if (std::count(std::begin(kFunctions), std::end(kFunctions), member.key) == 0) {
      return Invalid("unknown aggregate key ", JsonString(member.key),
                     "; the keys are group_by, count, sum, avg, min and max");
    }
  }
  for (const std::string_view function : kFunctions) {
    const auto named = [&](const Json& member) { return member.key == function; };
    if (std::none_of(json.items.begin(), json.items.end(), named)) continue;
    PGRT_ASSIGN_OR_RETURN(std::vector<std::string> columns, ReadColumnNames(json[function]));
    aggregate.calls.push_back({std::string(function), std::move(columns)});
  }
  if (aggregate.group_by.empty() && !aggregate.count && aggregate.calls.empty()) {
    return Invalid("aggregate asks for nothing; give it group_by, count, sum, avg, min or max");
  }
  return aggregate;
}

// Reads the relations under a query's root, and holds them to the limits.
class RelationParser {
 public:
  absl::Status ReadIncludes(const Json& json, int depth, Relation& parent) {
    if (!json.is(Json::Type::kObject) || json.items.empty()) {
      return Invalid("include takes an object such as {\"author\": {\"table\": \"users\"}}");
    }
    for (const Json& member : json.items) {
      if (member.key.empty() || member.key.size() > kMaxIdentifierBytes) {
        return Invalid("the name of an include must have from 1 to ", kMaxIdentifierBytes,
                       " bytes");
      }
      parent.includes.emplace_back().member = member.key;
      PGRT_RETURN_IF_ERROR(Read(member, depth + 1, parent.includes.back()));
    }
    return absl::OkStatus();
  }

  // Those that the relation's condition names, and then its own checks.
  absl::Status Finish(int depth, Relation& relation) {
    if (relation.limit > 0 && relation.order_by.empty()) {
      return Invalid("limit needs order_by, such as [{\"id\": \"asc\"}]");
    }
    return ReadExists(relation.condition, depth, relation);
  }

 private:
  absl::Status ReadExists(const Condition& condition, int depth, Relation& parent) {
    if (condition.op == Operator::kExists) {
      return Read(condition.operands.front(), depth + 1, parent.exists.emplace_back());
    }
    for (const Condition& child : condition.children) {
      PGRT_RETURN_IF_ERROR(ReadExists(child, depth, parent));
    }
    return absl::OkStatus();
  }

  absl::Status Read(const Json& json, int depth, Relation& relation) {
    if (depth > kMaxRelationDepth) {
      return Invalid("relations are nested deeper than the limit of ", kMaxRelationDepth);
    }
    if (++relations_ > kMaxRelations) {
      return Invalid("the query has more relations than the limit of ", kMaxRelations);
    }
    if (!json["table"].is(Json::Type::kString) || json["table"].text.empty()) {
      return Invalid(JsonString(json.key), " takes a relation, such as {\"table\": \"comments\"}");
    }
    for (const Json& member : json.items) {
      if (!member.is(Json::Type::kNull)) PGRT_RETURN_IF_ERROR(ReadMember(member, depth, relation));
    }
    return Finish(depth, relation);
  }

  absl::Status ReadMember(const Json& member, int depth, Relation& relation) {
    const bool included = !relation.member.empty();
    if (member.key == "table") {
      relation.table = member.text;
    } else if (member.key == "on") {
      return ReadJoin(member, relation);
    } else if (member.key == "condition") {
      PGRT_ASSIGN_OR_RETURN(relation.condition, Condition::Parse(member.Dump()));
    } else if (included && member.key == "columns") {
      PGRT_ASSIGN_OR_RETURN(relation.columns, ReadColumnNames(member));
    } else if (included && member.key == "order_by") {
      return ReadOrder(member, relation);
    } else if (included && member.key == "limit") {
      relation.limit = member.is(Json::Type::kNumber) ? member.integer() : 0;
      if (relation.limit < 1) return Invalid("limit must be a whole number, 1 or more");
    } else if (included && member.key == "include") {
      return ReadIncludes(member, depth, relation);
    } else {
      return Invalid(
          "unknown key ", JsonString(member.key), " in a relation; the keys are table, on",
          included ? ", condition, columns, order_by, limit and include" : " and condition");
    }
    return absl::OkStatus();
  }

  size_t relations_ = 0;
};

absl::Status RefuseFeedKeys(const SubscriptionSpec& spec) {
  const std::pair<const char*, bool> kKeys[] = {{"name", !spec.name.empty()},
                                                {"ops", !spec.ops.empty()},
                                                {"fields", !spec.fields.empty()},
                                                {"context", spec.context},
                                                {"conditions_sql", !spec.conditions_sql.empty()}};
  for (const auto& key : kKeys) {
    if (!key.second) continue;
    return Invalid(key.first, " is for feeds, and this is a live query; leave ", key.first,
                   " out, or else live, _exists, order_by, limit, aggregate, include, key and "
                   "refresh_ms");
  }
  return absl::OkStatus();
}

absl::Status CheckAggregate(const SubscriptionSpec& spec, const Aggregate& aggregate) {
  if (!spec.columns.empty() || !spec.include.empty() || !spec.key.empty()) {
    return Invalid("aggregate makes rows and keys of its own; leave out columns, include and key");
  }
  if (aggregate.group_by.empty() && !spec.order_by.empty()) {
    return Invalid("an aggregate without group_by has one row; leave out order_by and limit");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<LiveSpec> LiveSpec::Parse(const SubscriptionSpec& spec, Condition condition) {
  PGRT_RETURN_IF_ERROR(RefuseFeedKeys(spec));
  if (spec.limit < 0) return Invalid("limit must be a whole number, 1 or more");
  if (spec.refresh_ms < 0 || spec.refresh_ms > kMaxRefreshMillis) {
    return Invalid("refresh_ms must be a whole number from 1 to ", kMaxRefreshMillis);
  }
  LiveSpec live;
  live.key = spec.key;
  live.refresh_ms = spec.refresh_ms;
  Relation& root = live.root;
  root.table = spec.table;
  root.condition = std::move(condition);
  root.columns = spec.columns;
  root.limit = spec.limit;

  RelationParser relations;
  if (!spec.order_by.empty()) {
    PGRT_ASSIGN_OR_RETURN(const Json json, ParseSpecPart("order_by", spec.order_by));
    PGRT_RETURN_IF_ERROR(ReadOrder(json, root));
  }
  if (!spec.include.empty()) {
    PGRT_ASSIGN_OR_RETURN(const Json json, ParseSpecPart("include", spec.include));
    PGRT_RETURN_IF_ERROR(relations.ReadIncludes(json, 0, root));
  }
  if (!spec.aggregate.empty()) {
    PGRT_ASSIGN_OR_RETURN(const Json json, ParseSpecPart("aggregate", spec.aggregate));
    PGRT_ASSIGN_OR_RETURN(live.aggregate, ReadAggregate(json));
    PGRT_RETURN_IF_ERROR(CheckAggregate(spec, *live.aggregate));
  }
  PGRT_RETURN_IF_ERROR(relations.Finish(0, root));
  return live;
}

bool IsLive(const SubscriptionSpec& spec) {
  if (spec.live || !spec.order_by.empty() || spec.limit != 0 || !spec.aggregate.empty() ||
      !spec.include.empty() || !spec.key.empty() || spec.refresh_ms != 0) {
    return true;
  }
  // Spares most feeds a parse. An escape could spell the word too.
  if (spec.condition.find("_exists") == std::string::npos &&
      spec.condition.find("\\u00") == std::string::npos) {
    return false;
  }
  const auto condition = Condition::Parse(spec.condition);
  return condition.ok() && condition->HasRelations();
}

}  // namespace pgrt::internal
