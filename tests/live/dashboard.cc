#include "live/dashboard.h"

namespace pgrt::test::live {

Screen& Dashboard::Watch(const SubscriptionSpec& spec, const std::string& select) {
  Screen& screen = screens_.emplace_back(consumer_, spec);
  screen.select = select;
  return screen;
}

Strings Dashboard::Problems() {
  const std::vector<Strings> truths = Truths();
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
  const std::vector<Strings> before = Truths();
  db_.Run(writes);
  return Truths() == before ? Strings{"no result changes by " + writes} : Problems();
}

std::vector<Strings> Dashboard::Truths() {
  std::vector<Strings> truths;
  for (const Screen& screen : screens_) {
    truths.push_back(
        screen.select.empty()
            ? Strings()
            : SelectAs(db_, screen.spec(), "SELECT to_json(q.*) FROM (" + screen.select + ") q"));
  }
  return truths;
}

}  // namespace pgrt::test::live
