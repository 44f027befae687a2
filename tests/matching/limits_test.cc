#include "support/stage.h"

namespace pgrt::test {
namespace {

// `count` of `before`, a number and `after`, with commas between.
std::string NumberedList(size_t count, const std::string& before, const std::string& after) {
  Strings parts;
  for (size_t i = 1; i <= count; ++i) parts.push_back(absl::StrCat(before, i, after));
  return absl::StrJoin(parts, ",");
}

std::string Nested(size_t depth, const std::string& open, const std::string& innermost,
                   const std::string& close) {
  return absl::StrJoin(Strings(depth, open), "") + innermost +
         absl::StrJoin(Strings(depth, close), "");
}

Error BeyondLimit(const std::string& limit) {
  return {absl::StatusCode::kInvalidArgument, {"limit of " + limit}};
}

struct LimitStage : Stage {
  LimitStage() {
    db.CreateSubscribable("big", "id int PRIMARY KEY, name text, span interval, doc jsonb");
  }
};

TEST_CASE_FIXTURE(LimitStage, "a spec may be up to 1 MiB") {
  const auto naming = [](size_t size) { return R"({"name": ")" + std::string(size, 'x') + "\"}"; };
  Feed& feed = Where("big", naming(1000000));
  db.Run("INSERT INTO big VALUES (1, repeat('x', 1000000)), (2, repeat('x', 999999))");
  consumer.Take(feed, 1);
  CHECK(OpsAndIds(feed) == Strings{"insert 1"});

  const std::string excess = naming(1 << 20);
  CHECK(consumer.Refusal(R"({"table": "big", "condition": )" + excess + "}") ==
        BeyondLimit("1048576"));
  CHECK(RefusalOf("big", excess) == BeyondLimit("1048576"));
  CHECK(consumer.Refusal(SubscriptionSpec{.table = "big", .additional_data = excess}) ==
        BeyondLimit("1048576"));
}

TEST_CASE_FIXTURE(LimitStage, "a condition may be nested 32 levels deep") {
  Feed& feed = Where("big", Nested(32, R"({"_not":)", R"({"id": {"_eq": 1}})", "}"));
  db.Run("INSERT INTO big VALUES (1), (2)");
  consumer.Take(feed, 1);
  CHECK(OpsAndIds(feed) == Strings{"insert 1"});

  const auto check_refused = [&](const std::string& condition, const std::string& limit) {
    CHECK(RefusalOf("big", condition) == BeyondLimit(limit));
    CHECK(consumer.Refusal(R"({"table": "big", "condition": )" + condition + "}") ==
          BeyondLimit(limit));
  };
  check_refused(Nested(33, R"({"_not":)", R"({"id": 1})", "}"), "32");
  check_refused(Nested(33, R"({"_or":[)", R"({"id": 1})", "]}"), "32");
  // JSON itself may be 100 levels deep.
  check_refused(Nested(50000, R"({"_not":)", R"({"id": 1})", "}"), "100");
  check_refused(R"({"doc": )" + Nested(50000, "[", "1", "]") + "}", "100");
}

TEST_CASE_FIXTURE(LimitStage, "a list may have 10,000 values") {
  Feed& in_process = Where("big", R"({"id": {"_in": [)" + NumberedList(10000, "", "") + "]}}");
  Feed& in_postgres =
      Where("big", R"({"span": {"_nin": [)" + NumberedList(10000, "\"", " days\"") + "]}}");
  db.Run("INSERT INTO big (id, span) VALUES (10000, '240000 hours'), (10001, '10001 days')");
  consumer.Settle();
  CHECK(OpsAndIds(in_process) == Strings{"insert 10000"});
  CHECK(OpsAndIds(in_postgres) == Strings{"insert 10001"});

  CHECK(RefusalOf("big", R"({"id": {"_in": [)" + NumberedList(10001, "", "") + "]}}") ==
        BeyondLimit("10000"));
}

TEST_CASE_FIXTURE(LimitStage, "a condition may have 1,000 terms") {
  const auto any_of = [](size_t count, const std::string& before, const std::string& after) {
    return R"({"_or": [)" + NumberedList(count, before, after) + "]}";
  };
  Feed& in_process = Where("big", any_of(1000, R"({"id": )", "}"));
  Feed& in_postgres = Where("big", any_of(1000, R"({"name": {"_ilike": "n)", "\"}}"));
  db.Run("INSERT INTO big VALUES (1000, 'N1001'), (1001, 'N1000')");
  consumer.Settle();
  CHECK(OpsAndIds(in_process) == Strings{"insert 1000"});
  CHECK(OpsAndIds(in_postgres) == Strings{"insert 1001"});

  CHECK(RefusalOf("big", any_of(1001, R"({"id": )", "}")) == BeyondLimit("1000"));
}

}  // namespace
}  // namespace pgrt::test
