#ifndef PGRT_TESTS_UNIT_SAMPLES_H_
#define PGRT_TESTS_UNIT_SAMPLES_H_

// Inputs for the library's pure logic, made without a server.

#include <doctest/doctest.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "access/access.h"
#include "filter/filter.h"
#include "log/stretch.h"
#include "support/check.h"
#include "support/dice.h"

namespace pgrt::internal {

using test::Dice;
using test::Must;

// Plays so many rounds, each with a seed of its own, which a failure names.
void ForEachSeed(uint64_t rounds, const std::function<void(Dice&)>& play);

// Has the integers `id`, `a` and `b`, and the text `s`.
const TableRef& SampleTable();
// Equal shapes are shared, as in a device.
Filter SampleFilter(const SubscriptionSpec& spec);
// Sees all of the table.
ViewerRef SampleViewer(const std::string& role = "reader");

// Has had the transactions before `xid`.
PositionRef Before(uint64_t xid);

// A change for a page. An empty image is absent.
struct SampleChange {
  int64_t id = 0;
  uint64_t xid = 0;
  std::string after = {};
  std::string before = {};
};
PageRef PageOf(const std::vector<SampleChange>& changes);
// The window in which transaction `xid` inserts these rows, whose events have ids from 100 * xid.
StretchRef Inserting(uint64_t xid, const std::vector<std::string>& rows);

// The transactions of an imagined server, which begin and end in any order.
class History {
 public:
  const Snapshot& now() const { return now_; }
  // Begins or ends one.
  void Step(Dice& dice);

 private:
  Snapshot now_;
};

}  // namespace pgrt::internal

#endif  // PGRT_TESTS_UNIT_SAMPLES_H_
