#include <map>

#include "support/stage.h"

namespace pgrt::test {
namespace {

TEST_CASE_FIXTURE(Stage, "what cannot be captured is refused with the reason") {
  db.superuser().Run(
      "CREATE FOREIGN DATA WRAPPER nothing; CREATE SERVER nowhere FOREIGN DATA "
      "WRAPPER nothing; GRANT USAGE ON FOREIGN SERVER nowhere TO PUBLIC");
  db.Run(R"(CREATE VIEW a AS SELECT 1 AS id;
            CREATE MATERIALIZED VIEW b AS SELECT 1 AS id;
            CREATE FOREIGN TABLE c (id int) SERVER nowhere;
            CREATE SEQUENCE d;
            CREATE TABLE e (id int);
            CREATE TABLE e_child () INHERITS (e);
            CREATE TABLE f (id int) PARTITION BY LIST (id);
            CREATE FOREIGN TABLE f_1 PARTITION OF f FOR VALUES IN (1) SERVER nowhere;
            CREATE TEMPORARY TABLE g (id int))");
  const std::map<std::string, std::string> reasons = {{"a", "view"},
                                                      {"b", "view"},
                                                      {"c", "foreign"},
                                                      {"d", "not a table"},
                                                      {"e", "inherit"},
                                                      {"f", "foreign"},
                                                      {"g", "temporary"},
                                                      {"pg_class", "pg_class"},
                                                      {"postg_realtime.events_0", "system table"}};
  for (const auto& entry : reasons) {
    const Answer answer = db.Try("SELECT postg_realtime.make_subscribable($1)", {entry.first});
    INFO(entry.first, ": ", answer.error);
    CHECK(Contains(answer.error.substr(0, answer.error.find("CONTEXT")), entry.second));
  }
  CHECK(device->MakeSubscribable("absent") == Error{absl::StatusCode::kNotFound, {"absent"}});
  CHECK(Must(ReadStatus(db.device_options())).tables.empty());
}

TEST_CASE_FIXTURE(Stage, "a comment on what cannot be captured does not stop other tables") {
  db.Run(R"(CREATE VIEW shown AS SELECT 1 AS id;
            CREATE TABLE parent (id int);
            CREATE TABLE child () INHERITS (parent);
            CREATE TABLE plain (id int);
            COMMENT ON VIEW shown IS '@behaviour +subscribable';
            COMMENT ON TABLE parent IS '@behaviour +subscribable';
            COMMENT ON TABLE plain IS '@behaviour +subscribable')");
  WaitUntil("the comment to be noticed", [&] { return RefusalOf("plain", "").ok(); });
  CHECK(RefusalOf("parent", "") == Error{absl::StatusCode::kFailedPrecondition, {"parent"}});
}

TEST_CASE_FIXTURE(Stage, "a table that gains an inheritance child ends its subscriptions") {
  db.CreateSubscribable("parent", "id int PRIMARY KEY");
  Feed& feed = Where("parent", "");
  db.Run("CREATE TABLE child () INHERITS (parent); INSERT INTO child VALUES (1)");
  CHECK(consumer.WaitForError(feed) == Error{Code::kFailedPrecondition, {"inheritance"}});
}

TEST_CASE("installing warns about a publication of all tables") {
  Database db({.install = false});
  CHECK(Must(Install(db.device_options())) == Strings{});
  Must(Uninstall(db.device_options()));

  db.superuser().Run("CREATE PUBLICATION everything FOR ALL TABLES");
  const Strings warnings = Must(Install(db.device_options()));
  REQUIRE(warnings.size() == 1);
  CHECK(Contains(warnings[0], "everything"));
  CHECK(Contains(warnings[0], "FOR ALL TABLES"));

  // A published table cannot be updated or deleted from unless it has a replica identity.
  db.CreateSubscribable("ping", "id int PRIMARY KEY");
  const std::unique_ptr<Device> device = db.OpenDevice();
  Consumer consumer(*device);
  Feed& feed = consumer.Subscribe(SubscriptionSpec{.table = "ping", .name = "kept"});
  db.Run("INSERT INTO ping VALUES (1)");
  CHECK(consumer.Take(feed, 1) == Strings{R"(insert {"id":1})"});
  CHECK(Maintain(db.device_options()) == absl::OkStatus());
  CHECK(device->Close() == absl::OkStatus());
}

}  // namespace
}  // namespace pgrt::test
