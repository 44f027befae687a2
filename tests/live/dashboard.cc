#include "live/dashboard.h"

namespace pgrt::test::live {

Screen& Dashboard::Watch(const SubscriptionSpec& spec, const std::string& select) {
  Screen& screen = screens_.emplace_back(consumer_, spec);
  screen.select = select;
  return screen;
}

Strings Dashboard::Problems() { return ProblemsGiven(Truths()); }

Strings Dashboard::ProblemsGiven(const std::vector<Strings>& truths) {
  for (size_t i = 0; i < screens_.size(); ++i) {
    if (screens_[i].select.empty()) continue;
    screens_[i].Await(truths[i]);
    if (!screens_[i].Differences(truths[i]).empty()) break;
  }
  consumer_.Settle();
  Strings problems;
  for (size_t i = 0; i < screens_.size(); ++i) {
    if (screens_[i].select.empty()) continue;
    for (const std::string& difference : screens_[i].Differences(truths[i])) {
      problems.push_back(screens_[i].spec().ToJson() + ": " + difference + "\n");
    }
  }
  return problems;
}

Strings Dashboard::ProblemsAfter(const std::string& writes) {
  db_.Run(writes);
  const std::vector<Strings> truths = Truths();
  // The copies stand still until the consumer polls.
  for (size_t i = 0; i < screens_.size(); ++i) {
    if (!screens_[i].select.empty() && !screens_[i].Differences(truths[i]).empty()) {
      return ProblemsGiven(truths);
    }
  }
  return {"no result changes by " + writes};
}

std::vector<Strings> Dashboard::Truths() {
  std::vector<Strings> truths;
  truths.reserve(screens_.size());
  for (const Screen& screen : screens_) {
    truths.push_back(
        screen.select.empty()
            ? Strings()
            : SelectAs(db_, screen.spec(), "SELECT to_json(q.*) FROM (" + screen.select + ") q"));
  }
  return truths;
}

}  // namespace pgrt::test::live
