// Noticing what has changed in the catalogs, with very much to look at.

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "disturbances/disturbances.h"
#include "harness/audience.h"

namespace bench {
namespace {

// A device looks at everything within five heartbeats.
constexpr int64_t kNoticingMilliseconds = 6000;

// Shows that all `subscriptions` to `notes` are still served.
void InsertNoteForAll(Scene& scene, Audience& audience, int64_t subscriptions) {
  for (int64_t number = 0; number < subscriptions; ++number) audience.ExpectRows(number, {0, 1});
  scene.connection().Run("INSERT INTO notes (id) VALUES (0)");
  audience.Await();
}

}  // namespace

void RetypedColumn(Scene& scene, int64_t lists) {
  // Each list has `score`, and the columns that the bits of its number pick.
  constexpr int kBits = 20;
  std::string columns;
  for (int bit = 0; bit < kBits; ++bit) absl::StrAppend(&columns, ", c", bit, " int");
  scene.CreateTable("notes", "", columns);
  scene.ScaleHeartbeat();
  Audience audience(scene.OpenDevice(), scene.settings());
  for (int64_t number = 0; number < lists; ++number) {
    pgrt::SubscriptionSpec spec{.table = "notes", .columns = {"score"}};
    for (int bit = 0; bit < kBits; ++bit) {
      if ((number >> bit & 1) != 0) spec.columns.push_back(absl::StrCat("c", bit));
    }
    audience.Subscribe(spec);
  }
  audience.Await();
  for (int64_t number = 0; number < lists; ++number) audience.ExpectGap(number);
  scene.Measure([&] {
    scene.connection().Run("ALTER TABLE notes ALTER score TYPE bigint");
    audience.Await();
  });
  InsertNoteForAll(scene, audience, lists);
}

void IdleTables(Scene& scene, int64_t tables) {
  const auto name = [](int64_t number) { return absl::StrCat("idle_", number); };
  for (int64_t number = 0; number < tables; ++number) scene.CreateTable(name(number));
  // Otherwise autovacuum would do this to the catalogs while they are measured.
  scene.connection().Run("VACUUM ANALYZE");
  scene.ScaleHeartbeat();
  Audience audience(scene.OpenDevice(), scene.settings());
  for (int64_t number = 0; number < tables; ++number) audience.Subscribe({.table = name(number)});
  audience.Await();
  scene.Measure([&] { scene.Hold(kNoticingMilliseconds); });

  for (int64_t number = 0; number < tables; ++number) {
    audience.ExpectRows(number, {number, 1});
    scene.connection().Run(absl::Substitute("INSERT INTO $0 VALUES ($1)", name(number), number));
  }
  audience.Await();
}

void NewRole(Scene& scene, int64_t roles) {
  const std::string prefix = ScratchName() + "_";
  const auto for_each_role = [&](const std::string& statement) {
    return absl::Substitute(
        "DO 'BEGIN FOR n IN 0..$0 LOOP EXECUTE format(''$1'', ''$2'' || n); END LOOP; END'",
        roles - 1, statement, prefix);
  };
  scene.CreateRoles(for_each_role(absl::StrCat("CREATE ROLE %I IN ROLE ", scene.member(), " ROLE ",
                                               scene.login())),
                    for_each_role("DROP ROLE %I"));
  scene.CreateTable("notes");
  scene.AddPolicy("notes", scene.member());
  scene.SetOtherTenant("notes", scene.member());
  scene.ScaleHeartbeat();
  Audience audience(scene.OpenDevice(), scene.settings());
  for (int64_t number = 0; number < roles; ++number) {
    pgrt::SubscriptionSpec spec = scene.UserSpec("notes", /*org=*/1, number);
    spec.role = absl::StrCat(prefix, number);
    audience.Subscribe(spec);
  }
  audience.Await();
  scene.Measure([&] {
    const std::string unrelated = ScratchName();
    scene.CreateRoles("CREATE ROLE " + unrelated, "DROP ROLE " + unrelated);
    scene.Hold(kNoticingMilliseconds);
  });
  InsertNoteForAll(scene, audience, roles);
}

}  // namespace bench
