// Conditions of one tenant that are faulty, or that no equality tells apart.

#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "disturbances/disturbances.h"
#include "harness/audience.h"

namespace bench {
namespace {

// The subscriptions under test have no role, so only the bystander's rows need a policy check.
void CreateSharedNotes(Scene& scene) {
  scene.CreateTable("notes");
  scene.AddPolicy("notes", scene.member());
  scene.SetOtherTenant("notes", scene.member());
}

// Ten SQL conditions. Half have a text of their own. The rest share `text`, which is true if its
// parameter is 0. One of them has 1 instead, and ends with `code` at its first row. The others get
// the `rows` that are inserted then, and one more afterwards.
void OneFaultyCondition(Scene& scene, int64_t rows, const std::string& text,
                        absl::StatusCode code) {
  constexpr int64_t kConditions = 10;
  constexpr int64_t kAtFault = 4;
  CreateSharedNotes(scene);
  scene.connection().Run(absl::StrCat("ALTER ROLE ", scene.login(), " CONNECTION LIMIT 4"));
  Audience audience(scene.OpenDevice(), scene.settings());
  for (int64_t number = 0; number < kConditions; ++number) {
    audience.Subscribe(
        {.table = "notes",
         .condition = R"({"org": 1})",
         .conditions_sql =
             number % 2 == 0 ? text : absl::StrCat("length(e.row_data->>'body') > -", number),
         .conditions_params = {number == kAtFault ? "1" : "0"}});
  }
  audience.Await();

  const auto insert = [&](IdRange ids) {
    for (int64_t number = 0; number < kConditions; ++number) {
      if (number != kAtFault) audience.ExpectRows(number, ids);
    }
    scene.connection().Run(
        absl::Substitute("INSERT INTO notes SELECT generate_series($0, $1), 1, 0, 'hello'",
                         ids.first, ids.end() - 1));
    audience.Await();
  };
  audience.ExpectError(kAtFault, code);
  scene.Measure([&] { insert({0, rows}); });
  insert({rows, 1});
}

// For each n from 1, a subscription has `condition` with n for $0 and n + 1 for $1, and matches
// only row n.
void InsertAmongConditions(Scene& scene, int64_t subscriptions, const char* condition) {
  CreateSharedNotes(scene);
  Audience audience(scene.OpenDevice(), scene.settings());
  for (int64_t number = 1; number <= subscriptions; ++number) {
    audience.Subscribe(
        {.table = "notes", .condition = absl::Substitute(condition, number, number + 1)});
  }
  audience.Await();
  // The same number at both sizes of `growth`, which has 1,000 subscriptions at the smaller.
  const int64_t inserts = std::min(subscriptions, scene.settings().Scaled(500));
  const int64_t stride = subscriptions / inserts;
  for (int64_t id = stride; id <= inserts * stride; id += stride) {
    audience.ExpectRows(id - 1, {id, 1});
  }
  scene.Measure([&] {
    scene.connection().Run(absl::Substitute(R"(
      INSERT INTO notes SELECT id, 1, id, 'A note about Topic-' || id || '-, in a few words'
      FROM generate_series($0, $1, $0) id)",
                                            stride, inserts * stride));
    audience.Await();
  });
}

}  // namespace

void HangingCondition(Scene& scene, int64_t rows) {
  OneFaultyCondition(
      scene, rows,
      "pg_sleep(600 * s.conditions_params[1]::int * (e.row_data->>'org')::int) IS NOT NULL",
      absl::StatusCode::kDeadlineExceeded);
}

void RaisingCondition(Scene& scene, int64_t rows) {
  OneFaultyCondition(scene, rows,
                     "1 / ((e.row_data->>'org')::int - s.conditions_params[1]::int) = 1",
                     absl::StatusCode::kInvalidArgument);
}

void RangeConditions(Scene& scene, int64_t subscriptions) {
  InsertAmongConditions(scene, subscriptions, R"({"org": 1, "score": {"_gte": $0, "_lt": $1}})");
}

void IlikeConditions(Scene& scene, int64_t subscriptions) {
  InsertAmongConditions(scene, subscriptions, R"({"org": 1, "body": {"_ilike": "%topic-$0-%"}})");
}

void IlikeOnWideRow(Scene& scene, int64_t subscriptions) {
  CreateSharedNotes(scene);
  Audience audience(scene.OpenDevice(), scene.settings());
  for (int64_t number = 0; number < subscriptions; ++number) {
    audience.Subscribe({.table = "notes",
                        .condition = absl::Substitute(
                            R"({"org": 1, "body": {"_ilike": "%topic-$0-%"}})", number)});
  }
  audience.Await();
  // Every tenth matches, the last among them, and only at the row's end.
  std::string topics;
  for (int64_t number = subscriptions - 1; number >= 0; number -= 10) {
    absl::StrAppend(&topics, " Topic-", number, "-");
    audience.ExpectRows(number, {0, 1});
  }
  scene.Measure([&] {
    scene.connection().Run("INSERT INTO notes VALUES (0, 1, 0, repeat('Some text ', 100000) || $1)",
                           {topics});
    audience.Await();
  });
}

}  // namespace bench
