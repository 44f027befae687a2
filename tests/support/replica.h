#ifndef PGRT_TESTS_SUPPORT_REPLICA_H_
#define PGRT_TESTS_SUPPORT_REPLICA_H_

#include <map>
#include <set>
#include <string>

#include "pgrt/batch.h"
#include "support/check.h"

namespace pgrt::test {

// An item's copy. A part that the op does not carry is empty.
struct Change {
  static Change From(const Item& item);
  static Change FromJson(const std::string& json);

  std::string id = {};
  std::string op = {};
  std::string key = {};
  std::string row = {};
  std::string old = {};
  std::string patch = {};
};

// The map by key that an application would keep. It notes a fault whenever a change does not fit
// what it holds, which is how a lost, repeated or misordered change shows. That presumes default
// `ops`, no `fields`, and either initial rows or no matching row at the start.
class Replica {
 public:
  void Apply(const Change& change);
  bool HasApplied(const std::string& id) const { return ids_.contains(id); }

  // Minified and sorted, like `Connection::JsonRows`.
  Strings rows() const;
  const Strings& faults() const { return faults_; }
  // The faults, then what differs from `truth`, cut to a readable length. Empty if all is well.
  Strings Differences(const Strings& truth) const;

 private:
  void Add(const Change& change);
  void Remove(const Change& change, const std::string& image);

  // A row without a key is its own key.
  std::multimap<std::string, std::string> rows_;
  std::set<std::string> ids_;
  Strings faults_;
};

}  // namespace pgrt::test

#endif  // PGRT_TESTS_SUPPORT_REPLICA_H_
