#include "remote/quota.h"

#include "unit/samples.h"

namespace pgrt::internal {
namespace {

// The quota after many full questions, each of which takes `fixed` and `each` for every pair.
size_t SettledQuota(Micros fixed, Micros each, Micros longest_aim = Millis(1000)) {
  Quota quota;
  for (int question = 0; question < 30; ++question) {
    quota.NoteAnswer(quota.size(), fixed + each * static_cast<int64_t>(quota.size()), longest_aim);
  }
  return quota.size();
}

TEST_CASE("a quota settles where a question takes about as long as it aims for") {
  for (const Micros each : {Micros(2), Micros(30), Micros(700), Micros(6000)}) {
    const Micros took = each * static_cast<int64_t>(SettledQuota(Micros(0), each));
    CHECK(took <= Quota::kAim);
    CHECK(took > Quota::kAim / 2);
  }
  CHECK(SettledQuota(Micros(100), Micros(0)) == Quota::kLargest);
}

TEST_CASE("a cost that every question has does not shrink the quota to nothing") {
  CHECK(SettledQuota(Millis(50), Micros(10)) > 1000);
  CHECK(SettledQuota(Micros(0), Millis(400), /*longest_aim=*/Millis(500)) == 1);
}

TEST_CASE("a known overhead that is just under the aim does not take most of the time") {
  constexpr Millis kOverhead{15};
  constexpr Micros kEach{20};
  Quota quota;
  for (int question = 0; question < 30; ++question) {
    quota.NoteAnswer(quota.size(), kOverhead + kEach * static_cast<int64_t>(quota.size()),
                     Millis(1000), kOverhead);
  }
  CHECK(kEach * static_cast<int64_t>(quota.size()) >= kOverhead);
}

TEST_CASE("a quota grows only when it is used up, and a failure divides what was asked") {
  Quota quota;
  quota.NoteAnswer(3, Micros(10), Millis(1000));
  CHECK(quota.size() == Quota::kFirst);
  quota.Divide(10, 2);
  CHECK(quota.size() == 5);
  quota.Divide(5, 8);
  CHECK(quota.size() == 1);
}

}  // namespace
}  // namespace pgrt::internal
