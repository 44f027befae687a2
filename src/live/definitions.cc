#include "live/definitions.h"

#include <algorithm>
#include <iterator>

#include "base/status.h"

namespace pgrt::internal {
namespace {

Statement SelectJointFingerprint(const std::vector<SourceRef>& sources) {
  std::set<int64_t> relations;
  std::set<int64_t> functions;
  std::set<std::string> roles;
  for (const SourceRef& source : sources) {
    relations.insert(source->relations.begin(), source->relations.end());
    functions.insert(source->functions.begin(), source->functions.end());
    roles.insert(source->access->role);
  }
  return {"SELECT postg_realtime.live_fingerprint($1, $2, $3)",
          {OidArray(relations), OidArray(functions),
           ArrayLiteral(std::vector<std::string>(roles.begin(), roles.end()))}};
}

}  // namespace

std::vector<Statement> Definitions::Ask(const std::map<SourceRef, size_t>& sources) {
  std::vector<SourceRef> present;
  present.reserve(sources.size());
  for (const auto& source : sources) present.push_back(source.first);
  next_.reset();
  added_.clear();
  if (present == last_.sources) return {last_.select};

  std::set_difference(present.begin(), present.end(), last_.sources.begin(), last_.sources.end(),
                      std::back_inserter(added_));
  next_ = {present, SelectJointFingerprint(present)};
  std::vector<Statement> statements = {next_->select, SelectFingerprints(added_)};
  if (added_.size() < present.size()) statements.push_back(last_.select);
  return statements;
}

absl::StatusOr<std::set<const Source*>> Definitions::FindOutdated(Connection& connection,
                                                                  std::span<const Result> results) {
  const std::vector<SourceRef>& sources = next_ ? next_->sources : last_.sources;
  std::set<const Source*> outdated;
  if (added_.size() < sources.size() && results.back().Text(0, 0) != last_.fingerprint) {
    // Each may take a millisecond or two.
    PGRT_ASSIGN_OR_RETURN(const Result each, connection.Execute({SelectFingerprints(sources)},
                                                                Millis(5) * std::ssize(sources)));
    outdated = OutdatedAmong(sources, each);
  } else if (next_) {
    outdated = OutdatedAmong(added_, results[1]);
  }
  if (next_) last_ = *std::move(next_);
  last_.fingerprint = results.front().Text(0, 0);
  return outdated;
}

}  // namespace pgrt::internal
