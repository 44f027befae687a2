// Inserts that are costly to authorize.

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "disturbances/disturbances.h"
#include "harness/audience.h"

namespace bench {
namespace {

void InsertNotes(Scene& scene, int64_t rows) {
  scene.connection().Run(
      absl::Substitute("INSERT INTO notes SELECT generate_series(0, $0), 1, 0, 'hello'", rows - 1));
}

// Subscribes users of org 1 to `notes`, and makes the first `rows` due to them. Before them comes a
// user of another org who asks for the same rows, and whom only the policy keeps from them.
void SubscribeUsers(const Scene& scene, Audience& audience, int64_t users, int64_t rows) {
  pgrt::SubscriptionSpec outsider = scene.UserSpec("notes", /*org=*/1, /*user=*/0);
  outsider.settings["app.org"] = "3";
  audience.Subscribe(outsider);
  for (int64_t user = 1; user <= users; ++user) {
    audience.Subscribe(scene.UserSpec("notes", /*org=*/1, user));
  }
  audience.Await();
  for (int64_t user = 1; user <= users; ++user) audience.ExpectRows(user, {0, rows});
}

void InsertUnderPolicy(Scene& scene, int64_t identities, const std::string& policy) {
  scene.CreateTable("notes");
  scene.AddPolicy("notes", scene.member(), policy);
  scene.SetOtherTenant("notes", scene.member());
  Audience audience(scene.OpenDevice(), scene.settings());
  SubscribeUsers(scene, audience, identities, /*rows=*/1);
  scene.Measure([&] {
    InsertNotes(scene, 1);
    audience.Await();
  });
}

}  // namespace

void SlowPolicy(Scene& scene, int64_t identities) {
  scene.connection().Run(R"(
    CREATE FUNCTION permits(org int, score int) RETURNS boolean LANGUAGE plpgsql AS $$
    BEGIN
      IF org = 1 THEN PERFORM pg_sleep(0.05); END IF;
      RETURN score <= abs(current_setting('app.user')::int);
    END $$)");
  InsertUnderPolicy(scene, identities, "permits(org, score)");
}

void ManyIdentities(Scene& scene, int64_t identities) {
  InsertUnderPolicy(scene, identities, "score <= abs(current_setting('app.user')::int)");
}

void LockedLookup(Scene& scene, int64_t rows) {
  // So few that a search for the one at fault would reach each of them while the lock lasts.
  constexpr int64_t kUsers = 2;
  scene.connection().Run(absl::Substitute(R"(
    CREATE TABLE members (id int PRIMARY KEY, org int);
    INSERT INTO members SELECT generate_series(0, $0), 1;
    GRANT SELECT ON members TO $1)",
                                          kUsers, scene.member()));
  scene.CreateTable("notes");
  scene.AddPolicy("notes", scene.member(), R"(EXISTS (
    SELECT FROM members m WHERE m.id = current_setting('app.user')::int AND m.org = notes.org))");
  // Any policy that names the locked table waits for it, so the bystander has another.
  const std::string guest = scene.AddSubscribableRole();
  scene.AddPolicy("notes", guest);
  scene.SetOtherTenant("notes", guest);

  Audience audience(scene.OpenDevice(), scene.settings());
  SubscribeUsers(scene, audience, kUsers, rows);
  Connection migration(scene.database().dsn());
  scene.Measure([&] {
    migration.Run("BEGIN; ALTER TABLE members ADD COLUMN nickname text");
    InsertNotes(scene, rows);
    scene.Hold(8000);
    migration.Run("COMMIT");
    audience.Await();
  });
}

void LockedLookupWithTimeout(Scene& scene, int64_t rows) {
  scene.connection().Run(absl::StrCat("ALTER ROLE ", scene.login(), " SET lock_timeout = 100"));
  LockedLookup(scene, rows);
}

}  // namespace bench
