#include "deliver/mark_requests.h"

#include "unit/samples.h"

namespace pgrt::internal {
namespace {

Clock::time_point AtSecond(int second) { return Clock::time_point(std::chrono::seconds(second)); }

// The request that is answered, or zero.
uint64_t AnswerAt(MarkRequests& requests, const Position& sent) {
  const PayloadRef mark = requests.TakeAnswer(sent);
  return mark ? mark->request : 0;
}

TEST_CASE("a request for a mark waits for a later read, and newer ones do not put it off") {
  MarkRequests requests;
  requests.Add(1, AtSecond(10));
  requests.Aim(Before(5), AtSecond(9), Before(5));
  CHECK(AnswerAt(requests, *Before(5)) == 0);
  for (int request = 2; request <= 9; ++request) requests.Add(request, AtSecond(10 + request));
  requests.Aim(Before(7), AtSecond(11), Before(5));
  requests.Aim(Before(20), AtSecond(30), Before(6));
  CHECK(AnswerAt(requests, *Before(6)) == 0);
  CHECK(AnswerAt(requests, *Before(7)) == 1);
  requests.Aim(Before(20), AtSecond(30), Before(7));
  CHECK(AnswerAt(requests, *Before(20)) == 9);
  CHECK(requests.empty());
}

TEST_CASE("a requested mark comes amid a window only if none of that window was sent") {
  Position amid = *Before(7);
  amid.Add(Step{Before(9)->base, 100});
  MarkRequests requests;
  requests.Add(1, AtSecond(1));
  requests.Aim(Before(7), AtSecond(1), Before(5));
  CHECK(*MarkRequests(requests).TakeAnswer(amid)->position == *Before(7));
  requests.NoteSending(Share(amid));
  CHECK(AnswerAt(requests, amid) == 0);
  CHECK(AnswerAt(requests, *Before(9)) == 1);
}

TEST_CASE("a request for a mark gets a new goal in a new epoch") {
  MarkRequests requests;
  requests.Add(1, AtSecond(1));
  requests.Aim(Before(7), AtSecond(1), Before(5));
  const PositionRef rewound = Share({.epoch = Before(7)->epoch + 1, .base = Before(3)->base});
  CHECK(AnswerAt(requests, *rewound) == 0);
  requests.Aim(rewound, AtSecond(2), rewound);
  CHECK(AnswerAt(requests, *rewound) == 1);
}

}  // namespace
}  // namespace pgrt::internal
