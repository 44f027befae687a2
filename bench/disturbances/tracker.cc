// A bulk edit in a multi-tenant issue tracker, whose policies go through other tables.

#include <string>

#include "absl/strings/substitute.h"
#include "disturbances/disturbances.h"
#include "harness/audience.h"

namespace bench {
namespace {

constexpr int64_t kTrackerUsers = 40;

// $0 is the users' role.
constexpr const char* kTrackerSchema = R"(
  CREATE SCHEMA auth;
  CREATE SCHEMA private;
  CREATE FUNCTION auth.jwt() RETURNS jsonb LANGUAGE sql STABLE
    AS 'SELECT nullif(current_setting(''request.jwt.claims'', true), '''')::jsonb';
  CREATE FUNCTION auth.uid() RETURNS int LANGUAGE sql STABLE
    AS 'SELECT (auth.jwt()->>''sub'')::int';

  CREATE TABLE memberships (org_id int, user_id int, PRIMARY KEY (org_id, user_id));
  CREATE TABLE projects (id int PRIMARY KEY, org_id int, is_private boolean);
  CREATE TABLE project_members (
    project_id int REFERENCES projects, user_id int, PRIMARY KEY (project_id, user_id));
  CREATE TABLE issues (id bigint PRIMARY KEY, project_id int REFERENCES projects, title text);
  CREATE INDEX ON issues (project_id);
  CREATE TABLE issue_labels (
    issue_id bigint REFERENCES issues, label_id int, PRIMARY KEY (issue_id, label_id));
  CREATE TABLE messages (id bigint PRIMARY KEY, org_id int, body text);

  CREATE FUNCTION private.can_see_project(p int) RETURNS boolean
  LANGUAGE sql STABLE SECURITY DEFINER SET search_path = '' AS '
    SELECT EXISTS (
      SELECT FROM public.projects pr
      JOIN public.memberships m ON m.org_id = pr.org_id AND m.user_id = auth.uid()
      WHERE pr.id = p AND (NOT pr.is_private OR EXISTS (
        SELECT FROM public.project_members pm WHERE pm.project_id = p AND pm.user_id = auth.uid())))';
  CREATE FUNCTION private.my_orgs() RETURNS SETOF int
  LANGUAGE sql STABLE SECURITY DEFINER SET search_path = ''
    AS 'SELECT org_id FROM public.memberships WHERE user_id = auth.uid()';

  GRANT USAGE ON SCHEMA auth, private TO $0;
  GRANT SELECT ON memberships, issues, issue_labels, messages TO $0;
  ALTER TABLE memberships ENABLE ROW LEVEL SECURITY;
  ALTER TABLE issues ENABLE ROW LEVEL SECURITY;
  ALTER TABLE issue_labels ENABLE ROW LEVEL SECURITY;
  ALTER TABLE messages ENABLE ROW LEVEL SECURITY;
  CREATE POLICY p ON memberships USING (org_id IN (SELECT private.my_orgs()));
  CREATE POLICY p ON issues USING (private.can_see_project(project_id));
  CREATE POLICY p ON issue_labels USING (EXISTS (SELECT FROM issues i WHERE i.id = issue_id));
  CREATE POLICY p ON messages
    USING (org_id IN (SELECT org_id FROM memberships WHERE user_id = (SELECT auth.uid()))))";

// Users 1 to $0 are of org 1, and see its issues 1 to $1 but not the private issue 0. User 0 is of
// org 2. A label has its org's number.
constexpr const char* kTrackerRows = R"(
  INSERT INTO memberships SELECT 1, generate_series(1, $0) UNION ALL SELECT 2, 0;
  INSERT INTO projects VALUES (10, 1, false), (11, 1, true), (20, 2, false);
  INSERT INTO issues SELECT generate_series(1, $1), 10, 'open' UNION ALL SELECT 0, 11, 'secret';
  ANALYZE memberships, projects, project_members, issues;
  SELECT postg_realtime.make_subscribable('issue_labels');
  SELECT postg_realtime.make_subscribable('messages'))";

}  // namespace

void BulkLabels(Scene& scene, int64_t links) {
  scene.connection().Run(absl::Substitute(kTrackerSchema, scene.member()));
  scene.connection().Run(absl::Substitute(kTrackerRows, kTrackerUsers, links));
  const auto spec = [&scene](const char* table, const char* condition, int64_t user) {
    return pgrt::SubscriptionSpec{
        .table = table,
        .condition = condition,
        .role = scene.member(),
        .settings = {{"request.jwt.claims", absl::Substitute(R"({"sub": $0})", user)}}};
  };
  scene.SetBystander(Neighbour::kOtherTable, {spec("messages", R"({"org_id": 2})", 0),
                                              "INSERT INTO messages VALUES ($1, 2, 'hello')"});
  scene.SetBystander(Neighbour::kOtherTenant, {spec("issue_labels", R"({"label_id": 2})", 0), R"(
    WITH issue AS (INSERT INTO issues VALUES ($1, 20, 'new') RETURNING id)
    INSERT INTO issue_labels SELECT id, 2 FROM issue)",
                                               "issue_id"});

  Audience audience(scene.OpenDevice(), scene.settings());
  audience.NumberRowsBy("issue_id");
  for (int64_t user = 1; user <= kTrackerUsers; ++user) {
    audience.Subscribe(spec("issue_labels", R"({"label_id": 1})", user));
  }
  audience.Await();
  for (int64_t number = 0; number < kTrackerUsers; ++number)
    audience.ExpectRows(number, {1, links});
  scene.Measure([&] {
    scene.connection().Run(
        absl::Substitute("INSERT INTO issue_labels SELECT generate_series(0, $0), 1", links));
    audience.Await();
  });
}

}  // namespace bench
