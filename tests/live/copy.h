#ifndef PGRT_TESTS_LIVE_COPY_H_
#define PGRT_TESTS_LIVE_COPY_H_

#include <cstddef>
#include <set>
#include <string>
#include <vector>

#include "pgrt/batch.h"
#include "support/check.h"

namespace pgrt::test::live {

// Whether two JSON texts differ at most in the order of members. Numbers are compared as text.
bool SameJson(const std::string& first, const std::string& second);

// What differs between two lists of minified rows. Empty if nothing does.
Strings RowDifferences(Strings held, Strings truth, bool ordered);

// The list that an application would keep of a live query, with no comparator of its own. It notes
// a fault whenever a batch breaks the contract. For one thread at a time.
class Copy {
 public:
  explicit Copy(bool ordered) : ordered_(ordered) {}

  void Apply(const Batch& batch);

  bool ordered() const { return ordered_; }
  // Minified.
  Strings rows() const;
  const Strings& faults() const { return faults_; }
  // One line for each item since the last call, such as `enter {"id":7} at 0`, and each `reset`.
  Strings TakeLines();

 private:
  struct Row {
    std::string key;
    std::string json;
  };

  void ApplyItem(const Item& item);
  void Add(const Item& item);
  void Remove(const Item& item, const std::string& expected);
  void CheckPatch(const Item& item);
  void Expect(bool holds, const char* rule, const Item& item);

  bool ordered_;
  // From the start or a `reset`, until anything but an initial row comes.
  bool loading_ = true;
  std::vector<Row> rows_;
  std::set<std::string> ids_;
  Strings lines_;
  Strings faults_;
};

}  // namespace pgrt::test::live

#endif  // PGRT_TESTS_LIVE_COPY_H_
