#include "live/live_stage.h"

namespace pgrt::test::live {

LiveStage::LiveStage() : options(db.device_options()) {
  db.CreateRole("viewer");
  db.superuser().Run("GRANT viewer TO " + db.owner());
  db.Run(R"(
    CREATE TABLE lists (id int PRIMARY KEY, name text);
    CREATE TABLE tasks (id int PRIMARY KEY, list_id int REFERENCES lists, state text, rank int);
    CREATE TABLE notes (
      id int PRIMARY KEY, task_id int REFERENCES tasks ON DELETE CASCADE, body text);
    CREATE TABLE members (list_id int, user_id int, PRIMARY KEY (list_id, user_id));
    INSERT INTO lists VALUES (1, 'home'), (2, 'work');
    INSERT INTO tasks
    VALUES (1, 1, 'todo', 10), (2, 1, 'todo', 20), (3, 1, 'done', 30), (4, 2, 'todo', 40);
    INSERT INTO notes VALUES (1, 1, 'first'), (2, 1, 'second');
    INSERT INTO members VALUES (1, 1), (2, 2);
    CREATE FUNCTION me() RETURNS int LANGUAGE sql STABLE
    AS $$ SELECT current_setting('app.user')::int $$;
    GRANT SELECT ON lists, tasks, notes, members TO viewer;
    SELECT postg_realtime.make_subscribable(name)
    FROM unnest('{lists, tasks, notes, members}'::regclass[]) name;
    SELECT postg_realtime.grant_subscriber('viewer');
    CREATE POLICY anybody ON postg_realtime.subscriptions TO viewer USING (true))");
}

Dashboard& LiveStage::dashboard() {
  if (!dashboard_) {
    device = Must(Device::Open(options));
    dashboard_.emplace(db, *device, queue);
  }
  return *dashboard_;
}

Screen& LiveStage::Watch(const std::string& json, const std::string& select) {
  return WatchUntilReady(Spec(json), select);
}

Screen& LiveStage::WatchAs(int user, const std::string& json, const std::string& select) {
  return WatchUntilReady(SpecOf(user, json), select);
}

SubscriptionSpec LiveStage::SpecOf(int user, const std::string& json) {
  SubscriptionSpec spec = Spec(json);
  spec.role = "viewer";
  spec.settings = {{"app.user", absl::StrCat(user)}};
  return spec;
}

absl::Status LiveStage::RefusalOf(const SubscriptionSpec& spec) {
  dashboard();
  const std::unique_ptr<EventStream> stream = Must(device->OpenStream());
  const absl::StatusOr<Subscription> subscription = stream->Subscribe(spec);
  if (!subscription.ok()) return subscription.status();
  while (true) {
    const Batch batch = NextBatch(*stream);
    if (batch.kind() != BatchKind::kEvents) return batch.error();
  }
}

absl::Status LiveStage::RefusalOf(const char* json) {
  const absl::StatusOr<SubscriptionSpec> spec = SubscriptionSpec::FromJson(json);
  return spec.ok() ? RefusalOf(*spec) : spec.status();
}

void LiveStage::GuardTasks(const std::string& policy) {
  db.Run(
      "ALTER TABLE tasks ENABLE ROW LEVEL SECURITY; DROP POLICY IF EXISTS guard ON tasks;"
      "CREATE POLICY guard ON tasks TO viewer USING (" +
      policy + ")");
}

Screen& LiveStage::WatchUntilReady(const SubscriptionSpec& spec, const std::string& select) {
  Screen& screen = dashboard().Watch(spec, select);
  consumer().WaitFor(screen.feed(), BatchKind::kReady);
  screen.Take();
  return screen;
}

}  // namespace pgrt::test::live
