#include "schedule/subscriber_state.h"

#include "unit/samples.h"

namespace pgrt::internal {
namespace {

using State = SubscriberState;

template <typename Visit>
void ForEachTransition(const Visit& visit) {
  for (int state = 0; state <= static_cast<int>(State::kEnded); ++state) {
    for (int occasion = 0; occasion <= static_cast<int>(Occasion::kTableChanged); ++occasion) {
      for (int bits = 0; bits < 16; ++bits) {
        INFO("state ", state, ", occasion ", occasion, ", wishes ", bits);
        const Wishes wishes{.ended = (bits & 1) != 0,
                            .ready = (bits & 2) != 0,
                            .paused = (bits & 4) != 0,
                            .rewinding = (bits & 8) != 0};
        const auto from = static_cast<State>(state);
        const auto why = static_cast<Occasion>(occasion);
        visit(from, why, wishes, NextState(from, why, wishes));
      }
    }
  }
}

TEST_CASE("a subscriber ends just when it has been ended, and for good") {
  ForEachTransition([](State from, Occasion, Wishes wishes, State to) {
    REQUIRE((to == State::kEnded) == (from == State::kEnded || wishes.ended));
  });
}

TEST_CASE("only a subscriber who is ready and willing follows a lane, and only once placed") {
  ForEachTransition([](State from, Occasion occasion, Wishes wishes, State to) {
    if (to != State::kFollowing) return;
    REQUIRE((wishes.ready && !wishes.paused && !wishes.rewinding));
    REQUIRE((occasion == Occasion::kPlaced || from == State::kFollowing));
  });
}

TEST_CASE("a wait for another thread or for a retry lasts until it is over") {
  ForEachTransition([](State from, Occasion occasion, Wishes wishes, State to) {
    const bool waits =
        from == State::kLoading || from == State::kRecompiling || from == State::kBackingOff;
    if (!waits || wishes.ended || occasion == Occasion::kReleased) return;
    REQUIRE(to == (occasion == Occasion::kTableChanged ? State::kRecompiling : from));
  });
}

TEST_CASE("a released subscriber does what it has wished for meanwhile") {
  const auto released = [](Wishes wishes) {
    return NextState(State::kRecompiling, Occasion::kReleased, wishes);
  };
  CHECK(released({.ready = true}) == State::kUnplaced);
  CHECK(released({}) == State::kLoading);
  CHECK(released({.paused = true}) == State::kPaused);
  CHECK(released({.ready = true, .paused = true, .rewinding = true}) == State::kBackingOff);
}

TEST_CASE("resuming frees a paused subscriber, but not one who waits for room") {
  const Wishes willing{.ready = true};
  CHECK(NextState(State::kPaused, Occasion::kWishesChanged, willing) == State::kUnplaced);
  CHECK(NextState(State::kFollowing, Occasion::kQueueFull, willing) == State::kAwaitingRoom);
  CHECK(NextState(State::kAwaitingRoom, Occasion::kWishesChanged, willing) == State::kAwaitingRoom);
}

}  // namespace
}  // namespace pgrt::internal
