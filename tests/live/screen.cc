#include "live/screen.h"

#include <chrono>
#include <utility>

#include "absl/strings/str_cat.h"
#include "support/json.h"

namespace pgrt::test::live {

Screen::Screen(Consumer& consumer, SubscriptionSpec spec)
    : consumer_(consumer),
      spec_(std::move(spec)),
      feed_(consumer.SubscribeAsync(spec_)),
      copy_(!spec_.order_by.empty()) {
  feed_.accept = [this](const Batch& batch) {
    copy_.Apply(batch);
    return !accept || accept(batch);
  };
}

Strings Screen::Differences(const Strings& truth) const {
  if (!copy_.faults().empty()) return copy_.faults();
  if (feed_.ended()) return {"it ended: " + feed_.batches.back().ToJson()};
  if (feed_.Count(BatchKind::kReady) == 0)
    return {"it is not ready: " + feed_.subscription.statistics().ToJson()};
  return RowDifferences(copy_.rows(), truth, copy_.ordered());
}

void Screen::Await(const Strings& truth) {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (!Differences(truth).empty() && !feed_.ended() && copy_.faults().empty() &&
         std::chrono::steady_clock::now() < deadline) {
    consumer_.Poll(10ms);
  }
}

Strings Screen::Take(size_t at_least) {
  Strings lines;
  const auto gather = [&] {
    for (std::string& line : copy_.TakeLines()) lines.push_back(std::move(line));
    return lines.size() >= at_least || feed_.ended();
  };
  consumer_.WaitFor(feed_, BatchKind::kReady);
  consumer_.PollUntil(absl::StrCat(at_least, " lines"), gather);
  consumer_.Settle();
  gather();
  lines.insert(lines.end(), copy_.faults().begin(), copy_.faults().end());
  if (feed_.ended()) lines.push_back(feed_.batches.back().ToJson());
  return lines;
}

Strings SelectAs(Connection& db, const SubscriptionSpec& spec, const std::string& sql) {
  // Statements that are sent together make one transaction.
  std::string statements = "SET LOCAL TimeZone = 'UTC'; SET LOCAL jit = off;";
  if (!spec.role.empty()) absl::StrAppend(&statements, "SET LOCAL ROLE ", spec.role, ";");
  for (const auto& setting : spec.settings) {
    absl::StrAppend(&statements, "SELECT set_config('", setting.first, "', $v$", setting.second,
                    "$v$, true);");
  }
  Strings rows = db.Column(statements + sql);
  for (std::string& row : rows) row = JsonMinify(row);
  return rows;
}

}  // namespace pgrt::test::live
