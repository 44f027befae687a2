// Very many conditions that no equality tells apart.

#include "absl/strings/substitute.h"
#include "isolation/isolation_stage.h"

namespace pgrt::test {
namespace {

struct ConditionStage : IsolationStage {
  // One for each n from 1, with n for $0.
  Feeds SubscribeEach(int count, const char* condition) {
    Feeds feeds;
    for (int n = 1; n <= count; ++n) {
      feeds.push_back(&consumer->SubscribeAsync(
          {.table = "note", .condition = absl::Substitute(condition, n), .columns = {"id"}}));
    }
    AwaitReady(feeds);
    return feeds;
  }
};

TEST_CASE_FIXTURE(ConditionStage, "ranges cost no query, and patterns one for many pairs") {
  constexpr int kCount = 200;
  const char* condition = R"({"id": {"_gte": $0, "_lte": $0}})";
  int64_t most_queries = 0;
  SUBCASE("ranges") {}
  SUBCASE("patterns") {
    condition = R"({"body": {"_ilike": "%topic-$0-%"}})";
    most_queries = kCount * kCount / 100;
  }
  Open();
  const Feeds feeds = SubscribeEach(kCount, condition);
  db.Run(absl::Substitute(
      "INSERT INTO note SELECT n, 1, 'On Topic-' || n || '-' FROM generate_series(1, $0) n",
      kCount));
  for (int n = 1; n <= kCount; ++n) RequireNotes({feeds[static_cast<size_t>(n - 1)]}, n, n);
  consumer->Settle();
  CHECK(TotalChanges(feeds) == kCount);
  CHECK(device->statistics().condition_queries <= most_queries);
}

TEST_CASE_FIXTURE(ConditionStage,
                  "a tenant's change overtakes another's, which very many must try") {
  constexpr int kCount = 1500;
  Open();
  const Feeds crowd = SubscribeEach(kCount, R"({"org": 1, "body": {"_like": "%<$0>%"}})");
  Feed& other = consumer->Subscribe({.table = "note", .condition = R"({"org": 2})"});
  db.Run(absl::Substitute(R"(
    INSERT INTO note SELECT n, 1, '<' || $0 - 500 + n || '>' FROM generate_series(1, 500) n;
    INSERT INTO note VALUES (501, 2, ''))",
                          kCount));
  bool overtook = false;
  other.accept = [&](const Batch&) {
    overtook = crowd.back()->changes.empty();
    return true;
  };
  RequireNotes({&other}, 501, 501);
  RequireNotes({crowd.back()}, 500, 500);
  CHECK(overtook);
  consumer->Settle();
  CHECK(TotalChanges(crowd) == 500);
}

TEST_CASE_FIXTURE(ConditionStage, "a wide row is searched by Postgres, while others are served" *
                                      doctest::test_suite("concurrent")) {
  const char* condition = nullptr;
  SUBCASE("_like") { condition = R"({"body": {"_like": "%topic-$0-%"}})"; }
  SUBCASE("_ilike") { condition = R"({"body": {"_ilike": "%TOPIC-$0-%"}})"; }
  Open();
  const Feeds feeds = SubscribeEach(20, condition);
  db.Run("INSERT INTO note VALUES (1, 1, repeat('Some text ', 20000) || 'topic-3- topic-20-')");
  RequireBystanderIsServed();
  RequireNotes({feeds[2], feeds[19]}, 1, 1);
  consumer->Settle();
  CHECK(TotalChanges(feeds) == 2);
  CHECK(device->statistics().condition_queries > 0);
  CHECK(device->statistics().condition_queries <= 20);
}

TEST_CASE_FIXTURE(ConditionStage, "a condition that hangs delays no other of the same text" *
                                      doctest::test_suite("concurrent")) {
  options.condition_timeout_ms = 600'000;
  Open();
  const auto subscribe = [&](const char* param) {
    return &consumer->Subscribe({.table = "note",
                                 .conditions_sql =
                                     "CASE s.conditions_params[1] WHEN 'hang' THEN hang_at_gate() "
                                     "ELSE e.row_data ? 'id' END",
                                 .conditions_params = {param}});
  };
  const Feeds hanging = {subscribe("hang")};
  const Feeds others = {subscribe("a"), subscribe("b"), subscribe("c")};
  ShutGate();
  InsertNotes(1, 5);
  RequireNotes(others, 1, 5);
  AwaitLockWait();
  InsertNotes(6, 2000);
  RequireNotes(others, 1, 2000);
  RequireBystanderIsServed();
  CHECK(TotalChanges(hanging) == 0);
  OpenGate();
  RequireNotes(hanging, 1, 2000);
}

}  // namespace
}  // namespace pgrt::test
